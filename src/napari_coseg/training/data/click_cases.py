"""Wrong masks, with the clicks and strokes by which a simulated user would mend them."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np
import torch
from scipy.special import expit, logit
from torch import Tensor

from napari_coseg import stages
from napari_coseg.arrays import Bools, Bytes, Floats, Ints, resize, shape_of
from napari_coseg.evaluation.simulated_user import click_for, largest_error, stroke_for
from napari_coseg.stages.selection import GRID, Request, View
from napari_coseg.training.data.textures import Rng, blur, clouds

_ROUNDS = 3
_SLIVER = 0.015
"""Errors of less than this share of the mask are many and matter little, so most are skipped."""


class Case(NamedTuple):
    """An image with a mask that is partly wrong."""

    image: Bytes
    probability: Floats
    truth: Bools


def samples(case: Case, seen: View, rng: Rng) -> Iterator[Tensor]:
    """Yield a sample for each of a few corrections.

    A sample is the network's inputs, then what the mark means, and then which pixels count.
    """
    probability, truth = case.probability.copy(), case.truth
    marks = np.zeros(truth.shape, bool)
    for _ in range(_ROUNDS):
        inside = probability >= 0.5
        error = largest_error(inside, truth)
        is_sliver = error.sum() < _SLIVER * (inside | truth).sum()
        if error.sum() < 12 or (is_sliver and rng.random() < 0.7):
            return
        draw = stroke_for if rng.random() < 0.25 else click_for
        mark = draw(error if rng.random() < 0.6 else _off_centre(error, rng), truth) > 0
        removes = not truth[mark].any()
        wanted = truth != removes
        done = 1 - probability if removes else probability
        if rng.random() < 0.35:
            marks |= _against_overshoot(seen, mark, marks & ~wanted, (done < 0.5) & ~wanted)
        marks |= mark
        request = Request(mark, done, marks & wanted, marks & ~wanted, removes)
        wrong = wanted & (done < 0.5)
        meant = wrong & (cv2.dilate(error.view(np.uint8), np.ones((7, 7), np.uint8)) > 0)
        counts = (done < 0.5) & (meant | ~wanted)
        targets = [resize(one.astype(np.float32), GRID) for one in (meant, counts)]
        inputs = stages.selection.evidence(seen, request)
        yield torch.cat([inputs, torch.from_numpy(np.array(targets))]).half()
        probability[meant] = 0.02 if removes else 0.98


def with_wrong_segments(case: Case, seen: View, rng: Rng) -> Case:
    """Return a case in which one or two of the things that SAM sees are on the wrong side."""
    logits = logit(case.probability.clip(0.01, 0.99))
    for _ in range(rng.integers(1, 3)):
        side = case.truth if rng.random() < 0.5 and case.truth.any() else ~case.truth
        mark = np.zeros(side.shape, bool)
        mark.flat[rng.choice(np.flatnonzero(side)) if side.any() else 0] = True
        answer = stages.selection.guesses(seen, mark, np.zeros_like(mark))
        guess = answer.logits[int((answer.scores.numpy() * rng.random(3)).argmax())]
        segment = (resize(guess.numpy(), shape_of(side)) > 0) & side
        if segment.mean() < 0.3:
            sign = -1 if side is case.truth else 1
            logits = _pulled(logits, segment, sign * rng.uniform(1.5, 6), rng)
    return case._replace(probability=expit(logits).astype(np.float32))


def with_wrong_objects(case: Case, labels: Ints, rng: Rng) -> Case:
    """Return a field of which some objects were missed, and others are not wanted."""
    fates = rng.choice(3, labels.max() + 1, p=[0.8, 0.1, 0.1])[labels] * (labels > 0)
    logits = _pulled(logit(case.probability.clip(0.01, 0.99)), fates == 1, -4, rng)
    return Case(case.image, expit(logits).astype(np.float32), case.truth & (fates != 2))


def roughly_right(truth: Bools, rng: Rng) -> Floats:
    """Return a probability that is right in places, as that of a half-taught classifier is."""
    mistakes = sum(resize(clouds(rng, size), shape_of(truth)) for size in rng.uniform(4, 50, 2))
    logits = 4 * (blur(truth, rng.uniform(0.6, 3)) - 0.55) + rng.uniform(0.5, 1.3) * mistakes
    return expit(rng.uniform(1, 3) * logits).astype(np.float32)


def _pulled(logits: Floats, region: Bools, to: float, rng: Rng) -> Floats:
    grown = cv2.dilate(region.view(np.uint8), np.ones((3, 3), np.uint8))
    share = blur(grown, rng.uniform(0.4, 1.5))
    return logits + share * (to + 0.7 * resize(clouds(rng, 12), shape_of(region)) - logits)


def _off_centre(error: Bools, rng: Rng) -> Bools:
    """Return the part of an error around a random pixel of it."""
    y, x = rng.permutation(np.argwhere(error))[0]
    rows, columns = np.indices(error.shape)
    return error & (np.hypot(rows - y, columns - x) < max(4, 0.4 * np.sqrt(error.sum())))


def _against_overshoot(seen: View, mark: Bools, opposing: Bools, to_keep: Bools) -> Bools:
    """Return the click by which a user would take back what SAM's best guess has too much."""
    answer = stages.selection.guesses(seen, mark, opposing)
    guess = resize(answer.logits[answer.scores.argmax()].numpy(), shape_of(mark)) > 0
    overshoot = largest_error(guess & to_keep, np.zeros_like(guess))
    return click_for(overshoot, overshoot) > 0
