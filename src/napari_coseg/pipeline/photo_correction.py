"""The quick answer for photos: what the stroke head makes of a group's examples."""

from collections.abc import Hashable

from napari_coseg import stages
from napari_coseg.arrays import Bytes, Floats, digest
from napari_coseg.document.learned import Examples, LearnedPhotos, PatchStatistics
from napari_coseg.pipeline import coarse, examples, photos, routing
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
    if index not in examples.chosen(context, Kind.PHOTO):
        return None
    example = examples.example(context, index)
    return example.labels if int(__import__("os").environ.get("GROW", 1)) else example.strokes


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
def _observed(context: Context, index: int, number: int, _labels_name: Hashable) -> Examples:
    photo = _stroked(context, index, coarse.coarse(context, index))
    return stages.strokes.observe(photo, _statistics(context), number)


@group_step("strokes")
def _examples(context: Context, classes: tuple[int, ...]) -> dict[int, Examples]:
    earlier = context.learned.examples if isinstance(context.learned, LearnedPhotos) else {}
    chosen = examples.chosen(context, Kind.PHOTO)
    if not chosen:
        return dict(earlier)
    names = {index: digest(examples.example(context, index).labels) for index in chosen}
    by_class = {}
    for number in classes:
        parts = [earlier[number]] if number in earlier else []
        parts += [_observed(context, index, number, name) for index, name in names.items()]
        by_class[number] = stages.strokes.combine(parts)
    return by_class
