"""An array whose axes have names: a time-lapse, a z-stack, channels, or all of them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from napari_coseg.arrays import Array, Shape
from napari_coseg.errors import CosegError, UnreadableImageError, cause, counted

AXES = "ITZCYXS"
"""Images, time, depth, channels, rows, columns, and the samples of a colour. N stands for I too."""
MOST_PIXELS = 178_956_970
"""In one plane. It is the limit that Pillow sets."""
_HANDY_PIXELS = 40_000_000
MOST_PLANES = 1_000_000


class LazyArray:
    """An array of which a function reads a part."""

    def __init__(self, shape: tuple[int, ...], dtype: Any, read: Callable[[Any], Any]) -> None:
        self.shape, self.dtype, self.ndim, self._read = shape, np.dtype(dtype), len(shape), read

    def __getitem__(self, key: Any) -> Any:
        return self._read(key)


@dataclass(frozen=True, eq=False)
class Volume:
    """Each combination of the axes other than C, Y, X and S is a plane, one image of a group."""

    data: Any
    """Anything with a shape and a dtype that integers and slices can index."""
    axes: str
    name: str = "images"
    path: Path | None = None
    channels: tuple[int, ...] | None = None
    """Which of the C or S axis to use, counted from 0; None is all."""
    steps: dict[str, float] = field(default_factory=dict)
    """The distance between neighbours along each axis that is calibrated."""
    unit: str = ""
    """Of the steps along Z, Y and X. Those along T are seconds."""
    series: int | None = None
    """Its number, in a file of several."""
    channel_names: tuple[str, ...] = ()
    times: tuple[float, ...] = ()
    """Of each frame, in seconds, if the file gives them one by one."""
    position: str = ""
    """Its well and field, on a plate."""
    files: tuple[Path, ...] = ()
    """All its files, if it has others besides its `path`."""
    is_joined: bool = False
    """Whether only their names make those files one volume."""
    levels: tuple[Any, ...] = ()
    """The arrays of its pyramid, the finest first."""
    level: int = 0
    """The one of those that is its `data`."""

    def __post_init__(self) -> None:
        axes, shape = self.axes, tuple(self.data.shape)
        if len(axes) != len(shape):
            raise CosegError(f"{self.name} has shape {shape}, but {axes} names {len(axes)} axes.")
        named = axes.replace("I", "")
        if not {"Y", "X"} <= set(axes) <= set(AXES) or len(set(named)) < len(named):
            raise CosegError(
                f"The axes {axes} must hold Y and X, and may hold each of T, Z, C (channels) and "
                "S (the samples of a colour) once, and I for any other."
            )
        if 0 in shape:
            raise CosegError(f"There are no images in {self.name}: its shape is {shape}.")
        if np.prod(self.lead, dtype=float) > MOST_PLANES:
            raise CosegError(f"{self.name} has more than the limit of {MOST_PLANES} planes.")
        count = self.size_of("C") * self.size_of("S")
        if self.channels is not None and not set() < set(self.channels) <= set(range(count)):
            raise CosegError(
                f"{self.name} has {counted(count, 'channel')}, counted from 0, "
                f"so {list(self.channels)} cannot be chosen."
            )

    def as_told(self, axes: str | None, channels: tuple[int, ...] | None) -> Self:
        """Return the volume with the axes and channels that a user names, where one does."""
        axes = self.axes if axes is None else parse_axes(axes)
        return replace(self, axes=axes, channels=self.channels if channels is None else channels)

    def at_level(self, level: int | None) -> Self:
        """Return a level of its pyramid. By default that is the finest, unless it is too large."""
        rows, columns = self.axes.index("Y"), self.axes.index("X")
        pixels = [one.shape[rows] * one.shape[columns] for one in self.levels or [self.data]]
        if level is None:
            handy = (number for number, count in enumerate(pixels) if count <= _HANDY_PIXELS)
            level = 0 if pixels[0] <= MOST_PIXELS else next(handy, len(pixels) - 1)
        if not 0 <= level < len(pixels):
            raise CosegError(f"{self.name} has {counted(len(pixels), 'level')}, counted from 0.")
        if level == self.level:
            return self
        data = self.levels[level]
        factors = np.divide(self.data.shape, data.shape).tolist()
        steps = {
            a: s * factors[self.axes.find(a)] if a in self.axes else s
            for a, s in self.steps.items()
        }
        return replace(self, data=data, steps=steps, level=level)

    def size_of(self, axis: str) -> int:
        """Return an axis's length; one that is absent has length 1."""
        return int(self.data.shape[self.axes.index(axis)]) if axis in self.axes else 1

    @cached_property
    def lead_axes(self) -> str:
        """The axes that count planes."""
        return "".join(axis for axis in self.axes if axis in "ITZ")

    @cached_property
    def lead(self) -> tuple[int, ...]:
        """Their lengths."""
        return tuple(
            int(n) for axis, n in zip(self.axes, self.data.shape, strict=True) if axis in "ITZ"
        )

    @property
    def shape(self) -> Shape:
        """A plane's height and width."""
        return self.size_of("Y"), self.size_of("X")

    @property
    def is_colour(self) -> bool:
        """Whether a plane is RGB or RGBA, rather than channels."""
        return self.channels is None and self.size_of("C") == 1 and self.size_of("S") in (3, 4)

    @property
    def stem(self) -> str:
        """What its results are called."""
        stem = self.path.stem if self.path and not self.is_joined else self.name
        if self.position:
            return f"{stem}_{self.position}"
        return stem if self.series is None else f"{stem}_s{self.series}"

    @property
    def summary(self) -> str:
        """A sentence on how it was read."""
        shape = f"{self.axes} {tuple(self.data.shape)}"
        if self.is_joined:
            return f"Joined {len(self.files)} files by their names into {self.name}, as {shape}."
        return f"Read {self.name} as {shape}{f', at level {self.level}' if self.level else ''}."

    def plane(self, place: tuple[int, ...]) -> Array:
        """Return the (Y, X, C) values at a place along the leading axes."""
        if self.shape[0] * self.shape[1] > MOST_PIXELS:
            advice = "; choose a coarser level (--level)" if len(self.levels) > 1 else ""
            raise UnreadableImageError(
                f"it is larger than the limit of {MOST_PIXELS // 10**6} megapixels{advice}"
            )
        along = iter(place)
        key = tuple(next(along) if axis in "ITZ" else slice(None) for axis in self.axes)
        try:
            values = np.asarray(self.data[key])
        except CosegError:
            raise
        except Exception as error:  # Decoders raise many kinds.
            raise UnreadableImageError(cause(error)) from error
        rest = [axis for axis in self.axes if axis not in "ITZ"]
        values = np.moveaxis(values, [rest.index("Y"), rest.index("X")], [0, 1])
        values = values.reshape(*self.shape, -1)
        return values if self.channels is None else values[..., self.channels]


def parse_axes(axes: str) -> str:
    """Return axes as a user may type them, in our letters."""
    return axes.strip().upper().replace("N", "I")


def parse_channels(channels: object) -> tuple[int, ...] | None:
    """Return channel numbers given as one, as several, or as text such as "0,2"."""
    if channels is None or (isinstance(channels, str) and not channels.strip()):
        return None
    items = channels.replace(",", " ").split() if isinstance(channels, str) else np.ravel(channels)  # type: ignore[call-overload]
    if not all(str(item).isdecimal() for item in items):
        raise CosegError(f"Channels are numbers counted from 0, such as 0,2; not {channels!r}.")
    return tuple(int(item) for item in items)
