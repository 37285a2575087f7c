"""Mask files that can tell whether someone has edited them.

Each PNG carries a digest of its own pixels. A file whose pixels no longer match it, or that has
none, is somebody's work and is never replaced.
"""

import io
from pathlib import Path

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from napari_coseg.arrays import Bytes, digest
from napari_coseg.errors import UnreadableImageError
from napari_coseg.files import write_atomically
from napari_coseg.io.decoding import opened

_KEY = "napari-coseg"
_SAVED = " saved"


def write_unless_edited(path: Path, pixels: Bytes, *, saving: bool = False) -> bool:
    """Write an image, and say whether the file now holds it.

    What a user is `saving` may hold corrections: a later save replaces it, but a run does not.
    """
    signature, mark = digest(pixels), _SAVED * saving
    if path.exists():
        there, signed = _inspect(path)
        if signed not in (there, there + mark):
            return there == signature
    write_atomically(path, _encode(pixels, signature + mark))
    return True


def was_edited(path: Path) -> bool:
    """Say whether a file is anything but a run's own, untouched."""
    there, signed = _inspect(path)
    return there != signed


def _inspect(path: Path) -> tuple[str, str | None]:
    """Return the digest of a file's pixels, and the one that it carries."""
    try:
        with opened(path) as image:
            return digest(np.asarray(image)), image.info.get(_KEY)
    except UnreadableImageError:
        return "", None


def _encode(pixels: Bytes, signature: str) -> bytes:
    info, buffer = PngInfo(), io.BytesIO()
    info.add_text(_KEY, signature)
    Image.fromarray(pixels).save(buffer, "PNG", pnginfo=info, compress_level=2)
    return buffer.getvalue()
