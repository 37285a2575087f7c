"""Mend one mask by clicks, strokes and boxes. Each adds or removes the object or part under it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from scipy import ndimage
from scipy.special import expit

from napari_coseg.arrays import Bools, Bytes, Floats, Shape, resize, shape_of
from napari_coseg.document.annotations import Box
from napari_coseg.document.labels import BACKGROUND, OBJECT, UNMARKED
from napari_coseg.stages import selection
from napari_coseg.stages.selection import Request, View

Window = tuple[slice, slice]
MOST_SELECTIONS = 40
"""In one image. Past that, the strokes that contradict the mask least hold only on their pixels."""
_LEAST_WRONG = 12
"""A stroke mends if this many of its pixels are wrong, or a third of them."""
_RIM = 0.3
"""An object's rim is what lies less than this share as deep inside it as its middle."""
_MOST_OUTLINED, _SURE = 12, 0.7
"""How many strokes of an image are outlined, and the score that SAM must give its guess."""
_SMALLEST_WINDOW = 128


class Mask(NamedTuple):
    """(Y, X) maps."""

    probability: Floats
    classes: Bytes
    """The class that each pixel has if it is in the mask."""

    def of(self, number: int) -> Floats:
        """Return the probability that each pixel is the background, or is this class."""
        if number == BACKGROUND:
            return 1 - self.probability
        return self.probability * (self.classes == number)


def mend(
    image: Bytes,
    mask: Mask,
    strokes: Bytes,
    boxes: Sequence[Box] = (),
    *,
    window_side: int | None = None,
    view: Callable[[Bytes], View] = selection.view,
) -> Mask:
    """Return a mask that agrees with the marks, and is unchanged away from them.

    The order in which the strokes were drawn does not matter.

    Parameters
    ----------
    image : (Y, X, 3) uint8
    mask : the mask to mend
    strokes : (Y, X), 0 nothing, 1 background, 2 object, 3 and up further classes
    boxes : each around one object, in this image's pixels
    window_side : how much of the image to look at around a mark; by default all
    view : `selection.view`, or a function that remembers its results

    Examples
    --------
    >>> before = Mask(probability, np.full(probability.shape, 2, np.uint8))
    >>> after = mend(image, before, strokes).probability > 0.5
    """
    mask = Mask(mask.probability.astype(np.float32), mask.classes.copy())
    for box in boxes:
        place, meant = in_box(image, box, window_side, view)
        _set(_part(mask, place), meant, box.number)
    marks = _separate(strokes)
    for _ in range(MOST_SELECTIONS):
        worst = _most_wrong(mask, marks)
        if worst is None:
            break
        number, place, pixels = marks.pop(worst)
        mark = np.zeros(strokes.shape, bool)
        mark[place] = pixels & (mask.of(number)[place] < 0.5)
        window = window_around(_bounds(mark), shape_of(image), window_side)
        own = strokes[window]
        others = (own != UNMARKED) & (own != number)
        done = _part(mask, window).of(number)
        request = Request(mark[window], done, own == number, others, number == BACKGROUND)
        meant = expit(selection.by_mark(view(image[window]), request))
        meant[request.mark], meant[others] = 1, 0
        region = _region(request.mark, (meant > 0.5) & (done < 0.5))
        _set(_part(mask, window), meant * region, number)
    for number in np.unique(strokes[strokes != UNMARKED]).tolist():
        wrong = (strokes == number) & (mask.of(number) < 0.5)
        _set(mask, wrong.astype(np.float32), number)
    return mask


def outlined_objects(
    image: Bytes, strokes: Bytes, side: int | None, view: Callable[[Bytes], View]
) -> Bytes:
    """Return as strokes the objects that SAM is sure of under some strokes, each with a rim of
    background. Vessels and other things without a whole outline give none."""
    labels = np.zeros_like(strokes)
    marks = [mark for mark in _separate(strokes) if mark.number != BACKGROUND]
    for number, place, pixels in marks[:_MOST_OUTLINED]:
        mark = np.zeros(strokes.shape, bool)
        mark[place] = pixels
        window = window_around(place, shape_of(image), side)
        own, others = mark[window], (strokes[window] != UNMARKED) & (strokes[window] != number)
        answer = selection.guesses(view(image[window]), own, others)
        for score, logits in sorted(
            zip(answer.scores.tolist(), answer.logits.numpy(), strict=True), key=lambda x: -x[0]
        ):
            found = resize(logits, shape_of(own)) > 0
            if (
                score > _SURE
                and found[own].mean() > 0.9
                and found[others].sum() <= 0.03 * others.sum()
            ):
                away = cv2.distanceTransform((~found).view(np.uint8), cv2.DIST_L2, 3)
                rim = (
                    (away > 2)
                    & (away < 4 + 0.1 * np.sqrt(found.sum()))
                    & (labels[window] == UNMARKED)
                )
                labels[window][rim], labels[window][found] = BACKGROUND, number
                break
    return labels


def in_box(
    image: Bytes, box: Box, side: int | None, view: Callable[[Bytes], View]
) -> tuple[Window, Floats]:
    """Return a box's rows and columns, and the probability that each pixel there is its object."""
    height, width = shape_of(image)
    corners = np.reshape(box[:4], (2, 2)).clip(0, (height, width))
    top, left = np.minimum(corners[0].astype(int), (height - 1, width - 1)).tolist()
    bottom, right = np.maximum(np.ceil(corners[1]).astype(int), (top + 1, left + 1)).tolist()
    place = slice(top, bottom), slice(left, right)
    # SAM sees a small thing better in a window of its own.
    window = window_around(place, (height, width), side or max(height, width) // 2)
    within = corners - [window[0].start, window[1].start]
    meant = np.zeros((height, width), np.float32)
    meant[window] = expit(selection.by_box(view(image[window]), within, shape_of(image[window])))
    return place, meant[place]


def window_around(place: Window, shape: Shape, side: int | None) -> Window:
    """Return a window that holds a place. Windows lie on a grid, so that nearby marks share one."""
    if side is None:
        return slice(0, shape[0]), slice(0, shape[1])
    side = max(side, _SMALLEST_WINDOW)
    while side < 2 * max(span.stop - span.start for span in place):
        side *= 2
    spans = []
    for span, length in zip(place, shape, strict=True):
        if length < 1.4 * side:
            spans.append(slice(0, length))
            continue
        step = side // 2
        start = step * round(((span.start + span.stop) / 2 - step) / step)
        start = min(max(start, 0), length - side)
        spans.append(slice(start, start + side))
    return spans[0], spans[1]


class _Mark(NamedTuple):
    number: int
    place: Window
    pixels: Bools


def _separate(strokes: Bytes) -> list[_Mark]:
    marks = []
    for number in np.unique(strokes[strokes != UNMARKED]).tolist():
        labels, _ = ndimage.label(strokes == number, np.ones((3, 3)))
        for label, place in enumerate(ndimage.find_objects(labels), 1):
            marks.append(_Mark(number, place, labels[place] == label))
    return marks


def _most_wrong(mask: Mask, marks: Sequence[_Mark]) -> int | None:
    """Return the place in the list of the mark that lies deepest in what it contradicts."""
    depths = {}
    for number in {mark.number for mark in marks}:
        is_wrong = np.pad(mask.of(number) < 0.5, 1).view(np.uint8)
        depths[number] = cv2.distanceTransform(is_wrong, cv2.DIST_L2, 3)[1:-1, 1:-1]
    wrongness = {}
    for position, (number, place, pixels) in enumerate(marks):
        depth = depths[number][place][pixels]
        if np.count_nonzero(depth) >= min(_LEAST_WRONG, len(depth) / 3):
            wrongness[position] = depth.max()
    return max(wrongness, key=wrongness.__getitem__, default=None)


def _bounds(pixels: Bools) -> Window:
    left, top, width, height = cv2.boundingRect(pixels.view(np.uint8))
    return slice(top, top + height), slice(left, left + width)


def _part(mask: Mask, window: Window) -> Mask:
    return Mask(mask.probability[window], mask.classes[window])


def _region(mark: Bools, pixels: Bools) -> Bools:
    """Return those pixels that are joined to the mark, with a margin for their soft outline.

    Whoever means a whole object points into it. A mark on its very rim means only that rim.
    """
    _, regions = cv2.connectedComponents((pixels | mark).view(np.uint8))
    joined = np.isin(regions, regions[mark])
    depth = cv2.distanceTransform(joined.view(np.uint8), cv2.DIST_L2, 3)
    if depth[mark].max() < _RIM * depth.max():
        away = cv2.distanceTransform((~mark).view(np.uint8), cv2.DIST_L2, 3)
        joined &= away <= depth[mark].max()
    return cv2.dilate(joined.view(np.uint8), np.ones((5, 5), np.uint8)) > 0


def _set(mask: Mask, meant: Floats, number: int) -> None:
    """Give the pixels that are meant to the background or to a class, in place."""
    if number == BACKGROUND:
        np.minimum(mask.probability, 1 - meant, out=mask.probability)
    else:
        mask.classes[meant > np.minimum(mask.probability, 0.5)] = number
        np.maximum(mask.probability, meant, out=mask.probability)


def of_one_class(probability: Floats) -> Mask:
    """Return a mask in which everything is the object."""
    return Mask(probability, np.full(probability.shape, OBJECT, np.uint8))
