"""The kinds of array that pass between stages, and how they are resized, named and packed."""

import math
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, TypeVar

import cv2
import imagecodecs
import numpy as np
import xxhash
from numpy.typing import NDArray

Array = NDArray[Any]
Bools = NDArray[np.bool_]
Bytes = NDArray[np.uint8]
Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Shape = tuple[int, int]
_A = TypeVar("_A", bound=Array)


def shape_of(array: Array) -> Shape:
    """Return the height and width of an image."""
    return array.shape[0], array.shape[1]


def shrunk(shape: Shape, pixels: int) -> Shape:
    """Return the shape of the same aspect that has at most about `pixels` pixels."""
    scale = min(1.0, math.sqrt(pixels / max(1, shape[0] * shape[1])))
    return max(1, round(shape[0] * scale)), max(1, round(shape[1] * scale))


def resize(array: _A, shape: Shape, *, labels: bool = False) -> _A:
    """Resize an image smoothly and without aliasing, or `labels` by the nearest pixel."""
    if shape_of(array) == shape:
        return array
    if labels:
        rows, columns = (
            ((np.arange(new) + 0.5) * old / new).astype(int)
            for old, new in zip(array.shape, shape, strict=False)
        )
        return array[rows][:, columns]
    shrinks = shape[0] < array.shape[0] and shape[1] < array.shape[1]
    method = cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR
    return cv2.resize(array, shape[::-1], interpolation=method)  # type: ignore[return-value]


def sigmoid(logits: Floats) -> Floats:
    """Return the probabilities of logits."""
    return 0.5 + 0.5 * np.tanh(0.5 * logits)


def logit(probability: Floats, margin: float = 1e-4) -> Floats:
    """Return the logits of probabilities, which are kept a `margin` away from 0 and 1."""
    kept = np.clip(probability, margin, 1 - margin)
    return np.log(kept / (1 - kept))


def overlapping_spans(length: int, size: int, margin: int) -> list[tuple[slice, slice]]:
    """Cut a length into spans of `size` with margins. Each comes with its part without them."""
    if length <= size + 2 * margin:
        return [(slice(0, length), slice(None))]
    spans = []
    for start in range(0, length, size):
        lead = min(start, margin)
        span = slice(start - lead, min(length, start + size + margin))
        spans.append((span, slice(lead, lead + size)))
    return spans


def digest(array: Array) -> str:
    """Return a short name for an array's content, shape and type."""
    hasher = xxhash.xxh3_128(f"{array.shape}{array.dtype}".encode())
    hasher.update(np.ascontiguousarray(array).data)
    return hasher.hexdigest()


@dataclass(frozen=True)
class Packed:
    """An immutable, compressed array. A mask or strokes shrink about a thousandfold."""

    content: bytes = field(repr=False)
    shape: tuple[int, ...]
    dtype: str

    @classmethod
    def of(cls, array: Array) -> "Packed":
        """Compress an array."""
        raw: Any = np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
        content = imagecodecs.zstd_encode(raw, level=1)
        return cls(bytes(content), array.shape, array.dtype.str)

    @classmethod
    def unless_empty(cls, array: Array) -> "Packed | None":
        """Compress an array, or return None if all its values are 0."""
        return cls.of(array) if array.any() else None

    @property
    def nbytes(self) -> int:
        """Its size in memory."""
        return len(self.content)

    @property
    def digest(self) -> str:
        """A short name for its content."""
        return xxhash.xxh3_128_hexdigest(f"{self.shape}{self.dtype}".encode() + self.content)

    @property
    def is_zero(self) -> bool:
        """Whether all its values are 0."""
        return _is_zero(self)

    @property
    def highest(self) -> int:
        """Its largest value."""
        return _highest(self)

    def unpack(self) -> Array:
        """Return the array, as a new and writable one."""
        array = np.empty(self.shape, self.dtype)
        imagecodecs.zstd_decode(self.content, out=array.reshape(-1).view(np.uint8).data)
        return array


@lru_cache(maxsize=4096)
def _is_zero(packed: Packed) -> bool:
    return not packed.unpack().any()


@lru_cache(maxsize=4096)
def _highest(packed: Packed) -> int:
    return int(packed.unpack().max(initial=0))


def painted_over(values: _A, paint: Packed | None) -> _A:
    """Apply paint to a map in place. Paint is 0 where there is none, or else its value + 1."""
    if paint is not None:
        marks = resize(paint.unpack(), shape_of(values), labels=True)
        np.copyto(values, marks - 1, where=marks > 0, casting="unsafe")
    return values
