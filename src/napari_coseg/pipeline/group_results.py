"""The results of all the images of a group, each made once, when it is first needed."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from napari_coseg.arrays import Packed
from napari_coseg.document.results import NOT_TRUSTED, ImageResult, needs_strokes
from napari_coseg.errors import warn_caller
from napari_coseg.pipeline.pipeline import Pipeline
from napari_coseg.pipeline.results import Wanted

_READ_AHEAD = 16
"""Images that are asked for in turn are masked this many at a time, to keep every core busy."""


class GroupResults:
    """Keeps results compressed, and warns of each image that cannot be read."""

    def __init__(self, pipeline: Pipeline, wanted: Wanted) -> None:
        self.pipeline, self._wanted = pipeline, wanted
        self.failures: dict[int, str] = {}
        """Those that have been met so far."""
        self._made: dict[int, ImageResult] = {}

    def mask(self, index: int) -> Packed | None:
        """Return an image's mask, or None if it cannot be read."""
        if self._unmade([index]):
            is_in_turn = index - 1 in self._made
            stop = min(index + (_READ_AHEAD if is_in_turn else 1), len(self.pipeline.group))
            self._keep(self.pipeline.results(self._unmade(range(index, stop)), self._wanted))
        return self._made[index].mask if index in self._made else None

    def probability(self, index: int) -> Packed | None:
        """Return an image's probability. Unless it is among the wanted maps, it is not kept."""
        if self.mask(index) is None:
            return None
        kept = self._made[index].probability
        return kept or self.pipeline.result(index, probability=True).probability

    def all(self) -> dict[int, ImageResult]:
        """Return the result of every readable image, making those that are left."""
        if not self._is_finished():
            left = self._unmade(self.pipeline.survey().order())
            self._keep(self.pipeline.reported(self.pipeline.results(left, self._wanted), len(left)))
        return self._made

    def _is_finished(self) -> bool:
        return len(self._made) + len(self.failures) == len(self.pipeline.group)

    def _unmade(self, indices: Iterable[int]) -> list[int]:
        return [i for i in indices if i not in self._made and i not in self.failures]

    def _keep(self, results: Iterable[tuple[int, ImageResult | str]]) -> None:
        for index, found in results:
            if isinstance(found, str):
                self.failures[index] = found
                warn_caller(found)
            else:
                self._made[index] = found
        if self._is_finished() and needs_strokes(self._made.values()):
            warn_caller(NOT_TRUSTED)


class OnDemand(Sequence[Packed | None]):
    """One map of each of some images, which a function gives when it is asked for."""

    def __init__(self, indices: range, get: Callable[[int], Packed | None]) -> None:
        self._indices, self._get = indices, get

    def __len__(self) -> int:
        return len(self._indices)

    def __getitem__(self, at: Any) -> Any:
        if isinstance(at, slice):
            return OnDemand(self._indices[at], self._get)
        return self._get(self._indices[at])
