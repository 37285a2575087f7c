"""The saliency stage: a first guess of the object, from a prior and perhaps from depth."""

import numpy as np

from napari_coseg import registry, stages
from napari_coseg.arrays import Floats, resize, shape_of
from napari_coseg.errors import CosegError
from napari_coseg.pipeline import kinds, routing
from napari_coseg.pipeline.context import Context, group_step, image_step


@image_step("saliency")
def saliency(context: Context, index: int) -> Floats:
    """Return the prior probability of the object, at working size."""
    prior, depth = _prior(context, index), context.overrides.depth.get(index)
    if depth is None:
        return prior
    near = _large_is_near(context)
    return prior * stages.depth.depth_saliency(depth.unpack(), prior, large_is_near=near)


def _prior(context: Context, index: int) -> Floats:
    own = context.overrides.saliency
    if index not in own:
        name = routing.prior_name(context, routing.kind_of(context, index))
        return registry.resolve(registry.PRIORS[name])(context, index)
    if all(prior.is_zero for prior in own.values()):
        raise CosegError("The prior has no foreground: it is 0 everywhere. Choose another layer.")
    shape = shape_of(kinds.working_image(context, index))
    return resize(own[index].unpack(), shape).astype(np.float32) / 255


@group_step("saliency")
def _large_is_near(context: Context) -> bool:
    if context.settings.saliency.nearest != "auto":
        return context.settings.saliency.nearest == "large"
    maps = context.overrides.depth
    chosen = [index for index in context.survey().sample(first=list(maps)) if index in maps]
    return sum(stages.depth.lead(maps[i].unpack(), _prior(context, i)) for i in chosen) > 0
