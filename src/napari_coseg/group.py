"""A group of images, read one at a time."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from napari_coseg.arrays import Array, Bytes, Shape, resize, shape_of
from napari_coseg.errors import CosegError, UnreadableImageError


@dataclass(frozen=True)
class Member:
    """One image of a group."""

    name: str
    shape: Shape
    """Upright height and width; (0, 0) for a file that cannot be opened."""
    read: Callable[[Shape], Bytes]
    """Returns the image as 8-bit RGB of the given shape, or raises UnreadableImageError."""
    path: Path | None = None


ImageGroup = Sequence[Member]


def stems(group: ImageGroup) -> list[str]:
    """Return the name of each image's results: its stem, or more where stems would collide."""
    chosen = [member.path.stem if member.path else member.name for member in group]
    longer: list[Callable[[int, Member], str]] = [
        lambda _, member: member.name,
        lambda _, member: f"{member.path.parent.name if member.path else ''}-{member.name}",
        lambda index, member: f"{index}-{member.name}",
    ]
    for lengthen in longer:
        counts = Counter(stem.casefold() for stem in chosen)
        for index, member in enumerate(group):
            if counts[chosen[index].casefold()] > 1:
                chosen[index] = lengthen(index, member)
    return chosen


def from_arrays(images: Any, names: Sequence[str] | None = None) -> ImageGroup:
    """Make a group of a list of images or of a stack, (N, Y, X) or (N, Y, X, 3), maybe lazy."""
    if hasattr(images, "shape"):
        size = tuple(images.shape)
        if len(size) == 2 or (len(size) == 3 and size[2] in (3, 4)):
            raise CosegError(
                f"An array of shape {size} looks like one image, but a stack is (N, Y, X) or "
                "(N, Y, X, 3). Put a single image in a list."
            )
        shapes = [size[1:]] * size[0] if size else []
    else:
        shapes = [tuple(getattr(image, "shape", ())) for image in images]
    if not shapes:
        raise CosegError("There are no images in the group.")
    for index, shape in enumerate(shapes):
        if len(shape) < 2 or shape[2:] not in ((), (1,), (3,), (4,)) or 0 in shape:
            raise CosegError(f"Image {index} has shape {shape}; an image is (Y, X) or (Y, X, 3).")

    def read(index: int, shape: Shape) -> Bytes:
        return resize(as_rgb(np.asarray(images[index])), shape)

    names = names or [str(index).zfill(len(str(len(shapes)))) for index in range(len(shapes))]
    return [Member(names[i], shape[:2], partial(read, i)) for i, shape in enumerate(shapes)]


def as_rgb(image: Array) -> Bytes:
    """Return a grey, RGB or RGBA image of any numeric type as 8-bit RGB, over white."""
    if image.dtype.kind not in "buif":
        raise UnreadableImageError(f"its values are {image.dtype}, not numbers")
    image = image.reshape(*shape_of(image), -1)
    colour = _as_bytes(image[..., :3])
    if image.shape[2] == 4 and (alpha := _as_bytes(image[..., 3:])).min() < 255:
        colour = (255 - (255 - colour).astype(np.uint16) * alpha // 255).astype(np.uint8)
    return np.require(np.repeat(colour, 3, 2) if image.shape[2] == 1 else colour, None, ["C", "W"])


def _as_bytes(image: Array) -> Bytes:
    """Keep values that lie in 0..255, scale those in 0..1, and stretch any others."""
    if image.dtype == np.uint8:
        return image
    values = image.astype(np.float32 if image.dtype.itemsize < 4 else float)
    finite = np.isfinite(values)
    low = float(values.min(where=finite, initial=np.inf)) if finite.any() else 0.0
    high = float(values.max(where=finite, initial=low))
    if low >= 0 and high <= 255:
        low, high = 0, 1 if high <= 1 else 255
    elif low == high:
        return np.zeros(image.shape, np.uint8)
    values = (np.where(finite, values, low) - low) / (high - low) * 255
    return values.round().astype(np.uint8)
