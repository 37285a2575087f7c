"""Keep what examples teach from doing harm: through one slip, or through specks of a class."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from scipy import ndimage

from napari_coseg.arrays import Bools, Bytes, Floats
from napari_coseg.document.labels import BACKGROUND, OBJECT, of_any_class
from napari_coseg.stages.examples import Example

_MOST_REMOVED, _MOST_ADDED = 0.65, 1.2
"""Of another image's mask, on the word of one stroke."""
_REASONABLE = 1.0, 1.8
_SURE = 0.75


class Support(NamedTuple):
    """How many strokes contradict the prior. A finished mask counts as several."""

    removing: int
    adding: int


def support(examples: Sequence[Example]) -> Support:
    """Count the strokes that ask for less, and those that ask for more."""
    removing = adding = 0
    for one in examples:
        if one.is_mask:
            count = 2 if one.strokes.max() >= OBJECT else 1
            removing, adding = removing + count, adding + count
        else:
            removing += _contradicted(one.strokes == BACKGROUND, one.prior >= 0.5)
            adding += _contradicted(one.strokes >= OBJECT, one.prior < 0.5)
    return Support(removing, adding)


def is_wrecked(before: Floats, after: Floats, strokes: Support) -> bool:
    """Say whether a single stroke, which may be a slip, would change most of a mask."""
    if sum(strokes) > 1:
        return False
    area, change = np.mean(before >= 0.5), np.mean(after >= 0.5) - np.mean(before >= 0.5)
    return bool(area and not -_MOST_REMOVED < change / area < _MOST_ADDED)


def within_reason(prior: Floats, by_class: Mapping[int, Floats], error: float) -> dict[int, Floats]:
    """Fall back on the prior where far more is changed than the examples have shown to be wrong.

    Such an image is unlike the examples. `error` is one less the prior's IoU on those.
    """
    total = of_any_class(by_class)
    old, new = prior >= 0.5, total >= 0.5
    change = np.count_nonzero(old != new) / (np.count_nonzero(old | new) or 1)
    kept = float(np.interp(change / (error + 0.03), _REASONABLE, (1, 0)))
    if kept == 1 or len(by_class) > 1:
        return dict(by_class)
    return {OBJECT: prior + kept * (total - prior)}


def without_specks(by_class: Mapping[int, Floats], prior: Floats) -> dict[int, Floats]:
    """Keep a further class only where it has a sure core. The object gets back what it lost."""
    kept = dict(by_class)
    for number in kept.keys() - {OBJECT}:
        probability = kept[number]
        regions, count = ndimage.label(probability > 0.3)
        cores = cv2.erode((probability > _SURE).view(np.uint8), np.ones((3, 3), np.uint8)) > 0
        areas = np.bincount(regions.ravel())
        is_real = np.bincount(regions[cores], minlength=count + 1) > 0.1 * areas
        kept[number] = probability * is_real[regions]
        kept[OBJECT] = kept[OBJECT] + (probability - kept[number]) * (prior >= 0.5)
    return kept


def without_slivers(classes: Bytes, inside: Bools) -> Bytes:
    """Return the class of each pixel, with thin bits along another class's outline given to that.

    Every pixel outside the mask takes the class that is nearest.
    """
    objects, _ = ndimage.label(inside)
    around = np.bincount(objects.ravel())[objects]
    kept = np.zeros(inside.shape, bool)
    for number in np.unique(classes[inside]):
        own = inside & (classes == number)
        parts, count = ndimage.label(own)
        cores = cv2.erode(own.view(np.uint8), np.ones((5, 5), np.uint8)) > 0
        is_thick = np.bincount(parts[cores], minlength=count + 1) > 0
        kept |= own & (is_thick[parts] | (np.bincount(parts.ravel())[parts] > 0.1 * around))
    if not kept.any():
        return classes
    return classes[tuple(ndimage.distance_transform_edt(~kept, None, False, True))]


def _contradicted(strokes: Bools, wrong: Bools) -> int:
    _, labels = cv2.connectedComponents(strokes.view(np.uint8))
    return len(np.unique(labels[strokes & wrong]))
