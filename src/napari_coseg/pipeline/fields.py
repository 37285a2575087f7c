"""How microscopy fields are treated: their object width, and the two scales that suit it."""

from typing import NamedTuple

import numpy as np

from napari_coseg import stages
from napari_coseg.arrays import Bytes, Floats, Shape, shape_of, shrunk
from napari_coseg.document.learned import LearnedField
from napari_coseg.images.group import beside_in_z
from napari_coseg.images.intensity import levels
from napari_coseg.pipeline import routing
from napari_coseg.pipeline.context import Context, group_step, image_step

NEEDS_EDGE_NETWORK = False
"""The field network works on pixels, and has found the edges itself."""
MOST_PIXELS = 40_000_000
"""At the working scale. A larger plane is shrunk."""
_DETAIL_PIXELS = 410_000
_FAINTEST = 0.12
"""A field is never stretched as if it had less than this share of its group's contrast."""


class Sizes(NamedTuple):
    """How a field is looked at."""

    scale: float
    """The working scale, at which every stage's map is made."""
    object_width: float
    """In the images' own pixels."""


class Prediction(NamedTuple):
    """What the network makes of a field, at working size."""

    objects: Floats
    depth: Floats
    agreement: float
    """The IoU of its masks at the two scales; with one scale, what its probabilities suggest."""


# What `kinds.Treatment` asks for


@image_step("saliency")
def working_image(context: Context, index: int) -> Bytes:
    """Return the field at the size of every stage's map, its background mid-grey."""
    return stages.field.for_display(normalised(context, index))


@image_step("saliency")
def detail_image(context: Context, index: int) -> Bytes:
    """Return the field no smaller than at working size, since examples may show finer things."""
    working = working_image(context, index)
    shape = shrunk(context.group[index].shape, _DETAIL_PIXELS)
    if shape[0] <= len(working):
        return working
    return stages.field.for_display(normalised(context, index, shape))


def normalised(context: Context, index: int, shape: Shape | None = None) -> Floats:
    """Return a field as its network takes it, by default at working size."""
    shape = shape or _shape_at(context, index, sizes(context, index).scale)
    return _normalised(context, index, shape, _least_contrast(context, index))


def object_width(context: Context, index: int) -> float:
    """Return the width of a typical object, in pixels of the `working_image`."""
    scale, width = sizes(context, index)
    return width * _shape_at(context, index, scale)[0] / context.group[index].shape[0]


def superpixel_grid(context: Context, index: int) -> tuple[Bytes, int]:
    """Return the image to cut into superpixels, and how many: by default half an object wide."""
    image = working_image(context, index)
    size = max(3, object_width(context, index) * context.settings.superpixels.size / 48)
    return image, round(image[..., 0].size / size**2) + 1


def confidence(context: Context, index: int, probability: Floats, is_taught: bool) -> float:
    """Return the IoU that a field's mask is expected to have."""
    if is_taught:
        return stages.confidence.expected_iou(probability)
    found = stages.confidence.of_field(probability, predict(context, index).agreement)
    return found * (1 - routing.tissue_probability(context))


# The prior


def prior(context: Context, index: int) -> Floats:
    """Return the field network's probability of an object."""
    return predict(context, index).objects


@group_step("saliency")
def group_sizes(context: Context) -> Sizes:
    """Return the sizes of the group's typical field."""
    width = _given_width(context) or stages.field_size.typical_width(_group_votes(context).mean)
    return _sizes_for(context, width)


@image_step("saliency")
def sizes(context: Context, index: int) -> Sizes:
    """Return one field's sizes: the group's, unless its files differ in magnification."""
    if _given_width(context) or context.group[index].place:
        return group_sizes(context)
    of_group, own_share = _group_votes(context)
    if not own_share:
        return group_sizes(context)
    votes = own_share * _width_votes(context, index) + (1 - own_share) * of_group
    return _sizes_for(context, stages.field_size.typical_width(votes))


@image_step("saliency")
def predict(context: Context, index: int) -> Prediction:
    """Run the network at the scales that suit the object width, and join its maps."""
    width, told = sizes(context, index).object_width, context.settings.saliency.scale
    weights = {told: 1.0} if told else stages.field.scales_for(width)
    found = []
    for scale in weights:
        inputs = normalised(context, index, _shape_at(context, index, scale))
        found.append(
            stages.field.predict(inputs, width * len(inputs) / context.group[index].shape[0])
        )
    shape, shares = shape_of(normalised(context, index)), list(weights.values())
    objects = stages.field.join([maps.objects for maps in found], shares, shape)
    depth = stages.field.join([maps.depth for maps in found], shares, shape)
    beside = [i for i in beside_in_z(context.group, index) if i in context.survey().readable]
    if beside:
        own, *others = (_light(context, i, shape) for i in (index, *beside))
        objects = stages.focus.without_haze(objects, own, others)
    objects = stages.field_size.without_specks(objects, depth, object_width(context, index))
    agreement = stages.confidence.expected_iou(objects)
    if len(found) > 1:
        agreement = stages.confidence.agreement(found[0].objects, found[1].objects)
    return Prediction(objects, depth, agreement)


@image_step("features")
def _normalised(context: Context, index: int, shape: Shape, least_contrast: float) -> Floats:
    return stages.field.normalise(_values(context, index, shape), least_contrast)


@image_step("features")
def _light(context: Context, index: int, shape: Shape) -> Floats:
    return stages.focus.light(_values(context, index, shape))


def _values(context: Context, index: int, shape: Shape) -> Floats:
    return context.group[index].floats(shape)[0]


def _shape_at(context: Context, index: int, scale: float) -> Shape:
    return shrunk(stages.field.scaled(context.group[index].shape, scale), MOST_PIXELS)


def _given_width(context: Context) -> float:
    """Return the width that the settings name or that was learned, or 0."""
    learned = context.learned.object_width if isinstance(context.learned, LearnedField) else 0.0
    return context.settings.saliency.object_width or learned


def _sizes_for(context: Context, width: float) -> Sizes:
    learned = context.learned.scale if isinstance(context.learned, LearnedField) else 0.0
    scale = context.settings.saliency.scale or learned or max(stages.field.scales_for(width))
    return Sizes(scale, width)


@group_step("saliency")
def _group_votes(context: Context) -> "stages.field_size.GroupVotes":
    chosen = context.each("Measuring the objects", routing.sample(context, routing.Kind.FIELD))
    return stages.field_size.of_group([_width_votes(context, index) for index in chosen])


def _width_votes(context: Context, index: int) -> Floats:
    return _votes(context, index, _least_contrast(context, index))


@image_step("features")
def _votes(context: Context, index: int, least_contrast: float) -> Floats:
    values = _values(context, index, context.group[index].shape)
    return stages.field_size.votes(values, least_contrast)


def _least_contrast(context: Context, index: int) -> float:
    return _contrast_floors(context).get(_contrast(context, index)[0], 0.0)


@group_step("saliency")
def _contrast_floors(context: Context) -> dict[str, float]:
    """Return the least contrast for each type of values that the group's images have."""
    contrasts: dict[str, list[float]] = {}
    for index in context.each("Measuring contrast", routing.sample(context, routing.Kind.FIELD)):
        value_type, contrast = _contrast(context, index)
        contrasts.setdefault(value_type, []).append(contrast)
    return {name: _FAINTEST * float(np.quantile(found, 0.75)) for name, found in contrasts.items()}


@image_step("features")
def _contrast(context: Context, index: int) -> tuple[str, float]:
    values, value_type = context.group[index].floats(context.group[index].shape)
    return value_type, levels(values).contrast
