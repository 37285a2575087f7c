"""Weigh a group's examples: how far they trust the prior, and which of their pixels teach."""

from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

import cv2
import numpy as np
from scipy import ndimage

from napari_coseg.arrays import Bools, Bytes, Floats, Ints
from napari_coseg.document.labels import BACKGROUND, OBJECT, UNMARKED

_PIXELS_A_SIDE = 2500
_FULL_VOTES = 8
"""With this many short strokes, the strokes count as much as all that they leave unmarked."""
_UNMARKED_WITHOUT_TRUST = 0.5
_MASK_WEIGHT = 2.0
_LONGEST_CLICK = 1.6
"""A mark is a click if its box's diagonal, over the root of its area, is no more than this."""


class Example(NamedTuple):
    """An image that teaches, as (Y, X) maps."""

    prior: Floats
    strokes: Bytes
    """The user's own marks. A finished mask marks every pixel."""
    labels: Bytes
    """The strokes, with the objects that they select."""
    is_mask: bool


class Verdict(NamedTuple):
    """What a group's examples show as a whole."""

    trust: float
    """From 0 to 1, how far the prior is to be kept."""
    has_masks: bool
    votes: float
    """How much has been stroked, counted in short strokes."""
    stroked_images: int
    prior_error: float
    """One less the IoU of the prior on the masks; 1 if there are strokes, which cannot tell."""
    only_confirm: bool
    """Whether they are strokes that the prior has right already, and so have nothing to teach."""


def judge(examples: Sequence[Example], tolerance: float) -> Verdict:
    """Compare the examples with the prior.

    A prior is never given up for mistakes that cover less than the share `tolerance` of an image.
    """
    masks = [one for one in examples if one.is_mask and one.labels.max() >= OBJECT]
    stroked = [one for one in examples if not one.is_mask]
    votes, wrong, labelling = 0.0, 0.0, np.zeros((2, 2))
    for one in stroked:
        for is_object, side in enumerate((one.strokes == BACKGROUND, one.strokes >= OBJECT)):
            for vote, is_click, right in _strokes(side, (one.prior >= 0.5) == is_object):
                votes, wrong = votes + vote, wrong + vote * (1 - right)
                if not is_click:  # A click is always aimed at a mistake.
                    labelling[is_object] += vote * np.array([1 - right, right])
    trust = _trust_by_masks(masks, tolerance) if masks else _trust_by_strokes(labelling)
    error = 1 - fmean(map(_overlap, masks)) if masks and not stroked else 1.0
    is_plain = not masks and all(one.labels.max() <= OBJECT for one in stroked)
    return Verdict(trust, bool(masks), votes, len(stroked), error, is_plain and wrong < 0.3)


def choose_pixels(example: Example, verdict: Verdict, share: float) -> tuple[Ints, Floats]:
    """Return (N, 2) pixels of an example and their weights, on a `share` of the usual budget."""
    labels, rng = example.labels, np.random.default_rng(0)
    sides = [labels == number for number in np.unique(labels[labels != UNMARKED])]
    if example.is_mask:
        weights = _shares(sides, 0.8) * (_MASK_WEIGHT if len(sides) > 1 else 0.2)
    else:
        of_image = 1 / verdict.stroked_images
        weights = _shares(sides, 0) * min(1, verdict.votes / _FULL_VOTES) * of_image
        unmarked = _unmarked_sides(example)
        of_unmarked = verdict.trust + (1 - verdict.trust) * _UNMARKED_WITHOUT_TRUST
        sides += unmarked
        weights = np.append(
            weights, _shares(unmarked, 1 - verdict.trust / 2) * of_unmarked * of_image
        )
    count = round(_PIXELS_A_SIDE * share * (4 if example.is_mask else 1))
    chosen = [rng.choice(np.flatnonzero(side), count) for side in sides]
    places = np.stack(np.unravel_index(np.concatenate(chosen), labels.shape), 1)
    return places, np.repeat(weights / count, count)


def _trust_by_masks(masks: Sequence[Example], tolerance: float) -> float:
    """A prior is useless only if its mistakes are large, beside both the object and the image."""
    by_overlap = np.interp(fmean(map(_overlap, masks)), (0.2, 0.6), (0, 1))
    mistakes = fmean(float(np.mean((one.prior >= 0.5) != (one.labels >= OBJECT))) for one in masks)
    return float(max(by_overlap, np.interp(mistakes, (tolerance, 2 * tolerance), (1, 0))))


def _overlap(mask: Example) -> float:
    found, wanted = mask.prior >= 0.5, mask.labels >= OBJECT
    return np.count_nonzero(found & wanted) / np.count_nonzero(found | wanted)


def _trust_by_strokes(votes: Floats) -> float:
    """`votes` is (2, 2): on the background and on the object, against the prior and for it.

    Strokes that all disagree with the prior only mend it. Many that agree in part label the image
    at large, and show the prior to be useless if it covers much background or misses most of the
    object. Even a good prior misses thin parts, so more is forgiven on the object.
    """
    if not votes.sum(1).all():
        return 1.0
    on_background, on_object = votes[:, 1] / votes.sum(1)
    is_right = np.interp(on_background, (0.6, 0.85), (0, 1)) * np.interp(
        on_object, (0.25, 0.5), (0, 1)
    )
    is_mended = np.interp((on_background + on_object) / 2, (0.1, 0.25), (1, 0))
    evidence = np.interp(votes.sum(), (3, _FULL_VOTES), (0, 1))
    return float(1 - evidence * (1 - max(is_right, is_mended)))


def _strokes(marks: Bools, is_right: Bools) -> Iterator[tuple[float, bool, float]]:
    """Yield each stroke's vote, whether it is a click, and how much of it the prior has right.

    A click has about one vote, and a stroke across the image about three.
    """
    labels, _ = ndimage.label(marks, np.ones((3, 3)))
    for label, window in enumerate(ndimage.find_objects(labels), 1):
        own = labels[window] == label
        size = float(np.sqrt(own.sum()))
        is_click = np.hypot(*own.shape) <= _LONGEST_CLICK * size + 3
        yield 0.8 + size / 25, is_click, float(is_right[window][own].mean())


def _unmarked_sides(example: Example) -> list[Bools]:
    """Return the unmarked pixels inside and outside the prior, away from its marked mistakes."""
    inside, labels = example.prior >= 0.5, example.labels
    mistakes = (labels != UNMARKED) & ((inside != (labels >= OBJECT)) | (labels > OBJECT))
    near = cv2.dilate(mistakes.view(np.uint8), np.ones((13, 13), np.uint8)) > 0
    free = (labels == UNMARKED) & ~near
    return [side for side in (free & inside, free & ~inside) if side.any()]


def _shares(sides: Sequence[Bools], power: float) -> Floats:
    """Split a weight of 1 by area. A power below 1 favours the smaller sides."""
    areas = np.array([np.count_nonzero(side) for side in sides], float) ** power
    return areas / max(areas.sum(), 1)
