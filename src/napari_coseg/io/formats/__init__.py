"""Open files without loading them, each family of formats through its own library."""

from pathlib import Path

from napari_coseg import registry
from napari_coseg.errors import UnreadableImageError, cause
from napari_coseg.images.volume import Volume

OPENERS = {suffix: row for suffixes, row in registry.READERS.items() for suffix in suffixes}
VIDEO_SUFFIXES = {suffix for suffix in OPENERS if OPENERS[suffix] == OPENERS[".mp4"]}
_ADVICE = {
    ".cr2 .cr3 .nef .arw .dng .raf .orf .rw2 .pef": "develop the raw photo to JPEG or TIFF first",
    ".psd .xcf .exr .hdr .jxl .tga": "save it as PNG or TIFF first",
    ".oib .oif .oir .vsi .ims .zvi .lof .dv .dm3 .dm4 .ics .mrxs .dcm .nii .nrrd .emd": (
        "open it in Fiji with Bio-Formats, and save it as OME-TIFF"
    ),
    ".wmv .mpg .mpeg .mts .flv": "convert the video to MP4 first",
}
UNSUPPORTED = {
    suffix: advice for suffixes, advice in _ADVICE.items() for suffix in suffixes.split()
}
"""What to do about each kind of image file that we know of but cannot read."""


def open_volumes(path: Path) -> list[Volume]:
    """Return a file's volumes, or none if it is a plain picture, for Pillow to read."""
    suffix = path.suffix.lower()
    if suffix in UNSUPPORTED:
        raise UnreadableImageError(f"{suffix} files are not supported; {UNSUPPORTED[suffix]}")
    is_in_zarr = path.is_dir() and any(part.lower().endswith(".zarr") for part in path.parts)
    opener = OPENERS.get(".zarr" if is_in_zarr else suffix)
    try:
        return registry.resolve(opener)(path) if opener else []
    except UnreadableImageError:
        raise
    except Exception as error:  # Decoders raise many kinds.
        raise UnreadableImageError(cause(error)) from error
