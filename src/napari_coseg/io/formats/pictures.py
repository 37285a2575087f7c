"""Ordinary pictures, which Pillow reads, and those that are animated."""

from pathlib import Path

import numpy as np
from PIL import ImageSequence

from napari_coseg.arrays import Array
from napari_coseg.errors import UnreadableImageError
from napari_coseg.images.volume import MOST_PIXELS, LazyArray, Volume
from napari_coseg.io.decoding import opened
from napari_coseg.io.formats.lazy import Handle


def picture(_: Path) -> list[Volume]:
    """Leave a file to Pillow."""
    return []


def animation(path: Path) -> list[Volume]:
    """Open the frames of a picture, if it has several."""
    with opened(path) as image:
        count, shape = getattr(image, "n_frames", 1), (image.height, image.width, 3)
    if count == 1:
        return []
    if count * shape[0] * shape[1] > 4 * MOST_PIXELS:
        raise UnreadableImageError(
            f"its frames exceed {4 * MOST_PIXELS // 10**6} megapixels in all"
        )
    frames = Handle(_frames, path)
    data = LazyArray((count, *shape), np.uint8, lambda key: frames.use(lambda array: array[key]))
    return [Volume(data, "TYXS", path.name, path)]


def _frames(path: Path) -> Array:
    """Each builds on the one before, so they are decoded together."""
    with opened(path) as image:
        return np.stack([np.asarray(x.convert("RGB")) for x in ImageSequence.Iterator(image)])
