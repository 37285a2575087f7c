"""Make the cut-out of one image: matte it, crop it, and lay it on a colour."""

import cv2
import numpy as np
from PIL import Image

from napari_coseg import stages
from napari_coseg.arrays import Bools, Bytes
from napari_coseg.cutout_options import Colour, Cutout
from napari_coseg.images.group import Member
from napari_coseg.io.exports import colour_profiles
from napari_coseg.io.exports.metadata import Metadata, read_metadata


def cut_out(member: Member, mask: Bools, options: Cutout) -> tuple[Bytes, Metadata]:
    """Return an image's cut-out, as RGBA or on a colour as RGB, and the metadata that fits it."""
    image, metadata = colour_profiles.read_rgb(member, read_metadata(member))
    band = 0 if options.edges == "hard" else None
    pixels = stages.matting.matte(image, mask, band=band)
    if options.is_cropped:
        pixels = _cropped(pixels, options.margin)
    if options.colour:
        pixels = _laid_on(pixels, colour_profiles.from_srgb(options.colour, metadata.profile))
    return pixels, metadata


def _cropped(rgba: Bytes, margin: int) -> Bytes:
    """Trim to what is visible, and add the margin. Without an object, nothing is trimmed."""
    left, top, width, height = cv2.boundingRect(np.ascontiguousarray(rgba[..., 3]))
    if width == 0:
        return rgba
    visible = rgba[top : top + height, left : left + width]
    return np.pad(visible, [(margin, margin), (margin, margin), (0, 0)])


def _laid_on(rgba: Bytes, colour: Colour) -> Bytes:
    cutout = Image.fromarray(rgba)
    canvas = Image.new("RGB", cutout.size, colour)
    canvas.paste(cutout, mask=cutout)
    return np.asarray(canvas)
