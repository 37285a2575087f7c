"""The strokes stage: each image's probability after the group's strokes and locked masks."""

from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from napari_coseg.arrays import Bytes, Floats, Packed
from napari_coseg.document.labels import OBJECT
from napari_coseg.document.learned import Learned
from napari_coseg.pipeline import coarse, features, field_correction, photo_correction, routing
from napari_coseg.pipeline.context import Context, group_step, image_step
from napari_coseg.pipeline.routing import Kind

MOST_TEACHERS = 64
"""The most images, stroked ones before locked ones, that teach the rest."""
_CORRECTION = {Kind.PHOTO: photo_correction, Kind.FIELD: field_correction}


class Corrected(NamedTuple):
    """One image, at working size."""

    probability: Floats
    classes: Bytes | None = None
    """Each pixel's likeliest class, if there are several."""
    is_taught: bool = False


@image_step("strokes")
def corrected(context: Context, index: int) -> Corrected:
    """Return an image's probability after strokes."""
    kind = routing.kind_of(context, index)
    if context.settings.strokes.teach_group:
        teachers = _teachers(context, kind)
    else:
        teachers = (index,) if coarse.marking(context, index) else ()
    by_class = {}
    if (teachers or context.learned) and not features.is_flat(context, index):
        by_class = _CORRECTION[kind].correct(context, index, teachers, classes(context))
    if not by_class:
        return Corrected(coarse.unless_stranger(context, index))
    if len(by_class) == 1:
        return Corrected(by_class[OBJECT], is_taught=True)
    # Blurred, so that a pixel which refinement adds takes the class of its neighbours.
    votes = np.argmax([cv2.blur(values, (5, 5)) for values in by_class.values()], axis=0)
    total = np.sum(list(by_class.values()), axis=0).clip(0, 1)
    return Corrected(total, np.array(list(by_class), np.uint8)[votes], is_taught=True)


@group_step("strokes")
def classes(context: Context) -> tuple[int, ...]:
    """Return the classes' numbers: that of the object, then any further ones."""
    numbers = {OBJECT, *(context.learned.classes if context.learned else ())}
    for index, one in context.annotations.items():
        locked = one.locked_mask(context.group[index].shape)
        for values in filter(None, (one.strokes, one.imported, locked)):
            numbers |= _further_classes(values)
    return tuple(sorted(numbers))


def learned(context: Context) -> Learned:
    """Return what another group needs in order to be masked as this one is."""
    kind = routing.kinds_present(context)[0]
    found = _CORRECTION[kind].learn(context, _teachers(context, kind), classes(context))
    return replace(found, class_names=context.learned.class_names if context.learned else {})


@group_step("strokes")
def _teachers(context: Context, kind: Kind) -> tuple[int, ...]:
    marked = [index for index in context.survey().readable if coarse.marking(context, index)]
    of_kind = [index for index in marked if routing.kind_of(context, index) is kind]
    of_kind.sort(key=lambda index: context.annotations_of(index).is_locked)
    return tuple(of_kind[:MOST_TEACHERS])


@lru_cache(maxsize=4096)
def _further_classes(marks: Packed) -> frozenset[int]:
    values = marks.unpack()
    return frozenset(np.unique(values[values > OBJECT]).tolist())
