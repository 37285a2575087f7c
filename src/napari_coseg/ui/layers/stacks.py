"""Images of different sizes, shown to napari as one array that is made frame by frame.

Each frame lies in the top left corner; the rest is padding, which exists only for display.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any, Self

import numpy as np
from cachetools import LRUCache
from numpy.typing import DTypeLike

from napari_coseg.arrays import Array, Packed, digest, painted_over, resize, shape_of
from napari_coseg.errors import UnreadableImageError
from napari_coseg.images.group import ImageGroup, Member


class Stack(ABC):
    """A lazy array of shape (*lead, Y, X, *channels), where `lead` counts the group's images."""

    def __init__(
        self,
        group: ImageGroup,
        lead: tuple[int, ...],
        dtype: DTypeLike,
        channels: tuple[int, ...] = (),
    ) -> None:
        self.group, self.lead, self.dtype = group, lead, np.dtype(dtype)
        height, width = np.max([member.shape for member in group], axis=0).tolist()
        self.frame_shape = (height, width, *channels)
        self.shape = (*lead, *self.frame_shape)
        self.ndim, self.size = len(self.shape), math.prod(self.shape)
        self._numbers = np.arange(len(group)).reshape(lead)

    @abstractmethod
    def frame(self, index: int) -> Array:
        """Return one image's frame, with its padding."""

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self[...], dtype)

    def __getitem__(self, key: Any) -> Any:
        shape, parts = self._split(key)
        if shape is None:
            ((index, within, _),) = parts
            return self.frame(index)[within]
        found = np.empty(shape, self.dtype)
        for index, within, place in parts:
            found[place] = self.frame(index)[within]
        return found

    def _split(self, key: Any) -> tuple[tuple[int, ...] | None, list[tuple[int, Any, Any]]]:
        """Return the shape that a key selects, or None if it names a single frame, and its parts.

        A part is a frame's index, the key within that frame, and the place in the selection.
        """
        if getattr(key, "dtype", None) == np.bool_:
            key = np.nonzero(key)
        key = key if isinstance(key, tuple) else (key,)
        for at, item in enumerate(key):
            if item is Ellipsis:
                key = (*key[:at], *[slice(None)] * (self.ndim - len(key) + 1), *key[at + 1 :])
                break
        outer, within = key[: len(self.lead)], key[len(self.lead) :]
        numbers = self._numbers[outer]
        if numbers.ndim == 0:
            return None, [(int(numbers), within, ...)]
        if any(map(np.ndim, outer)) and any(map(np.ndim, within)):  # Single pixels.
            numbers, *axes = np.broadcast_arrays(numbers, *within)
            places = [(int(index), numbers == index) for index in np.unique(numbers)]
            shape = (*numbers.shape, *self.frame_shape[len(axes) :])
            return shape, [(i, tuple(axis[at] for axis in axes), at) for i, at in places]
        inner = np.broadcast_to(0, self.frame_shape)[within].shape
        return (*numbers.shape, *inner), [(int(i), within, at) for at, i in np.ndenumerate(numbers)]

    def _padded(self, image: Array) -> Array:
        if image.shape == self.frame_shape:
            return image
        frame = np.zeros(self.frame_shape, image.dtype)
        frame[: image.shape[0], : image.shape[1]] = image
        return frame


class ImageStack(Stack):
    """A group's images, decoded when they are shown."""

    @cached_property
    def _recent(self) -> LRUCache[int, Array]:
        return LRUCache(2)

    @abstractmethod
    def _read(self, member: Member) -> Array: ...

    def frame(self, index: int) -> Array:
        frame = self._recent.get(index)
        if frame is None:
            try:
                frame = self._padded(self._read(self.group[index]))
            except UnreadableImageError:  # It shows as black; a run says why.
                frame = np.zeros(self.frame_shape, self.dtype)
            self._recent[index] = frame
        return frame

    def __deepcopy__(self, _: object) -> Self:
        return self


class PhotoStack(ImageStack):
    """Any images, as 8-bit colour."""

    def __init__(self, group: ImageGroup, lead: tuple[int, ...]) -> None:
        super().__init__(group, lead, np.uint8, (3,))

    def _read(self, member: Member) -> Array:
        return member.read(member.shape)


class ValueStack(ImageStack):
    """Images of one type, with the values that their files store."""

    def __init__(self, group: ImageGroup, lead: tuple[int, ...]) -> None:
        first = self._read(group[0])
        super().__init__(group, lead, first.dtype, first.shape[2:])

    def _read(self, member: Member) -> Array:
        raw = member.raw()
        return raw[..., 0] if raw.shape[2] == 1 else raw

    def _padded(self, image: Array) -> Array:
        if image.ndim > len(self.frame_shape):  # A colour image among grey ones.
            image = image[..., :3].mean(2)
        return super()._padded(image.astype(self.dtype, copy=False))


class MapStack(Stack):
    """A stage's results, and what the user has painted over them.

    The two are kept apart, compressed, so that a new result never replaces paint. A few frames
    are open for painting; what differs in them becomes paint when they are closed or asked for.
    """

    def __init__(
        self, group: ImageGroup, lead: tuple[int, ...], dtype: DTypeLike, *, labels: bool = True
    ) -> None:
        super().__init__(group, lead, dtype)
        self.labels = labels
        self.is_masks = False
        """Whether its labels are those of a mask: 1 for the object, 3 and up for classes."""
        self.on_write: Callable[[], object] = lambda: None
        self.results: dict[int, Packed] = {}
        self.names: dict[int, str] = {}
        """The names of the classes that the labels stand for."""
        self._paint: dict[int, Packed] = {}
        self._open: dict[int, tuple[Array, str]] = {}
        self._most_open = int(np.clip(50e6 // math.prod(self.frame_shape), 2, 64))

    def put(self, index: int, result: Packed | None) -> None:
        """Set or remove an image's result, which may have a lower resolution."""
        self._close(index)
        self.results.pop(index, None)
        if result is not None:
            self.results[index] = result

    def paint(self) -> dict[int, Packed]:
        """Return the paint by image, at full size: 0 where there is none, or else its value + 1."""
        for index in self._open:
            self._collect(index)
        return dict(self._paint)

    def set_paint(self, index: int, paint: Packed | None) -> None:
        """Replace or remove an image's paint."""
        self._close(index)
        self._paint.pop(index, None)
        if paint is not None:
            self._paint[index] = paint

    def frame(self, index: int) -> Array:
        if index in self._open:
            self._open[index] = self._open.pop(index)
        else:
            if len(self._open) >= self._most_open:
                self._close(next(iter(self._open)))
            frame = self._padded(painted_over(self._result(index), self._paint.get(index)))
            self._open[index] = frame, digest(frame)
        return self._open[index][0]

    def unpadded(self, index: int) -> Array:
        """Return one image's map as it is shown, at the image's own size."""
        height, width = self.group[index].shape
        return self.frame(index)[:height, :width].copy()

    def __setitem__(self, key: Any, values: Any) -> None:
        shape, parts = self._split(key)
        for index, within, place in parts:
            part = values if shape is None else np.broadcast_to(values, shape)[place]
            self.frame(index)[within] = part
        self.on_write()

    def __deepcopy__(self, _: object) -> "MapStack":
        copy = MapStack(self.group, self.lead, self.dtype, labels=self.labels)
        copy.results, copy.names, copy._paint = dict(self.results), dict(self.names), self.paint()
        return copy

    def _result(self, index: int) -> Array:
        shape = self.group[index].shape
        if index not in self.results:
            return np.zeros(shape, self.dtype)
        result = self.results[index].unpack().astype(self.dtype, copy=False)
        return resize(result, shape, labels=self.labels)

    def _collect(self, index: int) -> None:
        frame, known = self._open[index]
        now = digest(frame)
        if now == known:
            return
        self._open[index] = frame, now
        result, before = self._result(index), self._paint.get(index)
        height, width = shape_of(result)
        shown = frame[:height, :width]
        changed = shown != painted_over(result.copy(), before)
        values = shown[changed]
        paint = before.unpack() if before else np.zeros(result.shape, np.uint8)
        wide_enough = np.min_scalar_type(int(values.max(initial=0)) + 1)
        paint = paint.astype(np.promote_types(paint.dtype, wide_enough), copy=False)
        # Going back to the result leaves no paint.
        paint[changed] = np.where(values == result[changed], 0, values.astype(paint.dtype) + 1)
        self._paint.pop(index, None)
        if paint.any():
            self._paint[index] = Packed.of(paint)

    def _close(self, index: int) -> None:
        if index in self._open:
            self._collect(index)
            del self._open[index]
