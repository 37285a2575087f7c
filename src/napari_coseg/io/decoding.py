"""Decode one image file, upright."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Lock

import imagecodecs
import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageFile, ImageOps, UnidentifiedImageError

from napari_coseg.arrays import Array, Bytes, Shape, resize
from napari_coseg.errors import CosegError, UnreadableImageError, cause
from napari_coseg.images.intensity import as_rgb

_DEEP_MODES = ("I", "F", "I;16", "I;16B", "I;16L")
_DEEP_COLOUR = ("RGB;16B", "RGBA;16B", "LA;16B")
_ONE_FILTER = Lock()
"""Threads that catch warnings at the same time would leave them ignored for good."""

pillow_heif.register_heif_opener()


@contextmanager
def opened(path: Path) -> Iterator[ImageFile.ImageFile]:
    """Open an image, and turn whatever goes wrong with it into an UnreadableImageError."""
    try:
        # Given a path, Pillow maps some TIFFs into memory and then turns them wrongly.
        with path.open("rb") as file:
            with _ONE_FILTER, warnings.catch_warnings():
                warnings.simplefilter("ignore")  # Odd metadata, or more than 89 megapixels.
                image = Image.open(file)
                if image.format != "PNG":  # That would decode it.
                    image.getexif()
            with image:
                yield image
    except CosegError:
        raise
    except UnidentifiedImageError:
        raise UnreadableImageError("it is not an image, or not in a supported format") from None
    except Image.DecompressionBombError:
        limit = 2 * (Image.MAX_IMAGE_PIXELS or 0) // 10**6
        raise UnreadableImageError(f"it is larger than the limit of {limit} megapixels") from None
    except Exception as error:  # Decoders raise many kinds.
        raise UnreadableImageError(cause(error)) from error


def read_shape(path: Path) -> Shape:
    """Return an image's upright height and width from its header."""
    with opened(path) as image:
        return _upright(image, (image.height, image.width))


def read_raw(path: Path, shape: Shape | None = None) -> Array:
    """Return an image's upright (Y, X, C) values: grey, RGB or RGBA, as deep as they are stored.

    Given the `shape` that is needed, a JPEG may come smaller than it is, which is much faster.
    """
    with opened(path) as image:
        if shape and image.format in ("JPEG", "MPO"):
            image.draft(None, _upright(image, shape)[::-1])
        if (
            image.format == "PNG" and str(image.tile[0].args) in _DEEP_COLOUR
        ):  # Pillow keeps 8 bits.
            deep = imagecodecs.png_decode(path.read_bytes())
            return deep[..., [0, 0, 0, 1]] if deep.shape[2] == 2 else deep
        ImageOps.exif_transpose(image, in_place=True)
        mode = "RGBA" if image.has_transparency_data else "RGB"
        plain = image.mode in (mode, *_DEEP_MODES) or (mode == "RGB" and image.mode in ("1", "L"))
        return np.atleast_3d(np.asarray(image if plain else image.convert(mode)))


def read_image(path: Path, shape: Shape | None = None) -> Bytes:
    """Return an image as 8-bit RGB, at its own size or the given one."""
    pixels = as_rgb(read_raw(path, shape))
    return resize(pixels, shape) if shape else pixels


def read_values(path: Path) -> Array:
    """Return the (Y, X) numbers of a mask, a depth map or strokes. Transparent pixels are 0."""
    try:
        with opened(path) as image:
            ImageOps.exif_transpose(image, in_place=True)
            values = np.array(image)
            if values.dtype == bool:  # Pillow's True is the byte 255.
                values = values.view(np.uint8) > 0
            has_alpha = image.mode in ("RGBA", "LA")
    except UnreadableImageError as error:
        raise CosegError(f"Cannot read {path}: {error}.") from error
    if values.ndim == 2:
        return values
    if not has_alpha:
        return np.asarray(values.max(2))
    return np.asarray(values[..., :-1].max(2) * (values[..., -1] > 127))


def _upright(image: Image.Image, shape: Shape) -> Shape:
    """Swap the sides if the image is stored on its side. Pillow does so itself for a TIFF."""
    turned = image.format != "TIFF" and image.getexif().get(ExifTags.Base.Orientation) in range(
        5, 9
    )
    return (shape[1], shape[0]) if turned else shape
