"""The stages of MvSGC: superpixels, their side information and their views, and the clustering."""

import numpy as np

from napari_coseg import registry, stages
from napari_coseg.arrays import Bytes, Floats, Ints, resize, shape_of
from napari_coseg.document.labels import OBJECT
from napari_coseg.errors import CosegError
from napari_coseg.pipeline import features, kinds
from napari_coseg.pipeline.context import Context, group_step, image_step
from napari_coseg.pipeline.saliency import saliency
from napari_coseg.pipeline.survey import MOST_CANDIDATES

EXACT_SUPERPIXELS = 32_000
"""MvSGC is fitted to the whole group up to this many superpixels, and to a sample beyond."""
MOST_SUPERPIXELS = 20_000
"""In one image."""


@image_step("superpixels")
def superpixels(context: Context, index: int) -> Ints:
    """Return a map of superpixels, at a resolution of its own."""
    if index in context.overrides.superpixels:
        return stages.superpixels.renumber(context.overrides.superpixels[index].unpack())
    image, count = kinds.treatment(context, index).superpixel_grid(context, index)
    return stages.superpixels.segment(
        image,
        count=min(count, MOST_SUPERPIXELS),
        compactness=context.settings.superpixels.compactness,
    )


@image_step("side")
def side(context: Context, index: int) -> Bytes:
    """Return each superpixel's label: unmarked, background or object."""
    settings, regions = context.settings.side, superpixels(context, index)
    if index in context.overrides.side:
        blank = np.zeros(regions.max() + 1, np.uint8)
        as_paint = context.overrides.side[index].unpack() + 1
        labels = stages.side_information.overrule(blank, regions, as_paint)
    else:
        is_fixed = settings.thresholds == "fixed"
        thresholds = (settings.background, settings.foreground) if is_fixed else None
        prior = saliency(context, index)
        labels = stages.side_information.label(prior, regions, thresholds=thresholds)
    paint = context.annotations_of(index).side_paint
    return stages.side_information.overrule(labels, regions, paint.unpack()) if paint else labels


def views(context: Context, index: int) -> list[Floats]:
    """Return a (superpixels, D) array for each chosen view."""
    return [_view(context, index, name) for name in context.settings.views.use]


def points(context: Context) -> tuple[list[Floats], Bytes]:
    """Return the views and side information of the superpixels that MvSGC is fitted to."""
    painted = [index for index, one in context.annotations.items() if one.side_paint]
    chosen = context.survey().sample(max(MOST_CANDIDATES, len(painted)), painted)
    described, sides, count = [], [], 0
    for index in context.each("Describing superpixels", chosen):
        described.append(views(context, index))
        sides.append(side(context, index))
        count += len(sides[-1])
        if count >= EXACT_SUPERPIXELS:
            break
    return [np.concatenate(view) for view in zip(*described, strict=True)], np.concatenate(sides)


@group_step("mvsgc")
def clustering(context: Context) -> "stages.mvsgc.Clustering":
    """Return the group's clustering."""
    settings, (described, labels) = context.settings.mvsgc, points(context)
    if OBJECT not in labels and (context.overrides.saliency or context.overrides.side):
        raise CosegError(
            "The prior has no foreground: no superpixel of any image is labelled as object. "
            "Choose another layer, or lower the foreground threshold."
        )
    return stages.mvsgc.fit(
        described, labels, lam=settings.lam, gamma=settings.gamma, clusters=settings.clusters
    )


def clustered_mask(context: Context, index: int) -> Floats:
    """Return 1 on the superpixels that fall in a cluster of the object, and 0 on the others."""
    labels = clustering(context).predict(views(context, index), side(context, index))
    return (labels == OBJECT).astype(np.float32)[superpixels(context, index)]


@image_step("views")
def _view(context: Context, index: int, name: str) -> Floats:
    settings, regions = context.settings, superpixels(context, index)
    if name == "deep":
        patches = features.fitting(context, index, settings.saliency.patches)
        deep = features.of_image(context, index, patches, settings.views.backbone)
        return stages.views.max_pool(deep[:, :, -1], regions)
    words = _vocabulary(context, name)
    return stages.views.bag_of_words(_descriptors(context, index, name), words, regions)


@group_step("views")
def _vocabulary(context: Context, name: str) -> Floats:
    chosen = context.each(f"Collecting {name} words", context.survey().sample())
    samples = [stages.views.sample(_descriptors(context, index, name)) for index in chosen]
    return stages.views.vocabulary(samples, words=context.settings.views.words)


def _descriptors(context: Context, index: int, name: str) -> Floats:
    small = resize(kinds.working_image(context, index), shape_of(superpixels(context, index)))
    return registry.resolve(registry.VIEWS[name])(small)
