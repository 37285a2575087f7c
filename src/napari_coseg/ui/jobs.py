"""The work that fills the layers. It runs on the worker's thread and touches no layer."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from napari_coseg.arrays import Packed
from napari_coseg.document.objects import Objects
from napari_coseg.document.results import NOT_TRUSTED, ImageResult, needs_strokes
from napari_coseg.errors import counted
from napari_coseg.pipeline.pipeline import Pipeline
from napari_coseg.stages.mvsgc import Clustering
from napari_coseg.ui.layers.outputs import OUTPUTS

Fit = tuple[tuple[str, ...], Clustering]
"""The names of the views, and the clustering fitted to them."""
_NEXT = "Look through the gallery. Under Correct, a click mends what is wrong."
_SEE_CHANGES = "The gallery shows which, and Undo takes it back."
_NOTICEABLE = 0.03
"""A mask has changed if this share of its pixels has."""


class Order(NamedTuple):
    """What a run is to do."""

    outputs: Collection[str]
    urgent: Callable[[], int]
    """Returns the image on screen, which is done first."""
    before: Mapping[int, ImageResult]
    """The masks from before the marks that the run follows; none if it follows no marks."""
    masks: Mapping[int, ImageResult]
    """Those that are at hand, for a run that does not make them again."""
    marked: int | None = None
    """The image that the user has just marked."""


class ImageDone(NamedTuple):
    """One image's results."""

    number: int
    maps: dict[str, Packed]
    """By the name of their output."""
    result: ImageResult | None


class GroupDone(NamedTuple):
    """How a run went."""

    message: str
    problems: list[str]
    keys: dict[str, str]
    """Of each output that it has made."""
    fit: Fit | None
    changed: set[int]
    """The images whose masks the last marks have changed."""
    has_fields: bool
    objects: Objects | None


def fill_layers(
    pipeline: Pipeline,
    order: Order,
    show: Callable[[ImageDone], None],
    finish: Callable[[GroupDone], None],
) -> Iterator[Callable[[], None]]:
    """Compute the outputs, and yield calls for the GUI thread to make.

    After a mark, its own image is mended first. Then the group gets the quick answer, if there
    is one, and last the better one.
    """
    names = [name for name in order.outputs if name in OUTPUTS]
    refines = "refine" in names
    failures: dict[int, str] = {}
    results: dict[int, ImageResult] = {}
    passes = [pipeline] if names else []
    if refines and order.marked in order.before and order.marked in pipeline.survey().readable:
        assert order.marked is not None
        earlier = order.before[order.marked]
        mended = earlier._replace(mask=pipeline.mended(order.marked, earlier.mask))
        yield partial(show, ImageDone(order.marked, {}, mended))
        if pipeline.has_better_answer():
            passes.insert(0, replace(pipeline, quick=True))
    for one_pass in passes:
        indices = one_pass.turns(order.urgent, "Masking" if refines else "Working")
        for index, found in one_pass.for_each(partial(_compute, names), indices, refines=refines):
            if isinstance(found, str):
                failures[index] = found
                continue
            if found.result:
                results[index] = found.result
            yield partial(show, found)
    failures = dict(sorted((pipeline.survey().failures | failures).items()))
    yield partial(finish, _outcome(pipeline, order, results, failures))


def _compute(names: Collection[str], pipeline: Pipeline, index: int) -> ImageDone:
    maps = {name: OUTPUTS[name].compute(pipeline, index) for name in names if name != "refine"}
    packed = {name: Packed.of(values) for name, values in maps.items()}
    return ImageDone(index, packed, pipeline.result(index) if "refine" in names else None)


def _outcome(
    pipeline: Pipeline,
    order: Order,
    results: Mapping[int, ImageResult],
    failures: Mapping[int, str],
) -> GroupDone:
    plan, done = pipeline.plan(), counted(len(pipeline.group) - len(failures), "image")
    sentences = [f"Done: {done}, by {plan}.", *plan.remarks, _NEXT if results else ""]
    compared = [
        i for i in results.keys() & order.before if not pipeline.annotations_of(i).is_locked
    ]
    changed = {i for i in compared if _differ(order.before[i].mask, results[i].mask)}
    if changed:
        sentences = [f"That changed {counted(len(changed), 'image')}.", _SEE_CHANGES]
    elif compared:
        sentences = ["That changed no mask by much."]
    strangers = sum(result.stranger for result in results.values())
    if strangers:
        sentences.append(
            f"Left empty, as they seem to lack the object: {counted(strangers, 'image')}."
        )
    suspects = sum(result.suspect for result in results.values())
    if suspects:
        sentences.append(
            f"First to review, as they may lack the object: {counted(suspects, 'image')}."
        )
    objects = None
    if "instances" in order.outputs:
        objects = pipeline.objects(_shown_masks(pipeline, {**order.masks, **results}))
        sentences = [
            *(sentences if compared else ()),
            f"There are {counted(len(objects.rows), 'object')}.",
        ]
    problems = [NOT_TRUSTED] if needs_strokes(results.values()) else []
    keys = {n: pipeline.group_key(OUTPUTS[n].stage) for n in order.outputs if n in OUTPUTS}
    message, fit = " ".join(filter(None, sentences)), _fit(pipeline, order.outputs)
    problems += failures.values()
    return GroupDone(message, problems, keys, fit, changed, plan.has_fields, objects)


def _fit(pipeline: Pipeline, outputs: Collection[str]) -> Fit | None:
    if "clustering" in outputs:
        pipeline = replace(pipeline, settings=pipeline.settings.changed({"masks.method": "mvsgc"}))
    elif {"refine", "masks"}.isdisjoint(outputs) or not pipeline.may_cluster:
        return None
    return pipeline.settings.views.use, pipeline.clustering()


def _shown_masks(pipeline: Pipeline, results: Mapping[int, ImageResult]) -> dict[int, Packed]:
    masks = {}
    for index in pipeline.survey().readable:
        one, result = pipeline.annotations_of(index), results.get(index)
        if result and not (one.is_locked or one.edits):
            masks[index] = result.mask
        elif result or one.is_locked:
            shape = pipeline.group[index].shape
            masks[index] = Packed.of(one.shown_mask(result.mask if result else None, shape))
    return masks


def _differ(before: Packed, after: Packed) -> bool:
    if before == after:
        return False
    old, new = before.unpack(), after.unpack()
    return bool(np.count_nonzero(old != new) > _NOTICEABLE * np.count_nonzero(old | new))
