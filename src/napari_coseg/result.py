"""What co-segmenting a group gives."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar, overload

import numpy as np

from napari_coseg.arrays import Array, Bools, Floats, Packed
from napari_coseg.settings import Settings

_T = TypeVar("_T")


class Lazy(Sequence[_T | None]):
    """Arrays that are unpacked when asked for, with None for an image that failed."""

    def __init__(self, items: Sequence[Packed | None], convert: Callable[[Array], _T]) -> None:
        self._items, self._convert = items, convert

    def __len__(self) -> int:
        return len(self._items)

    @overload
    def __getitem__(self, index: int) -> _T | None: ...
    @overload
    def __getitem__(self, index: slice) -> "Lazy[_T]": ...
    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return Lazy(self._items[index], self._convert)
        packed = self._items[index]
        return None if packed is None else self._convert(packed.unpack())

    def __repr__(self) -> str:
        return f"<{len(self)} arrays>"


@dataclass(frozen=True)
class Result:
    """The masks of a group. Every sequence is in input order, at each image's own size."""

    names: list[str]
    confidences: list[float]
    """From 0 to 1: the IoU that the model expects of each mask. NaN for an image that failed."""
    failures: Mapping[int, str]
    """Why each image without a mask could not be read, by its index."""
    settings: Settings
    _probabilities: list[Packed | None]

    @property
    def masks(self) -> Lazy[Bools]:
        """A boolean (Y, X) array an image."""
        return Lazy(self._probabilities, lambda values: values >= 128)

    @property
    def probabilities(self) -> Lazy[Floats]:
        """A float32 (Y, X) array an image, in steps of 1/255. The mask is what exceeds 0.5."""
        return Lazy(self._probabilities, lambda values: values / np.float32(255))

    def __repr__(self) -> str:
        return f"<Result of {len(self.names)} images, {len(self.failures)} failed>"
