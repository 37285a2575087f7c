"""A contact sheet of thumbnails with their masks outlined."""

import io
import math
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw

from napari_coseg.arrays import Array, Bytes, resize, shape_of
from napari_coseg.errors import UnreadableImageError
from napari_coseg.io.decoding import opened

FILE_NAME = "overview.jpg"
MOST_TILES = 400
MARK = "napari-coseg overview"
_SIDE, _CAPTION = 200, 16


def thumbnail(image: Bytes, mask: Array) -> Bytes:
    """Return a small, `outlined` copy of an image."""
    scale = _SIDE / max(shape_of(image))
    shape = max(1, round(image.shape[0] * scale)), max(1, round(image.shape[1] * scale))
    return outlined(np.asarray(cv2.resize(image, shape[::-1]), np.uint8), mask)


def outlined(image: Bytes, mask: Array) -> Bytes:
    """Return an image with a mask of any size outlined, and with what lies outside it dimmed."""
    inside = (resize(mask, shape_of(image), labels=True) != 0).astype(np.uint8)
    tile: Bytes = image >> (1 - inside[..., None]) if inside.any() else image.copy()
    contours, _ = cv2.findContours(inside, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    cv2.drawContours(tile, contours, -1, (255, 230, 0))
    return tile


def encode(tiles: list[tuple[str, Bytes]]) -> bytes:
    """Return a JPEG of captioned thumbnails."""
    columns = math.ceil(math.sqrt(len(tiles)))
    width, height = _SIDE + 4, max(tile.shape[0] for _, tile in tiles) + _CAPTION + 4
    sheet = Image.new("RGB", (columns * width, math.ceil(len(tiles) / columns) * height), "#202020")
    draw = ImageDraw.Draw(sheet)
    for index, (name, tile) in enumerate(tiles):
        left, top = index % columns * width + 2, index // columns * height + 2
        draw.text((left, top + 2), name[-34:], "white")
        sheet.paste(Image.fromarray(tile), (left, top + _CAPTION))
    buffer = io.BytesIO()
    sheet.save(buffer, "JPEG", quality=88, comment=MARK)
    return buffer.getvalue()


def is_overview(path: Path) -> bool:
    """Say whether a file is a contact sheet that a run wrote."""
    if not path.match("overview*.jpg"):
        return False
    try:
        with opened(path) as image:
            return bool(image.info.get("comment") == MARK.encode())
    except UnreadableImageError:
        return False
