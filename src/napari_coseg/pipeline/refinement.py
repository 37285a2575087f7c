"""The refinement stage: from a corrected probability to the final mask, at full size."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from napari_coseg import stages
from napari_coseg.arrays import Bytes, Floats, Shape, resize, shape_of, shrunk
from napari_coseg.document.labels import OBJECT, as_black_and_white, mask_of, mask_with_classes
from napari_coseg.pipeline import correction, kinds, marks, mending
from napari_coseg.pipeline.context import Context, image_step
from napari_coseg.settings import Refine

if TYPE_CHECKING:
    from napari_coseg.stages.mending import Mask

_PARTNER_CANDIDATES = 16
_WORTH_ENLARGING = 1.3


def refined(context: Context, index: int) -> Bytes:
    """Return the final probability as 0..255, at the image's own size."""
    one = context.annotations_of(index)
    locked = one.locked_mask(context.group[index].shape)
    if locked:
        return as_black_and_white(locked.unpack())
    if one.imported:
        result = as_black_and_white(one.imported.unpack())
    else:
        result = _enlarged(context, index, _automatic(context, index))
    if marks.mending(one):
        before, after = _mended(context, index)
        changed = mending.around_changes(before.probability, after.probability)
        if changed.any():
            near = resize(changed, shape_of(result), labels=True)
            np.copyto(result, _enlarged(context, index, after.probability), where=near)
    if one.strokes:
        strokes = one.strokes.unpack()
        np.copyto(result, as_black_and_white(strokes >= OBJECT), where=strokes > 0)
    return result


def mask(context: Context, index: int, probability: Bytes) -> Bytes:
    """Return an image's `refined` probability as a mask, with any further classes."""
    inside, one = probability >= 128, context.annotations_of(index)
    shape = shape_of(inside)
    if len(correction.classes(context)) == 1:
        return mask_of(inside)
    locked = one.locked_mask(shape)
    if locked:
        return mask_with_classes(inside, locked.unpack())
    classes = _classes(context, index, shape)
    if marks.mending(one):
        before, after = _mended(context, index)
        is_new = (after.classes != before.classes) | (before.probability < 0.5)
        new = resize(after.classes * is_new, shape, labels=True)
        classes = np.where(new > 0, new, classes)
    if one.strokes:
        strokes = one.strokes.unpack()
        classes = np.where(strokes > 0, strokes, classes)
    return mask_with_classes(inside, classes)


@image_step("refine")
def _automatic(context: Context, index: int) -> Floats:
    """Return the probability before the image's own marks mend it."""
    probability, _, is_taught = correction.corrected(context, index)
    image = (kinds.detail_image if is_taught else kinds.working_image)(context, index)
    partners = partial(_partners, context, index)
    return stages.refinement.refine(image, probability, _settings(context, index), partners)


def _classes(context: Context, index: int, shape: Shape) -> Bytes:
    """Return the class that each pixel has if it is in the mask, before it is mended."""
    imported = context.annotations_of(index).imported
    found = imported.unpack() if imported else correction.corrected(context, index).classes
    if found is None:
        return np.full(shape, OBJECT, np.uint8)
    if not imported:
        found = stages.restraint.without_slivers(found, _automatic(context, index) >= 0.5)
    return np.maximum(resize(found, shape, labels=True), OBJECT)


@image_step("refine")
def _mended(context: Context, index: int) -> tuple["Mask", "Mask"]:
    """Return the mask before and after the image's own marks, at the size of detail."""
    one, shape = context.annotations_of(index), shape_of(kinds.detail_image(context, index))
    probability: Floats
    if one.imported:
        probability = resize(as_black_and_white(one.imported.unpack()), shape) / np.float32(255)
    else:
        probability = resize(_automatic(context, index), shape)
    before = stages.mending.Mask(probability, _classes(context, index, shape))
    return before, mending.mend(context, index, before, marks.mending(one))


def _settings(context: Context, index: int) -> Refine:
    settings = context.settings.refine
    if settings.method == "edges" and not kinds.treatment(context, index).NEEDS_EDGE_NETWORK:
        return replace(settings, method="none")
    return settings


def _enlarged(context: Context, index: int, probability: Floats) -> Bytes:
    member = context.group[index]
    finest = shrunk(member.shape, stages.enlargement.FINEST_PIXELS)
    if (
        finest[0] >= _WORTH_ENLARGING * len(probability)
        and _settings(context, index).method != "none"
    ):
        probability = stages.enlargement.enlarge(probability, member.read(finest))
    return resize(stages.refinement.as_bytes(probability), member.shape)


def _partners(context: Context, index: int) -> list[Bytes]:
    survey = context.survey()
    others = [i for i in survey.sample(_PARTNER_CANDIDATES) if not survey.are_alike(i, index)]
    palettes = [_palette(context, other) for other in others]
    return stages.grabcut.choose_partners(_palette(context, index), palettes)


@image_step("strokes")
def _palette(context: Context, index: int) -> Bytes:
    image = kinds.working_image(context, index)
    probability = resize(correction.corrected(context, index).probability, shape_of(image))
    return stages.grabcut.palette(image, probability)
