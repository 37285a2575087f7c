"""Carry a photo's metadata into its cut-out, without anything that shows the whole photo."""

import io
import struct
import zlib
from dataclasses import dataclass

from PIL import Image
from PIL.ExifTags import IFD, Base
from PIL.PngImagePlugin import putchunk

from napari_coseg.arrays import Shape
from napari_coseg.errors import UnreadableImageError
from napari_coseg.images.group import Member
from napari_coseg.io.decoding import opened
from napari_coseg.io.exports.xmp import cleaned_xmp

_DESCRIPTIVE_TAGS = {
    *(Base.Make, Base.Model, Base.Software, Base.HostComputer, Base.DateTime),
    *(Base.Artist, Base.Copyright, Base.ImageDescription, Base.DocumentName),
    *(Base.XPTitle, Base.XPComment, Base.XPAuthor, Base.XPKeywords, Base.XPSubject),
    *(Base.Rating, Base.RatingPercent),
}
"""The first directory's other tags say how the source was stored, or may hold previews."""
_SUBJECT_AREA = 0x9214
_STALE_TAGS = {
    Base.MakerNote,  # Cameras keep previews in it.
    *(Base.ExifImageWidth, Base.ExifImageHeight, _SUBJECT_AREA, Base.SubjectLocation),
    IFD.Interop,
}
_EXIF_PREFIX = b"Exif\0\0"
_EXIF_SRGB = 1
_UPRIGHT = 1
_ON_ITS_SIDE = (5, 6, 7, 8)
_METRES_PER_INCH = 0.0254
_LARGEST_PNG_NUMBER = 2**31 - 1
_PNG_HEADER = 33
"""The length of a PNG's signature and first chunk."""


@dataclass(frozen=True)
class Metadata:
    """What a source says of itself, made true of its upright pixels."""

    mode: str = "RGB"
    """The colour model in which it is stored, as Pillow names it."""
    profile: bytes = b""
    is_srgb: bool = False
    """Whether its pixels are known to be sRGB without a profile."""
    exif: bytes = b""
    xmp: bytes = b""
    dpi: tuple[float, float] | None = None
    """Across and down."""


def read_metadata(member: Member) -> Metadata:
    """Return the metadata of a picture file. Arrays, frames and chosen channels have none."""
    has_chosen_channels = member.volume is not None and member.volume.channels is not None
    if member.own_file is None or has_chosen_channels:
        return Metadata()
    try:
        with opened(member.own_file) as image:
            return _metadata_of(image)
    except UnreadableImageError:  # A microscope's file, which is no picture to Pillow.
        return Metadata()


def with_metadata(png: bytes, metadata: Metadata, shape: Shape) -> bytes:
    """Return a PNG of this shape with the metadata added."""
    chunks = io.BytesIO()
    if metadata.profile:
        putchunk(chunks, b"iCCP", b"ICC profile\0\0", zlib.compress(metadata.profile))
    elif metadata.is_srgb:
        putchunk(chunks, b"sRGB", b"\0")
    if metadata.dpi:
        across, down = (round(dpi / _METRES_PER_INCH) for dpi in metadata.dpi)
        putchunk(chunks, b"pHYs", struct.pack(">II?", across, down, True))
    if metadata.exif:
        putchunk(chunks, b"eXIf", _exif_for(metadata, shape))
    if metadata.xmp:
        putchunk(chunks, b"iTXt", b"XML:com.adobe.xmp\0\0\0\0\0", metadata.xmp)
    return png[:_PNG_HEADER] + chunks.getvalue() + png[_PNG_HEADER:]


def _metadata_of(image: Image.Image) -> Metadata:
    exif = _cleaned_exif(image)  # This comes first: it finds what follows a PNG's pixels too.
    return Metadata(
        mode="CMYK" if image.mode == "CMYK" else _grey_or_rgb(image),
        profile=image.info.get("icc_profile") or b"",
        is_srgb="srgb" in image.info,
        exif=exif,
        xmp=cleaned_xmp(image.info.get("xmp") or b""),
        dpi=_upright_dpi(image),
    )


def _grey_or_rgb(image: Image.Image) -> str:
    is_grey = image.mode != "P" and Image.getmodebase(image.mode) == "L"
    return "L" if is_grey else "RGB"


def _cleaned_exif(image: Image.Image) -> bytes:
    """Copy the descriptive tags and the camera's settings, but not the thumbnail or the place."""
    try:
        source, kept = image.getexif(), Image.Exif()
        kept.update({tag: source[tag] for tag in _DESCRIPTIVE_TAGS if tag in source})
        camera = source.get_ifd(IFD.Exif)
        if camera:
            kept[IFD.Exif] = {tag: camera[tag] for tag in camera.keys() - _STALE_TAGS}
        if not kept:
            return b""
        kept[Base.Orientation] = _UPRIGHT
        return kept.tobytes()
    except Exception:  # Damaged tags raise many kinds, and must not cost the colour profile.
        return b""


def _exif_for(metadata: Metadata, shape: Shape) -> bytes:
    """Return the EXIF with the cut-out's own size and colour space, as a PNG stores it."""
    exif = Image.Exif()
    exif.load(metadata.exif)
    camera = exif.get_ifd(IFD.Exif)
    if camera:
        camera[Base.ExifImageHeight], camera[Base.ExifImageWidth] = shape
        if metadata.is_srgb:
            camera[Base.ColorSpace] = _EXIF_SRGB
    return exif.tobytes().removeprefix(_EXIF_PREFIX)


def _upright_dpi(image: Image.Image) -> tuple[float, float] | None:
    across, down = map(float, image.info.get("dpi", (0, 0)))
    highest = _LARGEST_PNG_NUMBER * _METRES_PER_INCH
    if not all(1 < dpi < highest for dpi in (across, down)):  # Pillow reports none in a TIFF as 1.
        return None
    is_on_its_side = Image.Image.getexif(image).get(Base.Orientation) in _ON_ITS_SIDE
    return (down, across) if is_on_its_side else (across, down)
