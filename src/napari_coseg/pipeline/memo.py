"""Results of stages, kept in bounded memory."""

import sys
from collections.abc import Callable, Hashable
from threading import Lock, RLock
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from cachetools import LRUCache

_T = TypeVar("_T")
_ONE_AT_A_TIME = RLock() if sys.platform == "darwin" else None
"""On Apple's GPUs, torch aborts if two threads are in it at once."""


class Memo:
    """Keeps the most recently used results: `megabytes` of images', and the last few groups'."""

    def __init__(self, megabytes: int = 450) -> None:
        self._images: LRUCache[Hashable, Any] = LRUCache(megabytes * 10**6, _size)
        self._groups: LRUCache[Hashable, Any] = LRUCache(128)
        self._giants: LRUCache[Hashable, Any] = LRUCache(8)
        self.lock = Lock()
        self._under_way: WeakValueDictionary[Hashable, RLock] = WeakValueDictionary()

    def __reduce__(self) -> tuple[type, tuple[int]]:
        return Memo, (int(self._images.maxsize) // 10**6,)  # Another process starts empty.

    def get(self, key: Hashable, compute: Callable[[], _T], *, of_group: bool = False) -> _T:
        """Return the kept result, or compute and keep it. A second thread waits for the first."""
        with self.lock:
            turn = _ONE_AT_A_TIME or self._under_way.setdefault(key, RLock())
        with turn:
            return self._get(key, compute, of_group)

    def _get(self, key: Hashable, compute: Callable[[], _T], of_group: bool) -> _T:
        with self.lock:
            for kept in (self._groups, self._images, self._giants):
                if key in kept:
                    found: _T = kept[key]
                    return found
        value = compute()
        # The stages of one huge image must not push each other out, or each would run many times.
        is_giant = _size(value) > self._images.maxsize / 8
        with self.lock:
            (self._groups if of_group else self._giants if is_giant else self._images)[key] = value
        return value


def _size(value: Any) -> int:
    if isinstance(value, dict):
        return _size(list(value.values()))
    if isinstance(value, tuple | list):
        return 100 + sum(map(_size, value))
    return 300 + int(getattr(value, "nbytes", 0))
