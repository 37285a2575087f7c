"""The masks stage: the chosen method's coarse probability, and which images are strangers."""

import numpy as np

from napari_coseg.arrays import Floats, painted_over, resize, shape_of
from napari_coseg.document.annotations import Annotations
from napari_coseg.document.labels import OBJECT
from napari_coseg.pipeline import clustering, kinds, photos, routing
from napari_coseg.pipeline.context import Context, image_step
from napari_coseg.pipeline.saliency import saliency
from napari_coseg.stages.strangers import Verdict


@image_step("masks")
def coarse(context: Context, index: int) -> Floats:
    """Return the chosen method's probability of the object, at working size."""
    shape = shape_of(kinds.working_image(context, index))
    probability = resize(_by_method(context, index), shape)
    threshold = context.settings.masks.threshold
    if threshold != 0.5:  # Shifts the logit, so that the threshold lands on one half.
        above = probability * (1 - threshold)
        probability = above / (above + (1 - probability) * threshold)
    paint = context.annotations_of(index).coarse_paint
    return painted_over(probability.copy(), paint).clip(0, 1) if paint else probability


def uses_learned_prior(context: Context, kind: routing.Kind) -> bool:
    """Say whether the masks follow from the heads, and not from a network or the user's maps."""
    own = context.overrides
    if own.saliency or own.side or own.coarse or context.settings.masks.method == "network":
        return False
    return routing.prior_name(context, kind) == "learned"


def verdict(context: Context, index: int) -> Verdict:
    """Say whether an image lacks the group's object, unless the user has shown it there."""
    one = context.annotations_of(index)
    is_shown = one.present or one.is_locked or one.imported or one.coarse_paint or one.side_paint
    if is_shown or not uses_learned_prior(context, routing.kind_of(context, index)):
        return Verdict.MEMBER
    found = photos.verdict(context, index)
    if found is Verdict.MEMBER or _has_object_marks(one):
        return Verdict.MEMBER
    return found if context.settings.masks.empty_strangers else Verdict.SUSPECT


def is_stranger(context: Context, index: int) -> bool:
    """Say whether an image's mask is to be emptied."""
    return verdict(context, index) is Verdict.STRANGER


def unless_stranger(context: Context, index: int) -> Floats:
    """Return the `coarse` probability, or none at all for a stranger."""
    probability = coarse(context, index)
    return np.zeros_like(probability) if is_stranger(context, index) else probability


def _has_object_marks(one: Annotations) -> bool:
    numbers = [box.number for box in one.boxes] + ([one.strokes.highest] if one.strokes else [])
    return max(numbers, default=0) >= OBJECT


def _by_method(context: Context, index: int) -> Floats:
    own, method = context.overrides, context.settings.masks.method
    if index in own.coarse:
        return (own.coarse[index].unpack() > 0).astype(np.float32)
    if method == "network":
        return photos.network_prior(context, index)
    is_steered = own.side or own.superpixels or context.annotations_of(index).side_paint
    if method == "mvsgc" or is_steered:
        return clustering.clustered_mask(context, index)
    return saliency(context, index)
