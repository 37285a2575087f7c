"""Split one mask into its objects, in the way that accepted objects have shown to be right."""

from functools import partial

import numpy as np

from napari_coseg import stages
from napari_coseg.arrays import Bools, Ints, Packed
from napari_coseg.pipeline import correction, examples, fields, routing
from napari_coseg.pipeline.context import Context, group_step, image_step
from napari_coseg.pipeline.routing import Kind

_WAYS = {"seams": 0.62, "faint seams": 0.85, "deep seams": 0.35, "necks": None, "whole": 0.0}
"""Of splitting a field, each with the `seam` of `stages.instances.split`, or None for its necks."""
_MOST_EXAMPLES = 4
_CLEARLY_BETTER = 0.03


@image_step("refine")
def split(context: Context, index: int, mask: Packed) -> Packed:
    """Return the objects of one mask, numbered from 1.

    A mask from elsewhere is split by its shape alone, so that it always gives the same objects.
    """
    if routing.kind_of(context, index) is Kind.PHOTO:
        return Packed.of(stages.object_edits.by_class(mask.unpack(), stages.photo_objects.split))
    chosen = "necks" if context.annotations_of(index).imported else way(context)
    return Packed.of(
        stages.object_edits.by_class(mask.unpack(), partial(_split, context, index, chosen))
    )


@group_step("strokes")
def way(context: Context) -> str:
    """Return the way of splitting that best gives the objects of the group's accepted fields."""
    usual = "seams" if correction.keeps_prior(context, Kind.FIELD) else "necks"
    if context.learned and context.learned.splitting in _WAYS:
        usual = context.learned.splitting
    scores: dict[str, list[float]] = {name: [] for name in _WAYS}
    for index in examples.chosen(context, Kind.FIELD):
        one = context.annotations_of(index)
        locked = one.locked_mask(context.group[index].shape)
        if one.objects and locked and len(scores[usual]) < _MOST_EXAMPLES:
            mask = locked.unpack() > 0
            for name, found in scores.items():
                labels = _split(context, index, name, mask)
                found.append(stages.instances.f1(labels, one.objects.unpack() * mask))
    if not scores[usual]:
        return usual
    return max(_WAYS, key=lambda name: np.mean(scores[name]) + _CLEARLY_BETTER * (name == usual))


def _split(context: Context, index: int, chosen: str, mask: Bools) -> Ints:
    seam = _WAYS[chosen]
    if seam is None:
        return stages.instances.split(mask)
    return stages.instances.split(mask, fields.predict(context, index).depth, seam=seam)
