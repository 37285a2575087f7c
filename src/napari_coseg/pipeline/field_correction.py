"""What strokes and locked masks teach a group of microscopy fields."""

from collections.abc import Hashable, Mapping

from napari_coseg import stages
from napari_coseg.arrays import Floats, shape_of
from napari_coseg.document.learned import Learned, LearnedField
from napari_coseg.pipeline import coarse, features, fields
from napari_coseg.pipeline.context import Context, group_step, image_step

_MOST_TEACHERS = 12


def correct(
    context: Context, index: int, teachers: tuple[int, ...], classes: tuple[int, ...]
) -> Mapping[int, Floats]:
    """Return a field's probability of each class."""
    weights = _weights(context, teachers, classes)
    return stages.field_strokes.correct(_stroked(context, index), weights) if weights else {}


def learn(context: Context, teachers: tuple[int, ...], classes: tuple[int, ...]) -> Learned:
    """Return what another group needs in order to be masked as this one is."""
    sizes = fields.group_sizes(context)
    return LearnedField(sizes.scale, _weights(context, teachers, classes), sizes.object_width)


def _stroked(context: Context, index: int) -> "stages.field_strokes.StrokedField":
    normalised, width = fields.normalised(context, index), fields.object_width(context, index)
    patches = stages.field_strokes.patches_for(shape_of(normalised), width)
    deep = features.of_image(context, index, patches)[:, :, -1]
    prior, marks = coarse.coarse(context, index), coarse.marks(context, index)
    return stages.field_strokes.StrokedField(normalised, deep, prior, marks)


@image_step("masks")
def _observed(context: Context, index: int, _marking: Hashable) -> "stages.field_strokes.Samples":
    width = fields.object_width(context, index)
    return stages.field_strokes.observe(_stroked(context, index), width)


@group_step("strokes")
def _weights(
    context: Context, teachers: tuple[int, ...], classes: tuple[int, ...]
) -> dict[int, Floats]:
    earlier = context.learned.weights if isinstance(context.learned, LearnedField) else {}
    if not teachers:
        return dict(earlier)
    samples = [_observed(context, i, coarse.marking(context, i)) for i in teachers[:_MOST_TEACHERS]]
    return {n: stages.field_strokes.fit(samples, n, earlier.get(n)) for n in classes}
