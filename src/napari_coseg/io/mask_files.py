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


def encode_png(pixels: Bytes, signature: str = "") -> bytes:
    """Return a PNG."""
    info = PngInfo()
    if signature:
        info.add_text(_KEY, signature)
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "PNG", pnginfo=info, compress_level=2)
    return buffer.getvalue()


def write_unless_edited(path: Path, pixels: Bytes, *, saving: bool = False) -> bool:
    """Write an image, and say whether the file now holds it.

    What a user is `saving` may hold corrections: a later save replaces it, but a run does not.
    """
    signature, mark = digest(pixels), _SAVED * saving
    if path.exists():
        try:
            with opened(path) as image:
                there, signed = digest(np.asarray(image)), image.info.get(_KEY)
        except UnreadableImageError:
            return False
        if signed not in (there, there + mark):
            return there == signature
    write_atomically(path, encode_png(pixels, signature + mark))
    return True
