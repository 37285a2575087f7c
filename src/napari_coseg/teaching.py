"""The steps behind the strokes stage: what strokes and accepted masks teach a group."""

from collections.abc import Hashable
from typing import TYPE_CHECKING

import cv2
import numpy as np

from napari_coseg import photo_priors, priors, stages
from napari_coseg.arrays import Bytes, Floats, Packed, Shape, shape_of
from napari_coseg.learned import Examples, Learned, LearnedField, LearnedPhotos, Usual
from napari_coseg.models.catalog import DEFAULT_BACKBONE
from napari_coseg.stages.side_information import FOREGROUND
from napari_coseg.steps import step

if TYPE_CHECKING:
    from napari_coseg.pipeline import Pipeline

TEACHERS = 64
"""The most images, stroked ones before accepted ones, that teach the rest."""


def marks(pipeline: "Pipeline", index: int) -> Bytes | None:
    """Return an image's accepted mask or else its strokes, as strokes at working size."""
    marked = _marked(pipeline, index)
    return _shrunk(pipeline, *marked, shape_of(pipeline.image(index))) if marked else None


@step("strokes", of_group=True)
def classes(pipeline: "Pipeline") -> list[int]:
    """Return the classes' numbers: 2 for the object, then any further ones."""
    learned, numbers = pipeline.learned, {FOREGROUND}
    if isinstance(learned, LearnedPhotos | LearnedField):
        numbers |= set(learned.examples if isinstance(learned, LearnedPhotos) else learned.weights)
    for kind in ("strokes", "accepted"):
        for given in pipeline.given.get(kind, {}).values():
            numbers |= _further_classes(pipeline, given)
    return sorted(numbers)


def correct(pipeline: "Pipeline", index: int) -> tuple[Floats, Bytes | None]:
    """Return an image's probability after strokes and, given several classes, each pixel's."""
    by_group = pipeline.settings.strokes.teach_group
    is_taught = _teachers(pipeline) or pipeline.learned if by_group else _marked(pipeline, index)
    found = None
    if is_taught and not photo_priors.is_flat(pipeline, index):
        is_field = priors.plan(pipeline).prior == "field"
        found = (_correct_field if is_field else _correct_photo)(pipeline, index, by_group)
    if not found:
        return pipeline.kept(index), None
    if len(found) == 1:
        return found[FOREGROUND], None
    # Blurred, so that a pixel which refinement adds takes the class of its neighbours.
    votes = np.argmax([cv2.blur(probability, (5, 5)) for probability in found.values()], axis=0)
    return np.sum(list(found.values()), axis=0).clip(0, 1), np.array(list(found), np.uint8)[votes]


def learned(pipeline: "Pipeline") -> Learned:
    """Return what another group needs in order to be masked as this one is."""
    earlier, plan = pipeline.learned, priors.plan(pipeline)
    names = earlier.class_names if earlier else {}
    if plan.prior == "field":
        return LearnedField(plan.scale, _weights(pipeline, _teachers(pipeline)), class_names=names)
    summary = photo_priors.references(pipeline)[1]
    before = earlier.references if isinstance(earlier, LearnedPhotos) else None
    references = stages.saliency.as_arrays(summary, before)
    return LearnedPhotos(references, _spread(pipeline), _examples(pipeline), class_names=names)


def _marked(pipeline: "Pipeline", index: int) -> tuple[Packed, bool] | None:
    """Return an image's accepted mask and True, or else its strokes and False."""
    accepted, strokes = (pipeline.given.get(k, {}).get(index) for k in ("accepted", "strokes"))
    return (accepted, True) if accepted else (strokes, False) if strokes else None


@step(None)
def _shrunk(_: "Pipeline", given: Packed, finished: bool, shape: Shape) -> Bytes:
    return stages.strokes.shrink(given.unpack(), shape, finished=finished)


@step(None)
def _further_classes(_: "Pipeline", given: Packed) -> set[int]:
    values = given.unpack()
    return set(np.unique(values[values > FOREGROUND]).tolist())


@step("strokes", of_group=True)
def _teachers(pipeline: "Pipeline") -> tuple[int, ...]:
    marked = {index: m for index in pipeline.survey().digests if (m := _marked(pipeline, index))}
    return tuple(sorted(marked, key=lambda index: marked[index][1])[:TEACHERS])


# Photos


def _photo(pipeline: "Pipeline", index: int, *, kept: bool = False) -> "stages.strokes.Seen":
    look = photo_priors.look(pipeline, index)
    prior = pipeline.kept(index) if kept else pipeline.coarse(index)
    return stages.strokes.Seen(look, prior, marks(pipeline, index))


@step("masks", of_group=True)
def _spread(pipeline: "Pipeline") -> Usual:
    if isinstance(pipeline.learned, LearnedPhotos):
        return pipeline.learned.spread
    return stages.strokes.spread([_photo(pipeline, index) for index in pipeline.sample(16)])


@step("masks")
def _observed(pipeline: "Pipeline", index: int, number: int, _marks: Hashable) -> Examples:
    return stages.strokes.observe(_photo(pipeline, index), _spread(pipeline), number)


@step("strokes", of_group=True)
def _examples(pipeline: "Pipeline") -> dict[int, Examples]:
    earlier = pipeline.learned.examples if isinstance(pipeline.learned, LearnedPhotos) else {}
    if not (teachers := _teachers(pipeline)):
        return dict(earlier)
    return {
        number: stages.strokes.combine(
            ([earlier[number]] if number in earlier else [])
            + [_observed(pipeline, i, number, _marked(pipeline, i)) for i in teachers]
        )
        for number in classes(pipeline)
    }


def _correct_photo(pipeline: "Pipeline", index: int, by_group: bool) -> dict[int, Floats]:
    image, examples = _photo(pipeline, index, kept=True), _examples(pipeline)
    return stages.strokes.correct(image, examples, _spread(pipeline), by_group=by_group)


# Fields


def _field(pipeline: "Pipeline", index: int) -> "stages.field_strokes.Seen":
    plan = priors.plan(pipeline)
    normalised = priors.normalised(pipeline, index, plan)
    patches = stages.field_strokes.patches_for(shape_of(normalised), plan.width)
    deep = pipeline.features(index, DEFAULT_BACKBONE, patches)[:, :, -1]
    return stages.field_strokes.Seen(
        normalised, deep, pipeline.coarse(index), marks(pipeline, index)
    )


@step("masks")
def _sampled(pipeline: "Pipeline", index: int, _marks: Hashable) -> "stages.field_strokes.Samples":
    return stages.field_strokes.observe(_field(pipeline, index), priors.plan(pipeline).width)


@step("strokes", of_group=True)
def _weights(pipeline: "Pipeline", teachers: tuple[int, ...]) -> dict[int, Floats]:
    earlier = pipeline.learned.weights if isinstance(pipeline.learned, LearnedField) else {}
    if not teachers:
        return dict(earlier)
    samples = [_sampled(pipeline, index, _marked(pipeline, index)) for index in teachers[:12]]
    return {n: stages.field_strokes.fit(samples, n, earlier.get(n)) for n in classes(pipeline)}


def _correct_field(pipeline: "Pipeline", index: int, by_group: bool) -> dict[int, Floats]:
    weights = _weights(pipeline, _teachers(pipeline) if by_group else (index,))
    return stages.field_strokes.correct(_field(pipeline, index), weights) if weights else {}
