"""Mend one image's mask by marks on it. No other image has a say."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import cv2
import numpy as np

from napari_coseg import stages
from napari_coseg.arrays import Bools, Bytes, Floats, Ints, digest, resize, shape_of
from napari_coseg.document.annotations import Box
from napari_coseg.document.labels import OBJECT
from napari_coseg.models import catalog
from napari_coseg.pipeline import kinds, marks
from napari_coseg.pipeline.context import Context

if TYPE_CHECKING:
    from napari_coseg.stages.mending import Mask
    from napari_coseg.stages.selection import View

_LARGE_WINDOW = 512
_WINDOW = 14
"""A field is looked at in windows of this many object widths."""


def mend(context: Context, index: int, mask: "Mask", given: marks.Marks) -> "Mask":
    """Return a mask of the `kinds.detail_image`, mended by these marks."""
    image = kinds.detail_image(context, index)
    strokes = marks.as_strokes(context, index, given, shape_of(image))
    if not context.settings.strokes.select_objects and not given.boxes:
        width = kinds.detail_width(context, index)
        flooded = stages.strokes.enforce(image, mask.probability, strokes, width=width)
        return stages.mending.Mask(flooded, np.where(strokes >= OBJECT, strokes, mask.classes))
    factor = len(image) / context.group[index].shape[0]
    boxes = [box.scaled(factor) for box in given.boxes]
    side, view = _window_side(context, index), _viewer(context)
    mended = stages.mending.mend(image, mask, strokes, boxes, window_side=side, view=view)
    near = around_changes(mask.probability, mended.probability) & (strokes == 0)
    if not near.any():
        return mended
    snapped = on_edges(context, index, mended.probability)
    return mended._replace(probability=np.where(near, snapped, mended.probability))


def boxed_objects(context: Context, index: int, boxes: Sequence[Box]) -> Ints:
    """Return a label for the object in each box, at the size of detail. Small ones lie on top."""
    image = kinds.detail_image(context, index)
    factor, side = len(image) / context.group[index].shape[0], _window_side(context, index)
    labels = np.zeros(shape_of(image), np.uint32)
    found = [
        stages.mending.in_box(image, box.scaled(factor), side, _viewer(context)) for box in boxes
    ]
    for position in np.argsort([-meant.size for _, meant in found], kind="stable").tolist():
        place, meant = found[position]
        labels[place][meant > 0.5] = position + 1 if boxes[position].number >= OBJECT else 0
    return labels


def outlined_objects(context: Context, index: int, given: marks.Marks) -> Bytes:
    """Return as strokes the whole objects under some marks, whatever any mask says of them."""
    image = kinds.detail_image(context, index)
    strokes = marks.as_strokes(context, index, given, shape_of(image))
    side = None if max(image.shape) < 2 * _LARGE_WINDOW else _LARGE_WINDOW
    return stages.mending.outlined_objects(image, strokes, side, _viewer(context))


def on_edges(context: Context, index: int, probability: Floats) -> Floats:
    """Return a probability of the `kinds.detail_image`, a photo's with its outline on the edges."""
    image = kinds.detail_image(context, index)
    if kinds.treatment(context, index).NEEDS_EDGE_NETWORK:
        return stages.refinement.refine(image, probability)
    return resize(probability, shape_of(image))


def around_changes(before: Floats, after: Floats) -> Bools:
    """Return the pixels that have changed sides, with a narrow margin."""
    changed = (before >= 0.5) != (after >= 0.5)
    return cv2.dilate(changed.view(np.uint8), np.ones((5, 5), np.uint8)) > 0


def prepare(context: Context, index: int, point: tuple[float, float]) -> None:
    """Do beforehand the slow part of a click near a (y, x) point of the image."""
    image = kinds.detail_image(context, index)
    y, x = (int(at * len(image) / context.group[index].shape[0]) for at in point)
    place = slice(y, y + 1), slice(x, x + 1)
    window = stages.mending.window_around(place, shape_of(image), _window_side(context, index))
    _viewer(context)(image[window])


def _window_side(context: Context, index: int) -> int | None:
    return round(_WINDOW * kinds.detail_width(context, index)) or None


def _viewer(context: Context) -> Callable[[Bytes], "View"]:
    def view(pixels: Bytes) -> "View":
        catalog.fetch(catalog.SAM, context.progress)
        return context.memo.get(("view", digest(pixels)), lambda: stages.selection.view(pixels))

    return view
