"""The refinement stage: from a corrected probability to the final mask, at full size."""

from dataclasses import replace
from functools import partial

import numpy as np

from napari_coseg import stages
from napari_coseg.arrays import Bytes, Floats, resize, shape_of
from napari_coseg.document.labels import OBJECT, as_black_and_white, mask_of, mask_with_classes
from napari_coseg.pipeline import coarse, correction, kinds
from napari_coseg.pipeline.context import Context, image_step

_PARTNER_CANDIDATES = 16


def refined(context: Context, index: int) -> Bytes:
    """Return the final probability as 0..255, at the image's own size."""
    one = context.annotations_of(index)
    locked = one.locked_mask(context.group[index].shape)
    if locked:
        return as_black_and_white(locked.unpack())
    if one.imported:
        result = _mended(context, index, as_black_and_white(one.imported.unpack()))
    else:
        result = _automatic(context, index)
    if one.strokes:
        strokes = one.strokes.unpack()
        np.copyto(result, as_black_and_white(strokes >= OBJECT), where=strokes > 0)
    return result


def mask(context: Context, index: int, probability: Bytes) -> Bytes:
    """Return an image's `refined` probability as a mask, with any further classes."""
    inside, one = probability >= 128, context.annotations_of(index)
    if len(correction.classes(context)) == 1:
        return mask_of(inside)
    locked = one.locked_mask(shape_of(inside))
    if locked:
        return mask_with_classes(inside, locked.unpack())
    if one.imported:
        classes = one.imported.unpack()
    else:
        found = correction.corrected(context, index).classes
        classes = mask_of(inside) if found is None else resize(found, shape_of(inside), labels=True)
    if one.strokes:
        strokes = one.strokes.unpack()
        classes = np.where(strokes > 0, strokes, classes)
    return mask_with_classes(inside, classes)


def _automatic(context: Context, index: int) -> Bytes:
    member, image = context.group[index], kinds.working_image(context, index)
    settings = context.settings.refine
    if settings.method == "edges" and not kinds.treatment(context, index).NEEDS_EDGE_NETWORK:
        settings = replace(settings, method="none")
    probability = correction.corrected(context, index).probability
    partners = partial(_partners, context, index)
    probability = stages.refinement.refine(image, probability, settings, partners)
    probability = _obeying_strokes(context, index, probability)
    if member.shape[0] < 1.2 * image.shape[0] or settings.method == "none":
        return resize(stages.refinement.as_bytes(probability), member.shape)
    return stages.refinement.enlarge(probability, image, member.read(member.shape))


def _mended(context: Context, index: int, imported: Bytes) -> Bytes:
    """Return an imported mask, changed only around the image's own strokes."""
    small = resize(imported, shape_of(kinds.working_image(context, index))) / np.float32(255)
    mended = _obeying_strokes(context, index, small)
    changed = resize(mended != small, shape_of(imported), labels=True)
    enlarged = resize(stages.refinement.as_bytes(mended), shape_of(imported))
    return np.where(changed, enlarged, imported)


def _obeying_strokes(context: Context, index: int, probability: Floats) -> Floats:
    strokes = coarse.marks(context, index)
    if strokes is None:
        return probability
    image = kinds.working_image(context, index)
    width = kinds.treatment(context, index).object_width(context, index)
    return stages.strokes.enforce(image, probability, strokes, width=width)


def _partners(context: Context, index: int) -> list[Bytes]:
    survey = context.survey()
    others = [i for i in survey.sample(_PARTNER_CANDIDATES) if not survey.are_alike(i, index)]
    palettes = [_palette(context, other) for other in others]
    return stages.grabcut.choose_partners(_palette(context, index), palettes)


@image_step("strokes")
def _palette(context: Context, index: int) -> Bytes:
    probability = correction.corrected(context, index).probability
    return stages.grabcut.palette(kinds.working_image(context, index), probability)
