"""What strokes and locked masks teach a group of photos."""

from collections.abc import Hashable, Mapping

from napari_coseg import stages
from napari_coseg.arrays import Floats
from napari_coseg.document.learned import Examples, Learned, LearnedPhotos, PatchStatistics
from napari_coseg.pipeline import coarse, photos, routing
from napari_coseg.pipeline.context import Context, group_step, image_step

_SAMPLED = 16


def correct(
    context: Context, index: int, teachers: tuple[int, ...], classes: tuple[int, ...]
) -> Mapping[int, Floats]:
    """Return a photo's probability of each class."""
    photo = _stroked(context, index, coarse.unless_stranger(context, index))
    by_group = context.settings.strokes.teach_group or context.learned is not None
    examples = _examples(context, teachers, classes)
    return stages.strokes.correct(photo, examples, _statistics(context), by_group=by_group)


def learn(context: Context, teachers: tuple[int, ...], classes: tuple[int, ...]) -> Learned:
    """Return what another group needs in order to be masked as this one is."""
    earlier = context.learned.references if isinstance(context.learned, LearnedPhotos) else None
    references = stages.saliency.as_arrays(photos.summary(context), earlier)
    return LearnedPhotos(references, _statistics(context), _examples(context, teachers, classes))


def _stroked(context: Context, index: int, prior: Floats) -> "stages.strokes.StrokedPhoto":
    encoding = photos.encoding(context, index)
    return stages.strokes.StrokedPhoto(encoding, prior, coarse.marks(context, index))


@group_step("masks")
def _statistics(context: Context) -> PatchStatistics:
    if isinstance(context.learned, LearnedPhotos):
        return context.learned.statistics
    chosen = routing.sample(context, routing.Kind.PHOTO)
    sample = [_stroked(context, i, coarse.coarse(context, i)) for i in chosen[:_SAMPLED]]
    return stages.strokes.patch_statistics(sample)


@image_step("masks")
def _observed(context: Context, index: int, number: int, _marking: Hashable) -> Examples:
    photo = _stroked(context, index, coarse.coarse(context, index))
    return stages.strokes.observe(photo, _statistics(context), number)


@group_step("strokes")
def _examples(
    context: Context, teachers: tuple[int, ...], classes: tuple[int, ...]
) -> dict[int, Examples]:
    earlier = context.learned.examples if isinstance(context.learned, LearnedPhotos) else {}
    if not teachers:
        return dict(earlier)
    examples = {}
    for number in classes:
        parts = [earlier[number]] if number in earlier else []
        parts += [_observed(context, i, number, coarse.marking(context, i)) for i in teachers]
        examples[number] = stages.strokes.combine(parts)
    return examples
