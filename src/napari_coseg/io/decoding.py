"""Decode one image file, upright."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Lock

import cv2
import imagecodecs
import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageFile, ImageOps, UnidentifiedImageError

from napari_coseg.arrays import Array, Bytes, Shape, resize
from napari_coseg.errors import CosegError, UnreadableImageError, cause
from napari_coseg.images.intensity import as_rgb

_DEEP_MODES = ("I", "F", "I;16", "I;16B", "I;16L")
_DEEP_COLOUR = ("RGB;16B", "RGBA;16B", "LA;16B")
_TIFF = (".tif", ".tiff", ".btf")
_MAY_BE_TURNED = (".jpg", ".jpeg", ".jfif", ".mpo", ".png", ".webp")
_ONE_FILTER = Lock()
"""Threads that catch warnings at the same time would leave them ignored for good."""

pillow_heif.register_heif_opener()
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # Within our limit.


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
        deep = _deep_colour(image, path)
        if deep is not None:
            return turned(
                deep[..., [0, 0, 0, 1]] if deep.shape[2] == 2 else deep, _orientation(image)
            )
        if _orientation(image) != 1:
            ImageOps.exif_transpose(image, in_place=True)
        mode = "RGBA" if image.has_transparency_data else "RGB"
        plain = image.mode in (mode, *_DEEP_MODES) or (mode == "RGB" and image.mode in ("1", "L"))
        return np.atleast_3d(np.asarray(image if plain else image.convert(mode)))


def read_image(path: Path, shape: Shape | None = None) -> Bytes:
    """Return an image as 8-bit RGB, at its own size or the given one."""
    pixels = as_rgb(read_raw(path, shape))
    return resize(pixels, shape) if shape else pixels


def is_plain_picture(path: Path) -> bool:
    """Say whether a file is an upright 8-bit JPEG or PNG, which every program shows as we do."""
    with opened(path) as image:
        is_upright = image.getexif().get(ExifTags.Base.Orientation, 1) == 1
        return is_upright and image.format in ("JPEG", "PNG") and image.mode in ("L", "RGB")


def as_stored(path: Path, upright: Bytes) -> Bytes:
    """Turn a map of an upright image back to how the pixels lie in its file."""
    if path.suffix.lower() in _TIFF:
        import tifffile

        with tifffile.TiffFile(path) as file:
            orientation = file.pages.first.tags.valueof("Orientation", 1)
    elif path.suffix.lower() in _MAY_BE_TURNED:
        with opened(path) as image:
            orientation = _orientation(image)
    else:
        return upright
    return np.ascontiguousarray(turned(upright, {6: 8, 8: 6}.get(orientation, orientation)))


def turned(values: Array, orientation: int) -> Array:
    """Return stored (Y, X, ...) values upright, given an orientation of EXIF or TIFF."""
    if orientation > 4:
        values = values.swapaxes(0, 1)
    is_flipped, is_mirrored = orientation in (3, 4, 7, 8), orientation in (2, 3, 6, 7)
    return values[:: -1 if is_flipped else 1, :: -1 if is_mirrored else 1]


def read_values(path: Path) -> Array:
    """Return the stored (Y, X) numbers of a mask, a depth map or strokes. Transparent is 0."""
    try:
        values, has_alpha = _stored_tiff(path) if path.suffix.lower() in _TIFF else _stored(path)
    except UnreadableImageError as error:
        raise CosegError(f"Cannot read {path}: {error}.") from error
    if values.ndim == 2:
        return values
    if not has_alpha:
        return np.asarray(values.max(2))
    colour, is_opaque = values[..., :-1].max(2), values[..., -1] > values[..., -1].max() / 2
    if not (is_opaque.all() or colour[is_opaque].any()):  # Black, drawn on nothing.
        return is_opaque.view(np.uint8)
    return np.asarray(colour * is_opaque)


def _stored(path: Path) -> tuple[Array, bool]:
    with opened(path) as image:
        ImageOps.exif_transpose(image, in_place=True)
        values = np.array(image)
        if values.dtype == bool:  # Pillow's True is the byte 255.
            values = values.view(np.uint8) > 0
        return values, image.mode in ("RGBA", "LA")


def _stored_tiff(path: Path) -> tuple[Array, bool]:
    """Pillow would apply an inverting look-up table, and has no 64-bit integers."""
    import tifffile

    try:
        with tifffile.TiffFile(path) as file:
            page = file.pages.first
            values, orientation = page.asarray(), page.tags.valueof("Orientation", 1)
    except Exception as error:  # Decoders raise many kinds.
        raise UnreadableImageError(cause(error)) from error
    if page.axes == "SYX":
        values = np.moveaxis(values, 0, 2)
    return turned(values, orientation), len(page.extrasamples) == 1


def _deep_colour(image: ImageFile.ImageFile, path: Path) -> Array | None:
    """Return a colour image of more than 8 bits, of which Pillow would keep only 8."""
    if image.format == "PNG" and str(image.tile[0].args) in _DEEP_COLOUR:
        return imagecodecs.png_decode(path.read_bytes())
    if image.format == "JPEG2000" and image.mode == "RGB":
        return imagecodecs.jpeg2k_decode(path.read_bytes())
    if image.format == "PPM" and image.mode == "RGB":
        stored = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
        return np.asarray(stored)[..., ::-1]
    return None


def _orientation(image: Image.Image) -> int:
    """A PNG's own `getexif` would decode it, in search of metadata behind the pixels."""
    return int(Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1))


def _upright(image: Image.Image, shape: Shape) -> Shape:
    """Swap the sides if the image is stored on its side. Pillow does so itself for a TIFF."""
    is_on_its_side = image.format != "TIFF" and 5 <= _orientation(image) <= 8
    return (shape[1], shape[0]) if is_on_its_side else shape
