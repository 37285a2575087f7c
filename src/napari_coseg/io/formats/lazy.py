"""What the readers share: files that stay open only while in use, and arrays read by the frame."""

import weakref
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import count
from threading import Lock
from typing import Any

import numpy as np
from cachetools import LRUCache

from napari_coseg.arrays import Array
from napari_coseg.images.volume import AXES, LazyArray, Volume

_open: LRUCache[int, Any] = LRUCache(16)
_lock, _numbers = Lock(), count()


class Handle:
    """Opens a file when it is first read. Only the last few stay open, and none outlives this."""

    def __init__(self, open_file: Callable[..., Any], *arguments: Any) -> None:
        self._recipe, self._number, self._in_use = (open_file, *arguments), next(_numbers), Lock()
        weakref.finalize(self, _open.pop, self._number, None)

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return Handle, self._recipe  # Another process opens the file for itself.

    def use(self, read: Callable[[Any], Any]) -> Any:
        """Call a function with the open file, which no other thread is then reading."""
        with self._in_use:
            with _lock:
                file = _open.get(self._number)
            if file is None:
                file = self._recipe[0](*self._recipe[1:])
                with _lock:
                    _open[self._number] = file
            return read(file)


def by_frames(
    lead: Sequence[int], frame: Sequence[int], dtype: Any, read: Callable[[tuple[int, ...]], Array]
) -> LazyArray:
    """Return an array of shape (*lead, *frame), given a reader of the frame at each place."""

    def part(key: tuple[Any, ...]) -> Array:
        outer, inner = key[: len(lead)], key[len(lead) :]
        chosen = [np.atleast_1d(np.arange(size)[at]) for size, at in zip(lead, outer, strict=True)]
        shape = [len(one) for one, at in zip(chosen, outer, strict=True) if isinstance(at, slice)]
        places = (
            tuple(int(one[n]) for one, n in zip(chosen, numbers, strict=True))
            for numbers in np.ndindex(*map(len, chosen))
        )
        frames = [np.reshape(read(place), frame)[inner] for place in places]
        return np.reshape(frames if len(frames) > 1 else frames[0], (*shape, *frames[0].shape))

    return LazyArray((*lead, *frame), dtype, part)


def known(axes: str) -> str:
    """Call every axis that we have no use for I."""
    return "".join(axis if axis in AXES else "I" for axis in axes.upper())


def numbered(volumes: Sequence[Volume]) -> list[Volume]:
    """Number the series of a file that has several."""
    if len(volumes) == 1:
        return list(volumes)
    return [replace(volume, series=number) for number, volume in enumerate(volumes)]
