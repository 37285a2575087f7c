"""A simulated user, who clicks or strokes in the middle of a mask's largest mistake."""

import cv2
import numpy as np
from skimage.measure import label
from skimage.morphology import skeletonize

from napari_coseg.arrays import Array, Bools, Bytes
from napari_coseg.document.labels import BACKGROUND, OBJECT

_BRUSH = np.ones((3, 3), np.uint8)
_SCRIBBLE_REACH = 32


def largest_error(mask: Bools, truth: Bools) -> Bools:
    """Return the largest connected region that is wrongly in, or wrongly out.

    Slivers too thin for the brush do not count, nor do they join regions.
    """
    largest = np.zeros_like(mask)
    for error in (mask & ~truth, truth & ~mask):
        thick = cv2.morphologyEx(error.view(np.uint8), cv2.MORPH_OPEN, _BRUSH)
        count, regions, stats, _ = cv2.connectedComponentsWithStats(thick, connectivity=4)
        areas = stats[1:, cv2.CC_STAT_AREA]
        if count > 1 and areas.max() > np.count_nonzero(largest):
            largest = regions == 1 + areas.argmax()
    return largest


def click_for(region: Bools, truth: Bools) -> Bytes:
    """Return strokes with one dab, five pixels wide, as deep inside the region as can be."""
    depth = _depth(region)
    y, x = np.unravel_index(depth.argmax(), depth.shape)
    dab = cv2.circle(np.zeros(region.shape, np.uint8), (int(x), int(y)), 2, 1, -1) > 0
    return np.where(dab & region, np.where(truth, OBJECT, BACKGROUND), 0).astype(np.uint8)


def stroke_for(region: Bools, truth: Bools) -> Bytes:
    """Return strokes with one mark, three pixels wide, on the skeleton of the region's core."""
    depth = _depth(region)
    core = largest_error(depth > 0.3 * depth.max(), np.zeros_like(region))
    middle = skeletonize(core if core.any() else region)
    line = (cv2.dilate(middle.astype(np.uint8), _BRUSH) > 0) & region
    return np.where(line, np.where(truth, OBJECT, BACKGROUND), 0).astype(np.uint8)


def scribbles(truth: Bools, rng: np.random.Generator, count: int = 6) -> Bytes:
    """Return strokes that label an image at large: short pieces of each side's skeleton."""
    strokes = np.zeros(truth.shape, np.uint8)
    for number, side in ((BACKGROUND, ~truth), (OBJECT, truth)):
        skeleton = skeletonize(np.pad(side, 1))[1:-1, 1:-1]
        for middle in rng.permutation(np.argwhere(skeleton))[:count]:
            start = np.maximum(middle - _SCRIBBLE_REACH, 0)
            window = tuple(map(slice, start, middle + _SCRIBBLE_REACH))
            pieces = label(skeleton[window])
            piece = pieces == pieces[tuple(middle - start)]
            line = cv2.dilate(piece.view(np.uint8), _BRUSH) > 0
            strokes[window][line & side[window]] = number
    return strokes


def _depth(region: Bools) -> Array:
    return cv2.distanceTransform(np.pad(region.view(np.uint8), 1), cv2.DIST_L2, 3)[1:-1, 1:-1]
