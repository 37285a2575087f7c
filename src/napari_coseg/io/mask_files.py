"""Mask files that can tell whether someone has edited them.

Each carries a digest of its own pixels. A file whose pixels no longer match it, or that has none,
is somebody's work and is never replaced.
"""

import io
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile
import xxhash
from PIL.PngImagePlugin import putchunk

from napari_coseg.arrays import Array, Bytes, digest
from napari_coseg.errors import UnreadableImageError
from napari_coseg.files import write_atomically
from napari_coseg.group import ImageGroup, Member, distinct, stems
from napari_coseg.io.decoding import opened
from napari_coseg.io.stack_files import encode_stack, page_order

_KEY = "napari-coseg"
_PNG_HEADER = 33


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


def encode_png(pixels: Bytes) -> bytes:
    """Return a PNG, by the settings that are fastest on flat areas."""
    return bytes(imagecodecs.png_encode(pixels, level=1, filter=imagecodecs.PNG.FILTER.NONE))


def write_unless_edited(path: Path, pixels: Bytes, *, saved_from: str = "") -> bool:
    """Write a PNG, and say whether the file now holds these pixels.

    What a user saves may hold corrections. So no run replaces it, but only a later save that is
    `saved_from` the same thing.
    """
    signature, mark = digest(pixels), saved_from and f" {saved_from}"
    there, signed = _signatures(path)
    if there is not None and signed not in (there, there + mark):
        return there == signature
    if signed != signature + mark:
        write_atomically(path, _png(pixels, signature + mark))
    return True


def write_stack_unless_edited(path: Path, first: Member, planes: Callable[[int], Array]) -> bool:
    """Write a TIFF of the volume that `first` belongs to, and say whether the file now holds it."""
    order, _ = page_order(first)
    signature = _joint_digest(planes(int(number)) for number in order.flat)
    there, signed = _signatures(path)
    if there is not None and signed != there:
        return there == signature
    write_atomically(path, encode_stack(first, planes, f"{_KEY} {signature}"))
    return True


def was_edited(path: Path) -> bool:
    """Say whether a file is anything but a run's own, untouched."""
    there, signed = _signatures(path)
    return there != signed


def _signatures(path: Path) -> tuple[str | None, str | None]:
    """Return the digest of a file's pixels and the one that it carries; None if it is not there."""
    if not path.exists():
        return None, None
    try:
        if path.suffix == ".tif":
            with tifffile.TiffFile(path) as file:
                there = _joint_digest(page.asarray() for page in file.pages)
                return there, file.pages.first.software.removeprefix(f"{_KEY} ")
        with opened(path) as image:
            return digest(np.asarray(image)), image.info.get(_KEY, "")
    except (UnreadableImageError, OSError, ValueError, RuntimeError, IndexError):
        return "", "unreadable"


def _png(pixels: Bytes, signature: str) -> bytes:
    """Return a PNG with the signature in a text chunk after the header."""
    plain, text = encode_png(pixels), io.BytesIO()
    putchunk(text, b"tEXt", f"{_KEY}\0{signature}".encode())
    return plain[:_PNG_HEADER] + text.getvalue() + plain[_PNG_HEADER:]


def _joint_digest(planes: Iterable[Array]) -> str:
    return xxhash.xxh3_128_hexdigest("".join(map(digest, planes)).encode())
