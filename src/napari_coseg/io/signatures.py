"""Mask files carry a digest of their own pixels, by which an edit to them shows.

The signature travels with the file, so a folder of masks needs nothing beside them.
"""

import io
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import imagecodecs
import numpy as np
import xxhash
from PIL.PngImagePlugin import putchunk

from napari_coseg.arrays import Bytes, digest
from napari_coseg.errors import UnreadableImageError
from napari_coseg.io.decoding import opened

if TYPE_CHECKING:
    from tifffile import TiffFile

_KEY = "napari-coseg"
_PNG_HEADER = 33


class Signature(NamedTuple):
    """What a file says of itself."""

    pixels: str
    """The digest of the pixels that we wrote."""
    origin: str = ""
    """For an export, what it was made from. A run's masks have none."""

    def __str__(self) -> str:
        return f"{self.pixels} {self.origin}".strip()


def encode_png(pixels: Bytes, signature: Signature | None = None) -> bytes:
    """Return a PNG, by the settings that are fastest on flat areas unless it is a picture."""
    if pixels.ndim == 2:
        plain = imagecodecs.png_encode(pixels, level=1, filter=imagecodecs.PNG.FILTER.NONE)
    else:
        plain = imagecodecs.png_encode(pixels, level=3)
    text = io.BytesIO()
    if signature:
        putchunk(text, b"tEXt", f"{_KEY}\0{signature}".encode())
    return bytes(plain[:_PNG_HEADER] + text.getvalue() + plain[_PNG_HEADER:])


def as_software(signature: Signature) -> str:
    """Return the text for a TIFF's Software tag."""
    return f"{_KEY} {signature}"


def joint_digest(pages: Iterable[str]) -> str:
    """Return the digest of a stack, given those of its pages."""
    return xxhash.xxh3_128_hexdigest("".join(pages).encode())


def read_signature(path: Path) -> Signature | None:
    """Return the signature that a file carries, without decoding it."""
    text = ""
    try:
        if path.suffix == ".png":
            with opened(path) as image:
                text = image.info.get(_KEY, "")
        elif path.suffix == ".tif":
            with _opened_tiff(path) as file:
                text = file.pages.first.software.partition(f"{_KEY} ")[2]
    except (UnreadableImageError, OSError, ValueError, IndexError):
        return None
    return Signature(*text.split(" ", 1)) if text else None


def pixel_digest(path: Path) -> str | None:
    """Return the digest of the pixels that a file holds now, or None if it cannot be read."""
    try:
        if path.suffix == ".tif":
            with _opened_tiff(path) as file:
                return joint_digest(digest(page.asarray()) for page in file.pages)
        with opened(path) as image:
            return digest(np.asarray(image))
    except (UnreadableImageError, OSError, ValueError, RuntimeError, IndexError):
        return None


def _opened_tiff(path: Path) -> "TiffFile":
    from tifffile import TiffFile

    return TiffFile(path)
