"""The work that fills the layers. It runs on the worker's thread and touches no layer."""

from collections.abc import Callable, Collection, Iterator
from functools import partial
from typing import NamedTuple

from napari_coseg.arrays import Packed
from napari_coseg.document.results import NOT_TRUSTED, ImageResult, needs_strokes
from napari_coseg.errors import counted
from napari_coseg.pipeline.pipeline import Pipeline
from napari_coseg.pipeline.survey import attempt
from napari_coseg.stages.mvsgc import Clustering
from napari_coseg.ui.layers.outputs import OUTPUTS

Fit = tuple[tuple[str, ...], Clustering]
"""The names of the views, and the clustering fitted to them."""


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


def fill_layers(
    pipeline: Pipeline,
    names: Collection[str],
    urgent: Callable[[], int],
    show: Callable[[ImageDone], None],
    finish: Callable[[GroupDone], None],
) -> Iterator[Callable[[], None]]:
    """Compute these outputs, the `urgent` image first. Yield calls for the GUI thread to make."""
    refines, failures, results = "refine" in names, dict(pipeline.survey().failures), []

    def compute(index: int) -> ImageDone:
        maps = {name: OUTPUTS[name].compute(pipeline, index) for name in names if name != "refine"}
        packed = {name: Packed.of(values) for name, values in maps.items()}
        return ImageDone(index, packed, pipeline.result(index) if refines else None)

    for index, found in attempt(pipeline.group, compute, pipeline.run(urgent, refines=refines)):
        if isinstance(found, str):
            failures[index] = found
        else:
            results += [found.result] if found.result else []
            yield partial(show, found)

    plan, done = pipeline.plan(), counted(len(pipeline.group) - len(failures), "image")
    sentences = [f"Done: {done}, by {plan}.", *plan.remarks]
    strangers = sum(result.stranger for result in results)
    if strangers:
        sentences.append(f"Strangers, left empty: {strangers}. The table in Correct lists them.")
    problems = [NOT_TRUSTED] if needs_strokes(results) else []
    is_clustered = (refines or "masks" in names) and pipeline.may_cluster
    fit = (pipeline.settings.views.use, pipeline.clustering()) if is_clustered else None
    keys = {name: pipeline.group_key(OUTPUTS[name].stage) for name in names}
    yield partial(
        finish, GroupDone(" ".join(sentences), [*problems, *failures.values()], keys, fit)
    )
