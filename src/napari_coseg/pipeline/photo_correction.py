"""The quick answer for photos: what the stroke head makes of a group's examples."""

from napari_coseg import stages
from napari_coseg.arrays import Bytes, Floats, shape_of
from napari_coseg.document.learned import Examples, LearnedPhotos, PatchStatistics
from napari_coseg.pipeline import coarse, examples, marks, photos, routing
from napari_coseg.pipeline.context import Context, group_step, image_step
from napari_coseg.pipeline.routing import Kind

_SAMPLED = 16


def correct(context: Context, index: int, classes: tuple[int, ...]) -> dict[int, Floats]:
    """Return a photo's probability of each class."""
    photo = _stroked(context, index, coarse.unless_stranger(context, index))
    return stages.strokes.correct(photo, _examples(context, classes), _statistics(context))


def learn(context: Context, classes: tuple[int, ...]) -> LearnedPhotos:
    """Return what another group needs in order to get the same quick answer."""
    earlier = context.learned.references if isinstance(context.learned, LearnedPhotos) else None
    references = stages.saliency.as_arrays(photos.summary(context), earlier)
    return LearnedPhotos(references, _statistics(context), _examples(context, classes))


def _stroked(context: Context, index: int, prior: Floats) -> "stages.strokes.StrokedPhoto":
    return stages.strokes.StrokedPhoto(
        photos.encoding(context, index), prior, _labels(context, index)
    )


def _labels(context: Context, index: int) -> Bytes | None:
    """The head grows strokes by itself, and does that better than by what they select."""
    if index not in examples.chosen(context, Kind.PHOTO):
        return None
    if context.annotations_of(index).boxes:
        return examples.example(context, index).labels
    shape = shape_of(context.photo(index))
    return marks.as_strokes(context, index, marks.teaching(context, index), shape)


@group_step("masks")
def _statistics(context: Context) -> PatchStatistics:
    if isinstance(context.learned, LearnedPhotos):
        return context.learned.statistics
    sample = [
        stages.strokes.StrokedPhoto(photos.encoding(context, index), coarse.coarse(context, index))
        for index in routing.sample(context, Kind.PHOTO)[:_SAMPLED]
    ]
    return stages.strokes.patch_statistics(sample)


@image_step("masks")
def _observed(context: Context, index: int, number: int, _marks: marks.Marks) -> Examples:
    photo = _stroked(context, index, coarse.coarse(context, index))
    return stages.strokes.observe(photo, _statistics(context), number)


@group_step("strokes")
def _examples(context: Context, classes: tuple[int, ...]) -> dict[int, Examples]:
    earlier = context.learned.examples if isinstance(context.learned, LearnedPhotos) else {}
    chosen = examples.chosen(context, Kind.PHOTO)
    if not chosen:
        return dict(earlier)
    given = {index: marks.teaching(context, index) for index in chosen}
    by_class = {}
    for number in classes:
        parts = [earlier[number]] if number in earlier else []
        parts += [_observed(context, index, number, own) for index, own in given.items()]
        by_class[number] = stages.strokes.combine(parts)
    return by_class
