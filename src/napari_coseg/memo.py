"""Results of stages, kept in bounded memory."""

from collections.abc import Callable, Hashable
from threading import Lock
from typing import Any, TypeVar

from cachetools import LRUCache

_T = TypeVar("_T")


class Memo:
    """Keeps the most recently used results: `megabytes` of images', and the last few groups'."""

    def __init__(self, megabytes: int = 450) -> None:
        self._images: LRUCache[Hashable, Any] = LRUCache(megabytes * 10**6, _size)
        self._groups: LRUCache[Hashable, Any] = LRUCache(32)
        self._lock = Lock()

    def get(self, key: Hashable, compute: Callable[[], _T], *, of_group: bool = False) -> _T:
        """Return the kept result, or compute and keep it."""
        kept = self._groups if of_group else self._images
        with self._lock:
            if key in kept:
                found: _T = kept[key]
                return found
        value = compute()
        with self._lock:
            if kept.getsizeof(value) <= kept.maxsize:
                kept[key] = value
        return value


def _size(value: Any) -> int:
    if isinstance(value, tuple | list):
        return 100 + sum(map(_size, value))
    return 300 + int(getattr(value, "nbytes", 0))
