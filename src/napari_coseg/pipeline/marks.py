"""The user's marks on one image, in the shape that a stage works at."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from napari_coseg import stages
from napari_coseg.arrays import Bytes, Packed, Shape
from napari_coseg.document.annotations import Annotations, Box
from napari_coseg.pipeline.context import Context, image_step


class Marks(NamedTuple):
    """At the image's own size."""

    strokes: Packed | None = None
    boxes: tuple[Box, ...] = ()
    mask: Packed | None = None
    """A finished mask, which leaves nothing for strokes and boxes to say."""

    def __bool__(self) -> bool:
        return any(self)


def mending(one: Annotations) -> Marks:
    """Return all that mends an image that is not locked."""
    return Marks(one.strokes, one.boxes)


def teaching(context: Context, index: int) -> Marks:
    """Return those of an image's marks that were made to teach its group."""
    one = context.annotations_of(index)
    if one.is_locked:
        locked = one.locked_mask(context.group[index].shape)
        return Marks() if one.local_lock else Marks(mask=locked)
    boxes = tuple(box for box in one.boxes if box.teaches)
    return Marks(_without(one.strokes, one.local_strokes), boxes)


@image_step("features")
def as_strokes(_context: Context, _index: int, marks: Marks, shape: Shape) -> Bytes:
    """Return the strokes in a shape. A finished mask gives strokes that cover every pixel."""
    values = marks.mask or marks.strokes
    if values is None:
        return np.zeros(shape, np.uint8)
    return stages.strokes.shrink(values.unpack(), shape, finished=marks.mask is not None)


@lru_cache(maxsize=1024)
def _without(strokes: Packed | None, local: Packed | None) -> Packed | None:
    if strokes is None or local is None:
        return strokes
    return Packed.unless_empty(strokes.unpack() * (local.unpack() == 0))
