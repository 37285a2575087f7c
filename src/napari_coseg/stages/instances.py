"""Split a mask into its objects, and match those of two planes."""

import cv2
import numpy as np
from scipy import ndimage, sparse
from skimage.morphology import h_maxima
from skimage.segmentation import watershed

from napari_coseg.arrays import Array, Bools, Floats, Ints, resize, shape_of

_CORE = 0.5
"""An object's core is what lies more than halfway from its edge to its middle."""
_SMALLEST_CORE = 0.08
"""Of the typical one. A smaller speck of core is no object of its own."""
_LEAST_OVERLAP = 0.25
"""Of the smaller of two objects, for them to be the same one."""


def split(mask: Bools, depth: Floats | None = None, *, seam: float = 0.62) -> Ints:
    """Number a mask's objects from 1, with touching ones apart.

    Parameters
    ----------
    mask : (Y, X) bool
    depth : (y, x), the field network's map of how deep inside its own object each pixel lies.
        Objects part where that is low. Without it, objects part at their necks.
    seam : two objects are apart if the depth between them is under this share of the lesser one's

    Returns
    -------
    (Y, X) uint32, with 0 for the background.

    Examples
    --------
    >>> count = split(mask).max()
    """
    if not mask.any():
        return np.zeros(mask.shape, np.uint32)
    height, markers = _by_necks(mask) if depth is None else _by_cores(mask, depth)
    labels = watershed(-height, markers, connectivity=2, mask=mask)
    if depth is not None:
        labels = _merged(labels, height, seam)
    without_marker, _ = ndimage.label(mask & (labels == 0), np.ones((3, 3)))
    labels = np.where(without_marker > 0, without_marker + labels.max(), labels)
    used = np.bincount(labels.ravel()) > 0
    used[0] = False
    return np.cumsum(used, dtype=np.uint32)[labels]


def _by_necks(mask: Bools) -> tuple[Array, Ints]:
    distance = cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, 5)
    relative = np.log1p(cv2.GaussianBlur(np.minimum(distance, 1e4), (0, 0), 1))
    markers, _ = ndimage.label((h_maxima(relative, 0.2) > 0) & mask, np.ones((3, 3)))
    return distance, markers


def _by_cores(mask: Bools, depth: Floats) -> tuple[Array, Ints]:
    smooth = resize(cv2.GaussianBlur(depth, (0, 0), 0.7), shape_of(mask))
    markers, _ = ndimage.label((smooth > _CORE) & mask)
    sizes = np.bincount(markers.ravel())
    markers[(sizes < _SMALLEST_CORE * typical_area(sizes[1:]))[markers]] = 0
    return smooth, markers


def _merged(labels: Ints, depth: Floats, seam: float) -> Ints:
    """Join neighbours that no seam parts: a long object often has several cores."""
    count = int(labels.max()) + 1
    peaks = np.zeros(count, depth.dtype)
    np.maximum.at(peaks, labels[labels > 0], depth[labels > 0])
    pairs = []
    for here, there in (np.s_[:-1], np.s_[1:]), (np.s_[:, :-1], np.s_[:, 1:]):
        meet = (labels[here] != labels[there]) & (labels[here] > 0) & (labels[there] > 0)
        pair = np.stack([labels[here][meet], labels[there][meet]])
        pairs.append(pair[:, depth[there][meet] >= seam * peaks[pair].min(0)])
    first, second = np.hstack(pairs)
    graph = sparse.coo_array((np.ones(len(first)), (first, second)), (count, count))
    return sparse.csgraph.connected_components(graph, directed=False)[1][labels]


def typical_area(sizes: Ints) -> float:
    """Return the area below which objects hold 30% of all pixels, so that specks count little."""
    ordered = np.sort(sizes)
    return (
        float(ordered[np.searchsorted(ordered.cumsum(), 0.3 * ordered.sum())])
        if len(sizes)
        else 0.0
    )


def overlaps(before: Ints, after: Ints) -> dict[tuple[int, int], int]:
    """Return how many pixels each pair of labels shares."""
    both = (before > 0) & (after > 0)
    pairs, counts = np.unique(before[both].astype(np.int64) << 32 | after[both], return_counts=True)
    return {
        (pair >> 32, pair & 0xFFFFFFFF): n
        for pair, n in zip(pairs.tolist(), counts.tolist(), strict=True)
    }


def areas(labels: Ints) -> dict[int, int]:
    """Return how many pixels each label has."""
    values, counts = np.unique(labels[labels > 0], return_counts=True)
    return dict(zip(values.tolist(), counts.tolist(), strict=True))


def f1(found: Ints, truth: Ints) -> float:
    """Return the F1 score, from 0 to 1, of objects that match a true one at an IoU over 0.5."""
    found_areas, true_areas = areas(found), areas(truth)
    matches = sum(
        shared > 0.5 * (found_areas[ours] + true_areas[theirs] - shared)
        for (ours, theirs), shared in overlaps(found, truth).items()
    )
    count = len(found_areas) + len(true_areas)
    return 2 * matches / count if count else 1.0


def match(
    shared: dict[tuple[int, int], int], before: dict[int, int], after: dict[int, int]
) -> dict[int, int]:
    """Return the earlier label of each later object that continues one.

    The largest overlaps choose first, and no label is given twice.
    """
    matched: dict[int, int] = {}
    taken = set()
    for (old, new), count in sorted(shared.items(), key=lambda item: -item[1]):
        enough = count >= _LEAST_OVERLAP * min(before[old], after[new])
        if enough and new not in matched and old not in taken:
            matched[new] = old
            taken.add(old)
    return matched


def relabel(labels: Ints, names: dict[int, int]) -> Ints:
    """Return a uint32 image with each label replaced."""
    table = np.zeros(max(names, default=0) + 1, np.uint32)
    table[list(names)] = list(names.values())
    return table[labels]
