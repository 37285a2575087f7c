"""Turn the shapes that other programs store into annotations."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile

import numpy as np
from pycocotools import mask as run_lengths

from napari_coseg.arrays import Bools, Packed, Shape
from napari_coseg.document.annotations import Annotations, Box
from napari_coseg.document.labels import LAST_CLASS, OBJECT, default_name, mask_with_classes
from napari_coseg.errors import CosegError, cause
from napari_coseg.images.group import ImageGroup

_OVERHANG = 0.1
"""An outline may lie outside its image by this share of the image, as hurried ones do."""


class Filled(NamedTuple):
    """One object."""

    top: int
    left: int
    pixels: Bools
    number: int = OBJECT
    """Of its class."""
    label: int = 0
    """Its own number, if the file gives one."""


class Imported:
    """The annotations read so far, and the names of their classes."""

    def __init__(self, group: ImageGroup, class_names: Mapping[int, str] | None = None) -> None:
        self.group = group
        self.annotations: dict[int, Annotations] = {}
        self.class_names = dict(class_names or {})
        if self.class_names == {OBJECT: default_name(OBJECT)}:  # Nobody has named that one.
            self.class_names = {}

    def class_number(self, name: str | None) -> int:
        """Return the number of the class of this name, which is added if it is new."""
        name = " ".join((name or "").split()) or self.class_names.get(OBJECT, default_name(OBJECT))
        for number, known in self.class_names.items():
            if known == name:
                return number
        number = max(self.class_names, default=OBJECT - 1) + 1
        if number > LAST_CLASS:
            raise CosegError(
                f"The annotations have more than the limit of {LAST_CLASS - 1} classes."
            )
        self.class_names[number] = name
        return number

    def declare(self, names: Sequence[str]) -> None:
        """Number a file's classes in its own order. Of a long list, only those in use are kept."""
        if len({*names, *self.class_names.values()}) < LAST_CLASS:
            for name in names:
                self.class_number(name)

    def draw(self, index: int, objects: Sequence[Filled], boxes: Sequence[Box] = ()) -> None:
        """Give an image its objects. Where they overlap, the smaller one lies on top."""
        shape = self.group[index].shape
        labels, classes = np.zeros(shape, np.uint32), np.zeros(shape, np.uint8)
        numbers = [one.label for one in objects]
        if min(numbers, default=1) < 1 or len(set(numbers)) < len(numbers):
            numbers = list(range(1, len(objects) + 1))
        for position in np.argsort([-one.pixels.sum() for one in objects], kind="stable").tolist():
            top, left, pixels, number, _ = objects[position]
            window = np.s_[top : top + pixels.shape[0], left : left + pixels.shape[1]]
            labels[window][pixels], classes[window][pixels] = numbers[position], number
        mask = Packed.of(mask_with_classes(labels > 0, classes))
        self.annotations[index] = Annotations(
            accepted=None if boxes else mask,  # The masks in boxes are ours, and may need mending.
            imported=mask,
            objects=Packed.of(labels) if objects else None,
            boxes=tuple(boxes),
        )


def check_inside(points: Any, shape: Shape) -> None:
    """Raise an error unless (N, 2) points in (x, y) lie on an image of this shape."""
    shares = np.array(points, float) / shape[::-1]
    if not np.isfinite(shares).all():
        raise ValueError("an outline has a coordinate that is not a number")
    if not ((shares >= -_OVERHANG) & (shares <= 1 + _OVERHANG)).all():
        raise ValueError(
            f"an outline lies outside its image of {shape[1]} x {shape[0]} pixels, "
            "so it was made for another size"
        )


def fill(rings: Sequence[Any], shape: Shape, *, with_holes: bool = True) -> Filled:
    """Fill closed outlines of (x, y) points, where (0, 0) is the corner of the first pixel."""
    arrays = [np.array(ring, float).reshape(-1, 2) for ring in rings]
    points = np.vstack([np.zeros((0, 2)), *arrays])
    check_inside(points, shape)
    left, top = points.min(0, initial=max(shape)).clip(0, shape[::-1]).astype(int).tolist()
    right, bottom = np.ceil(points.max(0, initial=0)).clip(0, shape[::-1]).astype(int).tolist()
    pixels = np.zeros((max(0, bottom - top), max(0, right - left)), bool)
    for ring in arrays:
        if len(ring) >= 3 and pixels.size:
            flat = (ring - (left, top)).ravel().tolist()
            inside = run_lengths.decode(run_lengths.frPyObjects([flat], *pixels.shape))[..., 0] > 0
            pixels = pixels ^ inside if with_holes else pixels | inside
    return Filled(top, left, pixels)


def as_label(value: object) -> int:
    """Return an object's number from a file, or 0 if it is no usable one."""
    return int(str(value)) if str(value).isdecimal() and int(str(value)) < 2**31 else 0


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Name the file in whatever goes wrong with it."""
    try:
        yield
    except OSError as error:
        raise CosegError(f"Cannot read {path}: {cause(error)}.") from error
    except KeyError as error:
        raise CosegError(f"{path} is damaged or is not {kind}: it lacks {error}.") from error
    except (ValueError, TypeError, IndexError, AttributeError, RecursionError, BadZipFile) as error:
        raise CosegError(f"Cannot read {path} as {kind}: {cause(error).rstrip('.')}.") from error
