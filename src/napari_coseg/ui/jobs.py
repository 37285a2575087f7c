"""The work that fills the layers. It runs on the worker's thread and touches no layer."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from napari_coseg.arrays import Packed
from napari_coseg.document.results import NOT_TRUSTED, ImageResult, needs_strokes
from napari_coseg.errors import counted
from napari_coseg.pipeline.pipeline import Pipeline
from napari_coseg.pipeline.survey import attempt
from napari_coseg.stages.mvsgc import Clustering
from napari_coseg.ui.layers.outputs import OUTPUTS

Fit = tuple[tuple[str, ...], Clustering]
"""The names of the views, and the clustering fitted to them."""
_NOTICEABLE = 0.03
"""A mask has changed if this share of its pixels has."""


class Order(NamedTuple):
    """What a run is to do."""

    outputs: Collection[str]
    urgent: Callable[[], int]
    """Returns the image on screen, which is done first."""
    before: Mapping[int, ImageResult]
    """The masks from before the marks that the run follows; none if it follows no marks."""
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
    names, failures = order.outputs, dict(pipeline.survey().failures)
    results: dict[int, ImageResult] = {}
    passes = [pipeline]
    if "refine" in names and order.marked in order.before.keys() - failures.keys():
        assert order.marked is not None
        earlier = order.before[order.marked]
        mended = earlier._replace(mask=pipeline.mended(order.marked, earlier.mask))
        yield partial(show, ImageDone(order.marked, {}, mended))
        if pipeline.has_better_answer():
            passes.insert(0, replace(pipeline, quick=True))
    for one_pass in passes:
        indices = one_pass.run(order.urgent, refines="refine" in names)
        for index, found in attempt(pipeline.group, partial(_compute, one_pass, names), indices):
            if isinstance(found, str):
                failures[index] = found
                continue
            if found.result:
                results[index] = found.result
            yield partial(show, found)
    yield partial(finish, _outcome(pipeline, order, results, failures))


def _compute(pipeline: Pipeline, names: Collection[str], index: int) -> ImageDone:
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
    sentences = [f"Done: {done}, by {plan}.", *plan.remarks]
    compared = [
        i for i in results.keys() & order.before if not pipeline.annotations_of(i).is_locked
    ]
    changed = {i for i in compared if _differ(order.before[i].mask, results[i].mask)}
    if changed:
        sentences = [f"That changed {counted(len(changed), 'image')}. Undo takes it back."]
    elif compared:
        sentences = ["That changed no mask by much."]
    strangers = sum(result.stranger for result in results.values())
    if strangers:
        sentences.append(f"Strangers, left empty: {strangers}. The table in Correct lists them.")
    problems = [NOT_TRUSTED] if needs_strokes(results.values()) else []
    is_clustered = not {"refine", "masks"}.isdisjoint(order.outputs) and pipeline.may_cluster
    fit = (pipeline.settings.views.use, pipeline.clustering()) if is_clustered else None
    keys = {name: pipeline.group_key(OUTPUTS[name].stage) for name in order.outputs}
    return GroupDone(" ".join(sentences), [*problems, *failures.values()], keys, fit, changed)


def _differ(before: Packed, after: Packed) -> bool:
    if before == after:
        return False
    old, new = before.unpack(), after.unpack()
    return bool(np.count_nonzero(old != new) > _NOTICEABLE * np.count_nonzero(old | new))
