"""A pipeline whose images are read and masked by the workers of a Dask cluster.

Each worker gets a copy of the same pipeline, and works out what concerns the group for itself: that
is bounded, and the same everywhere. No task holds anything that another worker cannot make again.
"""

import uuid
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, TypeVar

from distributed import Client, KilledWorker, as_completed
from distributed.client import ClosedClientError
from distributed.comm import CommClosedError

from napari_coseg.errors import ClusterGoneError, CosegError
from napari_coseg.pipeline.cache import Cache
from napari_coseg.pipeline.pipeline import Pipeline
from napari_coseg.pipeline.plan import Plan
from napari_coseg.pipeline.survey import MOST_SAMPLED, Reading

_CHUNK = 8
"""Images in a task: about a second's work."""
_AHEAD = 4
"""Tasks under way for each worker. Results wait in memory until they are written."""
_T = TypeVar("_T")


class _Plain:
    """Carries arguments to a worker as they are. Dask would search them for tasks."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments


@dataclass(frozen=True, kw_only=True)
class ClusterPipeline(Pipeline):
    """It keeps only the survey and the results; the stages stay with the workers."""

    client: Client

    def plan(self) -> Plan:
        return self._once("plan", lambda: _result(self._submit(Pipeline.plan, self._surveyed())))

    def fingerprints(self, indices: Sequence[int]) -> Iterator[tuple[int, Reading]]:
        return self._mapped(_fingerprints, [self._unsurveyed()], indices, 8 * _CHUNK)

    def for_each(
        self, work: Callable[[Pipeline, int], _T], indices: Iterable[int], *, refines: bool = True
    ) -> Iterator[tuple[int, _T | str]]:
        readings = self.survey().findings.readings
        job = self._submit(_as_it_is, _Plain(work, refines))  # Sent once, not with every task.
        done = self._mapped(_work, [self._surveyed(), job], list(indices), _CHUNK)
        for index, found, reading in done:
            readings.setdefault(index, reading)
            yield index, found

    def _unsurveyed(self) -> Any:
        inputs = _Plain(self.group, self.settings, self.annotations, self.overrides, self.learned)
        warnings.filterwarnings("ignore", "Sending large graph")  # Scattered data could be lost.
        return self._once("built", lambda: self._submit(_build, inputs, self.cache is not None))

    def _surveyed(self) -> Any:
        def submit() -> Any:
            findings = self.survey().findings
            so_far = replace(findings, readings=dict(findings.readings))
            return self._submit(_with_survey, self._unsurveyed(), _Plain(so_far))

        return self._once("surveyed", submit)

    def _submit(self, function: Callable[..., Any], *arguments: Any) -> Any:
        with _explained():
            key = f"coseg{function.__name__}-{uuid.uuid4().hex}"
            return self.client.submit(function, *arguments, key=key)

    def _workers(self) -> int:
        with _explained():
            return len(self.client.nthreads())

    def _mapped(
        self,
        function: Callable[..., Any],
        shared: Sequence[Any],
        indices: Sequence[int],
        size: int,
    ) -> Iterator[Any]:
        if len(self.group) <= MOST_SAMPLED:  # Each worker would need all of it anyway.
            size = MOST_SAMPLED
        tasks = (
            self._submit(function, *shared, _Plain(indices[start : start + size]))
            for start in range(0, len(indices), size)
        )
        under_way = as_completed(loop=self.client.loop)
        under_way.update(list(islice(tasks, _AHEAD * max(2, self._workers()))))
        for done, task in enumerate(under_way):
            yield from _result(task)
            # Workers may have joined since the start.
            workers = self._workers() if done % 16 == 15 else 0
            under_way.update(list(islice(tasks, max(1, _AHEAD * workers - under_way.count()))))


def _result(task: Any) -> Any:
    with _explained():
        return task.result()


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except KilledWorker as error:
        raise CosegError("Workers keep dying on this job. Give each more memory.") from error
    except (CancelledError, ClosedClientError, CommClosedError, TimeoutError) as error:
        raise ClusterGoneError("The cluster has gone. Run again to go on from here.") from error


def _build(inputs: _Plain, cached: bool) -> Pipeline:
    return replace(Pipeline(*inputs.arguments), cache=Cache() if cached else None)


def _with_survey(pipeline: Pipeline, survey: _Plain) -> Pipeline:
    return replace(pipeline, surveyed=survey.arguments[0])


def _as_it_is(job: _Plain) -> _Plain:
    return job


def _fingerprints(pipeline: Pipeline, task: _Plain) -> list[tuple[int, Reading]]:
    return list(pipeline.fingerprints(*task.arguments))


def _work(pipeline: Pipeline, job: _Plain, task: _Plain) -> list[tuple[int, Any, Reading]]:
    """Each result comes with its image's reading, so that the client need not read it too."""
    (work, refines), (indices,) = job.arguments, task.arguments
    done = pipeline.for_each(work, indices, refines=refines)
    return [(index, found, pipeline.survey().reading(index)) for index, found in done]
