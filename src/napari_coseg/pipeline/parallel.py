"""Work on several images at once, which keeps cores busier than sharing out each image does."""

import math
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from napari_coseg.errors import UnreadableImageError
from napari_coseg.images.group import ImageGroup
from napari_coseg.models import hardware, runtime

_MOST_ON_A_CPU, _MOST_ON_A_GPU = 4, 24
_MOST_OF_ONE_FILE = 4
"""Frames that are asked for far out of turn would make a video's decoder seek."""
_PIXELS_AT_ONCE = 50_000_000
"""Bounds the memory: images under way may hold this many pixels in all."""
_T = TypeVar("_T")


def at_once() -> int:
    """Return how many images to work on at a time."""
    if sys.platform == "darwin":  # See `memo`: threads there would only wait for each other.
        return 1
    return _MOST_ON_A_GPU if runtime.uses_cuda() else min(hardware.cores(), _MOST_ON_A_CPU)


def mapped(work: Callable[[int], _T], indices: Iterable[int]) -> Iterator[_T]:
    """Yield the results of some work in order, as `map` does, for work that reads no files."""
    return _in_order(work, indices, lambda _: at_once())


def of_images(group: ImageGroup, work: Callable[[int], _T], indices: Iterable[int]) -> Iterator[_T]:
    """Do as `mapped` does, for work that may read its image at full size."""

    def room_for(index: int) -> int:
        member = group[index]
        most = min(at_once(), _MOST_OF_ONE_FILE) if member.place else at_once()
        return min(most, _PIXELS_AT_ONCE // max(1, math.prod(member.shape)))

    return _in_order(work, indices, room_for)


def attempt(
    group: ImageGroup, work: Callable[[int], _T], indices: Iterable[int]
) -> Iterator[tuple[int, _T | str]]:
    """Yield each index with the result of some work on it, or with why it cannot be read."""

    def tried(index: int) -> tuple[int, _T | str]:
        try:
            return index, work(index)
        except UnreadableImageError as error:
            return index, group[index].failure(error)

    return of_images(group, tried, indices)


def _in_order(
    work: Callable[[int], _T], indices: Iterable[int], room_for: Callable[[int], int]
) -> Iterator[_T]:
    """The first index goes alone on the caller's thread, and does what concerns the group."""
    with ThreadPoolExecutor(at_once()) as threads:
        started: deque[Future[_T]] = deque()
        for done, index in enumerate(indices):
            room = room_for(index) if done else 1
            if room > 1:
                started.append(threads.submit(work, index))
            while len(started) > (room if room > 1 else 0):
                yield started.popleft().result()
            if room <= 1:
                yield work(index)
        while started:
            yield started.popleft().result()
