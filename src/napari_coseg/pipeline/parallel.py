"""Work on several images at once."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from napari_coseg.errors import UnreadableImageError
from napari_coseg.images.group import ImageGroup

_LARGE, _AT_ONCE = 2_000_000, 2
_T = TypeVar("_T")


def attempt(
    group: ImageGroup, work: Callable[[int], _T], indices: Iterable[int]
) -> Iterator[tuple[int, _T | str]]:
    """Yield each index with the result of some work on it, or with why it cannot be read.

    Large pictures go two at a time, since decoding one keeps only one core busy. The first
    goes alone, and does what concerns the group.
    """

    def tried(index: int) -> tuple[int, _T | str]:
        try:
            return index, work(index)
        except UnreadableImageError as error:
            return index, group[index].failure(error)

    with ThreadPoolExecutor(_AT_ONCE) as threads:
        started: deque[Future[tuple[int, _T | str]]] = deque()
        for done, index in enumerate(indices):
            member = group[index]
            if done and not member.place and math.prod(member.shape) > _LARGE:
                started.append(threads.submit(tried, index))
                if len(started) > _AT_ONCE:
                    yield started.popleft().result()
            else:
                yield tried(index)
        yield from (future.result() for future in started)
