"""Change objects by hand, and keep those changes when the mask under them changes."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np
from scipy import ndimage
from skimage.segmentation import watershed

from napari_coseg.arrays import Bools, Ints
from napari_coseg.stages.regions import windows_of

_RIM = 3
"""Pixels around a deleted object that a rerun might otherwise leave as a ring."""
_SMALLEST_PIECE = 0.03


def reconcile(edited: Ints, automatic: Ints) -> tuple[Ints, Ints]:
    """Lay edited objects over the automatic ones of a mask that may have changed since.

    Returns
    -------
    kept : the edited objects, cut to the mask, with any new pixels along their outlines
    new : what is left of the automatic objects
    """
    kept = edited * (automatic > 0)
    covered = np.bincount(automatic[kept > 0], minlength=automatic.max() + 1)
    is_known = 2 * covered >= np.bincount(automatic.ravel())
    is_known[0] = False
    grown = watershed(
        np.zeros(kept.shape, np.uint8), kept, 2, mask=is_known[automatic] | (kept > 0)
    )
    return grown.astype(np.uint32), automatic * (grown == 0)


def cut(labels: Ints, line: Sequence[tuple[float, float]], fresh: int) -> Ints:
    """Part every object that a line of (y, x) points crosses. New parts count up from `fresh`."""
    knife = np.zeros(labels.shape, np.uint8)
    cv2.polylines(knife, [np.rint(line)[:, ::-1].astype(np.int32)], False, 1, 1, cv2.LINE_4)
    crossed, result = set(labels[knife > 0].tolist()), labels.copy()
    for label, window in windows_of(labels):
        if label not in crossed:
            continue
        own = labels[window] == label
        pieces, count = ndimage.label(own & (knife[window] == 0))
        areas = np.bincount(pieces.ravel())[1:]
        order = [n + 1 for n in np.argsort(-areas) if areas[n] >= _SMALLEST_PIECE * own.sum()]
        if len(order) > 1 and count > ndimage.label(own)[1]:
            names = np.zeros(count + 1, np.uint32)
            names[order] = [label, *range(fresh, fresh + len(order) - 1)]
            result[window][own] = nearest(names[pieces])[own]
            fresh += len(order) - 1
    return result


def nearest(labels: Ints) -> Ints:
    """Give every pixel the label that is nearest to it."""
    return labels[tuple(ndimage.distance_transform_edt(labels == 0, None, False, True))]


def with_rim(pixels: Bools) -> Bools:
    """Return an object with a narrow margin."""
    return cv2.dilate(pixels.view(np.uint8), np.ones((2 * _RIM + 1,) * 2, np.uint8)) > 0


def fill_holes(labels: Ints) -> Ints:
    """Give each object the background that it encloses."""
    filled = labels.copy()
    for label, window in windows_of(labels):
        holes = ndimage.binary_fill_holes(labels[window] == label) & (labels[window] == 0)
        filled[window][holes] = label
    return filled


def seeded(mask: Bools, seeds: Ints) -> Ints:
    """Share a mask out among seeds, under their labels. What has no seed is left out."""
    inside = mask | (seeds > 0)
    away = cv2.distanceTransform((seeds == 0).view(np.uint8), cv2.DIST_L2, 5)
    depth = cv2.distanceTransform(inside.view(np.uint8), cv2.DIST_L2, 5)
    return watershed(away - np.minimum(depth, 1e4), seeds, mask=inside).astype(np.uint32)


def by_class(mask: Ints, split: Callable[[Bools], Ints]) -> Ints:
    """Split each class of a mask on its own, so that no object has two."""
    labels = np.zeros(mask.shape, np.uint32)
    for value in np.flatnonzero(np.bincount(mask.ravel())[1:]) + 1:
        found = split(mask == value)
        np.add(found, labels.max(), out=labels, where=found > 0, casting="unsafe")
    return labels
