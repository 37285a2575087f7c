"""Split a mask into its objects, and match those of two planes."""

import cv2
import numpy as np
from scipy import ndimage
from skimage.morphology import h_maxima
from skimage.segmentation import watershed

from napari_coseg.arrays import Array, Bools, Floats, Ints, resize, shape_of

_CORE = 0.5
"""An object's core is what lies more than halfway from its edge to its middle."""
_SMALLEST_CORE = 0.08
"""Of the typical one. A smaller speck of core is no object of its own."""
_LEAST_OVERLAP = 0.25
"""Of the smaller of two objects, for them to be the same one."""


def split(mask: Bools, depth: Floats | None = None) -> Ints:
    """Number a mask's objects from 1, with touching ones apart.

    Parameters
    ----------
    mask : (Y, X) bool
    depth : (y, x), the field network's map of how deep inside its own object each pixel lies.
        Each core of it becomes an object. Without it, objects part at their necks.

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
    labels = watershed(-height, markers, mask=mask)
    without_marker, _ = ndimage.label(mask & (labels == 0))
    labels = np.where(without_marker > 0, without_marker + markers.max(), labels)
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
