"""The work that fills the stage layers. It runs on the worker's thread and touches no layer."""

from collections.abc import Callable, Collection, Iterator
from functools import partial
from typing import NamedTuple

from napari_coseg.arrays import Packed
from napari_coseg.errors import UnreadableImageError
from napari_coseg.pipeline import Pipeline
from napari_coseg.stages.mvsgc import Clustering
from napari_coseg.ui.outputs import OUTPUTS

Fit = tuple[tuple[str, ...], Clustering]
"""The names of the views, and the clustering fitted to them."""


class ImageDone(NamedTuple):
    """One image's results, by the output's name."""

    number: int
    results: dict[str, Packed]
    confidence: float | None


class GroupDone(NamedTuple):
    """How a run went."""

    outcome: str
    failures: list[str]
    fit: Fit | None


def fill_layers(
    pipeline: Pipeline,
    names: Collection[str],
    urgent: Callable[[], int],
    show: Callable[[ImageDone], None],
    finish: Callable[[GroupDone], None],
) -> Iterator[Callable[[], None]]:
    """Compute these outputs, the `urgent` image first. Yield calls for the GUI thread to make."""
    refines, failures = "refine" in names, dict(pipeline.survey()[1])
    for index in pipeline.run(urgent, refines=refines):
        try:
            results = {name: Packed.of(OUTPUTS[name].compute(pipeline, index)) for name in names}
        except UnreadableImageError as error:
            failures[index] = pipeline.failure(index, error)
        else:
            yield partial(
                show, ImageDone(index, results, pipeline.confidence(index) if refines else None)
            )
    clustered = (refines or "masks" in names) and pipeline.clusters
    fit = (pipeline.settings.views.use, pipeline.clustering()) if clustered else None
    done = len(pipeline.group) - len(failures)
    outcome = f"Done: {done} image{'s' * (done != 1)}, by {pipeline.plan()}."
    yield partial(finish, GroupDone(outcome, list(failures.values()), fit))
