"""The work that fills the stage layers. It runs on the worker's thread and touches no layer."""

from collections.abc import Callable, Collection, Iterator
from functools import partial
from typing import NamedTuple

from napari_coseg.arrays import Packed
from napari_coseg.outcomes import Outcome, Wanted
from napari_coseg.pipeline import Pipeline
from napari_coseg.stages.mvsgc import Clustering
from napari_coseg.ui.outputs import OUTPUTS

Fit = tuple[tuple[str, ...], Clustering]
"""The names of the views, and the clustering fitted to them."""


class ImageDone(NamedTuple):
    """One image's results, by the output's name."""

    number: int
    results: dict[str, Packed]
    outcome: Outcome | None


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
    refines, failures, strangers = "refine" in names, dict(pipeline.survey().failures), 0

    def compute(index: int) -> ImageDone:
        made = {name: OUTPUTS[name].compute(pipeline, index) for name in names}
        results = {name: x if isinstance(x, Packed) else Packed.of(x) for name, x in made.items()}
        return ImageDone(index, results, pipeline.outcome(index, Wanted()) if refines else None)

    for index, found in pipeline.attempt(compute, pipeline.run(urgent, refines=refines)):
        if isinstance(found, str):
            failures[index] = found
        else:
            strangers += bool(found.outcome and found.outcome.stranger)
            yield partial(show, found)
    clustered = (refines or "masks" in names) and pipeline.clusters
    fit = (pipeline.settings.views.use, pipeline.clustering()) if clustered else None
    done = len(pipeline.group) - len(failures)
    remark = pipeline.verdict().remark if refines else ""
    message = f"Done: {done} image{'s' * (done != 1)}, by {pipeline.plan()}.{remark}"
    if strangers:
        message += f" Strangers, left empty: {strangers}. The table in Correct lists them."
    yield partial(finish, GroupDone(message, list(failures.values()), fit))
