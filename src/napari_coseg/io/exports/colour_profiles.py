"""Keep an image's colours looking the same in an RGB PNG, which can hold only an RGB profile."""

import io
from dataclasses import replace

import numpy as np
from PIL import Image, ImageCms, ImageOps
from PIL.PngImagePlugin import MAX_TEXT_CHUNK

from napari_coseg.arrays import Bytes
from napari_coseg.cutout_options import Colour
from napari_coseg.images.group import Member
from napari_coseg.io.decoding import opened
from napari_coseg.io.exports.metadata import Metadata

_SRGB = ImageCms.createProfile("sRGB")
_INTENT = ImageCms.Intent.RELATIVE_COLORIMETRIC
_FLAGS = ImageCms.Flags.BLACKPOINTCOMPENSATION
_PROFILE_SPACE = slice(16, 20)
"""Where an ICC profile's header names its colour space."""
_MODES = {b"RGB ": "RGB", b"GRAY": "L", b"CMYK": "CMYK"}


def read_rgb(member: Member, metadata: Metadata) -> tuple[Bytes, Metadata]:
    """Return an image as 8-bit RGB, and its metadata with a profile that describes those pixels.

    An RGB profile is kept, and the pixels are untouched. Grey and CMYK are converted to sRGB
    through their profile. A profile that is damaged or made for other pixels is dropped.
    """
    pixels, profile = member.read(member.shape), metadata.profile
    mode = _MODES.get(profile[_PROFILE_SPACE])
    untagged = replace(metadata, profile=b"")
    if mode != metadata.mode:
        return pixels, untagged
    try:
        to_srgb = ImageCms.buildTransform(io.BytesIO(profile), _SRGB, mode, "RGB", _INTENT, _FLAGS)
    except ImageCms.PyCMSError:
        return pixels, untagged
    if mode == "RGB" and len(profile) < MAX_TEXT_CHUNK:  # Pillow opens no PNG with a larger one.
        return pixels, metadata
    stored = _read_inks(member) if mode == "CMYK" else Image.fromarray(pixels).convert(mode)
    return np.asarray(to_srgb.apply(stored)), replace(untagged, is_srgb=True)


def from_srgb(colour: Colour, profile: bytes) -> Colour:
    """Return the values that show an sRGB colour under an RGB profile, if there is one."""
    if not profile:
        return colour
    target = ImageCms.ImageCmsProfile(io.BytesIO(profile))
    if not target.profile.is_intent_supported(_INTENT, ImageCms.Direction.OUTPUT):
        return colour  # A scanner's profile may convert only one way.
    to_profile = ImageCms.buildTransform(_SRGB, target, "RGB", "RGB", _INTENT, _FLAGS)
    swatch = to_profile.apply(Image.new("RGB", (1, 1), colour))
    red, green, blue = swatch.tobytes()
    return red, green, blue


def _read_inks(member: Member) -> Image.Image:
    assert member.path is not None
    with opened(member.path) as image:
        return ImageOps.exif_transpose(image)
