"""Split a mask into its objects, and follow those from plane to plane."""

import cv2
import numpy as np
from scipy import ndimage
from skimage.morphology import h_maxima
from skimage.segmentation import watershed

from napari_coseg.arrays import Bools, Floats, Ints, resize, shape_of

_LEAST_OVERLAP = 0.25
"""Of the smaller of two objects, for them to be the same one."""


def split(mask: Bools, cores: Floats | None = None) -> Ints:
    """Return a (Y, X) uint32 image that numbers a mask's objects from 1, touching ones apart.

    `cores` is the field network's second map. Without it, objects part at their necks.
    """
    if not mask.any():
        return np.zeros(mask.shape, np.uint32)
    if cores is None:
        height = cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, 5)
        relative = np.log1p(cv2.GaussianBlur(np.minimum(height, 1e4), (0, 0), 1))
        seeds = h_maxima(relative, 0.2) > 0
    else:
        height = resize(cv2.GaussianBlur(cores, (0, 0), 0.7), shape_of(mask))
        # The surer the network is of the cores, the fainter a seam between two of them may be.
        seeds = height > 0.85 * np.quantile(height[mask], 0.75) ** 2
    markers, count = ndimage.label(seeds & mask, np.ones((3, 3)) if cores is None else None)
    if cores is not None and count:  # A speck of core is no object of its own.
        sizes = np.bincount(markers.ravel())
        markers[(sizes < 0.08 * typical_area(sizes[1:]))[markers]] = 0
    labels = watershed(-height, markers, mask=mask)
    rest, _ = ndimage.label(mask & (labels == 0))
    labels = np.where(rest > 0, rest + count, labels)
    used = np.bincount(labels.ravel()) > 0
    used[0] = False
    return np.cumsum(used, dtype=np.uint32)[labels]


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
