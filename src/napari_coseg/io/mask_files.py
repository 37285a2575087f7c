"""Which images share a mask file, and how such a file is written."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from napari_coseg.arrays import Array, Bytes, digest
from napari_coseg.images.group import ImageGroup, Member, distinct, stems
from napari_coseg.io import ownership
from napari_coseg.io.signatures import Signature, as_software, encode_png, joint_digest
from napari_coseg.io.stack_files import encode_page, encode_stack, page_order, write_stack


@dataclass(frozen=True)
class Target:
    """The images whose masks share a file: a picture's PNG, or a stack's TIFF."""

    stem: str
    indices: list[int]
    is_stack: bool

    @property
    def name(self) -> str:
        """The file's name."""
        return f"{self.stem}.{'tif' if self.is_stack else 'png'}"


class EncodedMask(NamedTuple):
    """One image's part of a mask file."""

    digest: str
    """Of its pixels."""
    content: bytes
    """A whole PNG, or one compressed page of a TIFF."""


def targets(group: ImageGroup) -> list[Target]:
    """Return the mask files of a group."""
    shared: dict[object, list[int]] = {}
    for index, member in enumerate(group):
        shared.setdefault(member.volume if member.place else index, []).append(index)
    own, named = stems(group), []
    for first, *_ in shared.values():
        member, volume = group[first], group[first].volume
        if volume is not None and member.place:
            named.append((volume.stem, volume.name, volume.path))
        else:
            named.append((own[first], member.name, member.path))
    return [
        Target(stem, indices, bool(group[indices[0]].place))
        for stem, indices in zip(distinct(named), shared.values(), strict=True)
    ]


def encode_mask(pixels: Bytes, member: Member) -> EncodedMask:
    """Return an image's mask as its `Target` holds it. This is the slow part of writing one."""
    name = digest(pixels)
    content = encode_page(pixels) if member.place else encode_png(pixels, Signature(name))
    return EncodedMask(name, content)


def write_mask(path: Path, first: Member, planes: Callable[[int], EncodedMask]) -> bool:
    """Write a PNG of one image, or a TIFF of the volume that `first` belongs to.

    Returns whether the file now holds these planes. It does not if somebody has edited it.
    """
    if not first.place:
        picture = planes(0)
        return ownership.write_signed(path, Signature(picture.digest), lambda: picture.content)
    order, _ = page_order(first)
    signature = Signature(joint_digest(planes(int(number)).digest for number in order.flat))

    def write(file: BinaryIO) -> None:
        dtype, software = np.dtype(np.uint8), as_software(signature)
        write_stack(file, first, lambda number: planes(number).content, dtype, software)

    return ownership.write_signed(path, signature, lambda: write)


def write_labels(path: Path, first: Member, planes: Callable[[int], Array]) -> bool:
    """Write a TIFF of labels, of one image or of a volume, by the rule of `write_mask`."""
    order, _ = page_order(first)
    signature = Signature(joint_digest(digest(planes(int(number))) for number in order.flat))
    encode = partial(encode_stack, first, planes, as_software(signature))
    return ownership.write_signed(path, signature, encode)
