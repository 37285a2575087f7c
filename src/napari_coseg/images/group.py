"""A group of images, read one at a time."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from napari_coseg.arrays import Array, Bytes, Floats, Shape, digest, resize, shrunk
from napari_coseg.errors import CosegError, UnreadableImageError, cause
from napari_coseg.files import file_digest
from napari_coseg.images.intensity import as_floats, as_rgb, compose
from napari_coseg.images.volume import Volume, parse_axes

WORKING_PIXELS = 190_000
"""Larger photos are shrunk to this for every stage; only the final outline sees them whole."""
SMALL_GROUP = 100
"""A group or a stack of more images than this is not read whole before its first mask."""
_joint_digests: WeakKeyDictionary[Volume, str] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Member:
    """One image of a group. A copy made by `dataclasses.replace` is read afresh."""

    name: str
    shape: Shape
    """Upright height and width; (0, 0) for a file that cannot be opened."""
    read: Callable[[Shape], Bytes]
    """Returns the image as 8-bit RGB of the given shape, or raises UnreadableImageError."""
    raw: Callable[[], Array]
    """Returns its (Y, X, C) values as they are stored."""
    path: Path | None = None
    volume: Volume | None = None
    place: tuple[int, ...] = ()
    """Where it lies along its volume's leading axes."""
    from_folder: bool = False
    """Whether it came with a whole folder, whose new images then belong to the group too."""
    _digests: dict[str, str] = field(default_factory=dict, init=False, repr=False)

    @property
    def own_file(self) -> Path | None:
        """Its file, unless it is only a frame or a plane of that."""
        return self.path if self.path is not None and self.name == self.path.name else None

    @property
    def is_in_long_stack(self) -> bool:
        """Whether it is one of so many planes that it is known by its values, not by its file."""
        return self.volume is not None and math.prod(self.volume.lead) > SMALL_GROUP

    def photo(self) -> Bytes:
        """Return the image as 8-bit RGB, of at most WORKING_PIXELS."""
        shape = shrunk(self.shape, WORKING_PIXELS)
        if self.volume is None or not self.is_in_long_stack:
            return self.read(shape)
        raw = self.raw()
        self._remembered("values", lambda: raw)  # Then `content` need not read the plane again.
        return _as_picture(self.volume, raw, shape)

    def all_channels(self) -> Array:
        """Return its (Y, X, C) values in every channel of its file, chosen or not."""
        if self.volume is None or self.volume.channels is None:
            return self.raw()
        return replace(self.volume, channels=None).plane(self.place)

    def source_digest(self) -> str:
        """Return a short name for its file's content or, without a file, for its values."""
        if self.path is None or self.path.is_dir():
            return self._remembered("values", self.raw)
        try:
            if self.volume and len(self.volume.files) > 1:
                return _joint_digest(self.volume)
            return file_digest(self.path)
        except OSError as error:
            raise UnreadableImageError(cause(error)) from error

    def appearance(self) -> str:
        """Return a short name for its `photo`, which outlasts a change to its file's metadata."""
        return self._remembered("photo", self.photo)

    def content(self) -> str:
        """Return a name that changes whenever any of its values do."""
        volume = self.volume
        if self.is_in_long_stack:
            source = self._remembered("values", self.raw)
        else:
            source = self.source_digest()
        if volume is None or self.path is None:
            return f"{source} {volume is None or volume.is_colour}"
        return (
            f"{source} {volume.series} {volume.axes} {volume.channels} {volume.level} {self.place}"
        )

    def failure(self, error: UnreadableImageError) -> str:
        """Say that this image could not be read, and why."""
        label = self.path.with_name(self.name) if self.path else self.name
        return f"Cannot read {label}: {str(error).rstrip('.')}."

    def _remembered(self, name: str, pixels: Callable[[], Array]) -> str:
        if name not in self._digests:
            self._digests[name] = digest(pixels())
        return self._digests[name]

    def floats(self, shape: Shape) -> tuple[Floats, str]:
        """Return the image as (Y, X, 3) floats with all its depth, and the kind of its values."""
        raw = self.raw()
        kind = f"{raw.shape[2]} x {raw.dtype}"
        if self.volume is None or self.volume.is_colour:
            raw = as_rgb(raw) if raw.dtype == np.uint8 else raw[..., :3]
            if raw.shape[2] == 3:
                return resize(as_floats(raw), shape), kind
        return resize(compose(raw), shape), kind


ImageGroup = Sequence[Member]
Frames = dict[int, dict[int, int]]
"""The index of each image of a sequence, by its frame and then by its z."""


def sequences(group: ImageGroup, indices: Iterable[int]) -> list[Frames]:
    """Sort images into those that share their objects: the planes of a stack along T and Z."""
    found: dict[object, Frames] = {}
    for index in sorted(indices):
        member = group[index]
        axes = member.volume.lead_axes if member.volume else ""
        along = list(zip(axes, member.place, strict=True))
        at = dict(along)
        key = (member.volume, *(n for axis, n in along if axis == "I")) if along else index
        frame = at.get("T", at.get("I", 0) if along else index)
        found.setdefault(key, {}).setdefault(frame, {})[at.get("Z", 0)] = index
    return [dict(sorted(frames.items())) for frames in found.values()]


def beside_in_z(group: ImageGroup, index: int, reach: int = 2) -> list[int]:
    """Return the planes of an image's own stack that lie just above and below it."""
    member, volume = group[index], group[index].volume
    if volume is None or "Z" not in volume.lead_axes:
        return []
    axis = volume.lead_axes.index("Z")
    stride = math.prod(volume.lead[axis + 1 :])
    steps = [
        n for n in range(-reach, reach + 1) if n and 0 <= member.place[axis] + n < volume.lead[axis]
    ]
    found = (index + stride * step for step in steps)
    return [i for i in found if 0 <= i < len(group) and group[i].volume is volume]


def _joint_digest(volume: Volume) -> str:
    """Worked out once for all its planes, each of which would otherwise look at every file."""
    if volume not in _joint_digests:
        _joint_digests[volume] = digest(np.array([file_digest(path) for path in volume.files]))
    return _joint_digests[volume]


def stems(group: ImageGroup) -> list[str]:
    """Return the name of each image's results: its stem, or more where stems would collide."""
    return distinct([(_stem(member), member.name, member.path) for member in group])


def distinct(named: Sequence[tuple[str, str, Path | None]]) -> list[str]:
    """Return for each (stem, name, path) the shortest name that no other has."""
    chosen = [stem for stem, _, _ in named]
    for attempt in range(3):
        counts = Counter(stem.casefold() for stem in chosen)
        for index, (_, name, path) in enumerate(named):
            if counts[chosen[index].casefold()] > 1:
                prefix = ["", f"{path.parent.name if path else ''}-", f"{index}-"][attempt]
                chosen[index] = prefix + name
    return chosen


def _stem(member: Member) -> str:
    is_file = member.own_file is not None
    return Path(member.name).stem if is_file else member.name


def from_volume(volume: Volume) -> ImageGroup:
    """Make a group of a volume's planes, named as in cells_t03_z1."""

    def read(place: tuple[int, ...], shape: Shape) -> Bytes:
        return _as_picture(volume, volume.plane(place), shape)

    shape, places = volume.shape, product(*map(range, volume.lead))
    return [
        Member(name, shape, partial(read, at), partial(volume.plane, at), volume.path, volume, at)
        for name, at in zip(_plane_names(volume), places, strict=True)
    ]


def _plane_names(volume: Volume) -> list[str]:
    if not volume.lead and (volume.path is None or volume.series is None):
        return [volume.name]
    parts = [[volume.stem]] if volume.path else []
    for axis, length in zip(volume.lead_axes.lower(), volume.lead, strict=True):
        letter, digits = axis.removeprefix("i"), len(str(length - 1))
        parts.append([letter + str(at).zfill(digits) for at in range(length)])
    return ["_".join(name) for name in product(*parts)]


def _as_picture(volume: Volume, raw: Array, shape: Shape) -> Bytes:
    """Return the values of one of a volume's planes as 8-bit RGB of a shape."""
    return resize(as_rgb(raw if volume.is_colour or raw.shape[2] == 1 else compose(raw)), shape)


def from_arrays(
    images: Any,
    names: Sequence[str] | None = None,
    *,
    axes: str | None = None,
    channels: tuple[int, ...] | None = None,
) -> ImageGroup:
    """Make a group of a stack or of a list of images, any of which may be lazy.

    Without `axes`, a stack is (N, Y, X) or (N, Y, X, 3), and an image (Y, X) or (Y, X, 3).
    """
    if hasattr(images, "shape"):
        told = axes or _plain_axes(tuple(images.shape), stacked=True)
        return from_volume(Volume(images, parse_axes(told), channels=channels))
    if not len(images):
        raise CosegError("There are no images in the group.")
    group = []
    for index, image in enumerate(images):
        shape, name = tuple(getattr(image, "shape", ())), f"{index:0{len(str(len(images) - 1))}}"
        name = names[index] if names else name
        told = axes or _plain_axes(shape, stacked=False, what=f"Image {index}")
        members = from_volume(Volume(image, parse_axes(told), name, channels=channels))
        group += [replace(m, name=f"{name}_{m.name}") if m.place else m for m in members]
    return group


def _plain_axes(shape: tuple[int, ...], *, stacked: bool, what: str = "The stack") -> str:
    """Name the axes that need no telling. Three or four columns are far more likely a colour."""
    lead, image = ("I", shape[1:]) if stacked else ("", shape)
    if len(image) == 2 and not (stacked and image[1] in (3, 4)):
        return f"{lead}YX"
    if len(image) == 3 and image[2] in (1, 3, 4):
        return f"{lead}YXS"
    raise CosegError(
        f"{what} has shape {shape}, but a stack is (N, Y, X) or (N, Y, X, 3), and an image in a "
        "list is (Y, X) or (Y, X, 3). Put a single image in a list, or name the axes, as in TCYX."
    )


def in_channels(group: ImageGroup, channels: tuple[int, ...] | None) -> ImageGroup:
    """Return the same planes in other channels of their volumes, which all of them must have."""
    planes: dict[Volume, dict[tuple[int, ...], Member]] = {}
    chosen = []
    for member in group:
        assert member.volume is not None
        if member.volume not in planes:
            volume = replace(member.volume, channels=channels)
            planes[member.volume] = {plane.place: plane for plane in from_volume(volume)}
        chosen.append(replace(planes[member.volume][member.place], from_folder=member.from_folder))
    return chosen
