"""Label images of a volume as one TIFF, with the volume's axes and calibration."""

import io
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import imagecodecs
import numpy as np

from napari_coseg.arrays import Array, Ints
from napari_coseg.errors import UnreadableImageError
from napari_coseg.images.group import Member
from napari_coseg.io.readers import open_file


def page_order(first: Member) -> tuple[Ints, str]:
    """Return the planes' numbers as the TIFF holds them, and that array's axes.

    ImageJ and OME-TIFF are given only T and Z, in that order.
    """
    lead, named = (first.volume.lead, first.volume.lead_axes) if first.volume else ((), "")
    numbers = np.arange(int(np.prod(lead))).reshape(lead)
    if named == "ZT":
        return numbers.T, "TZ"
    if named in ("", "T", "Z", "TZ"):
        return numbers, named
    return (numbers, "TZ") if len(lead) == 2 else (numbers.ravel(), "Z")


def encode_page(plane: Array) -> bytes:
    """Return a plane compressed as a page of `write_stack`."""
    return bytes(imagecodecs.deflate_encode(plane.tobytes()))


def encode_stack(
    first: Member, planes: Callable[[int], Array], software: str = "napari-coseg"
) -> bytes:
    """Return a TIFF of the planes of the volume that `first` belongs to, or of it alone."""
    buffer = io.BytesIO()
    write_stack(buffer, first, lambda n: encode_page(planes(n)), planes(0).dtype, software)
    return buffer.getvalue()


def write_stack(
    file: BinaryIO,
    first: Member,
    pages: Callable[[int], bytes],
    dtype: np.dtype[Any],
    software: str,
) -> None:
    """Write the TIFF of `encode_stack` a page at a time, given each plane's `encode_page`.

    Planes are written as ImageJ does. It has no 32-bit integers, so those are OME-TIFF.
    """
    import tifffile

    volume = first.volume
    steps, unit = (volume.steps, volume.unit) if volume else ({}, "")
    numbers, named = page_order(first)
    metadata: dict[str, Any] = {"axes": f"{named}YX"}
    is_imagej = dtype in (np.uint8, np.uint16)
    if is_imagej:
        described = {
            "unit": unit.replace("µ", "u"),
            "spacing": steps.get("Z"),
            "finterval": steps.get("T"),
        }
    else:
        described = {"TimeIncrement": steps.get("T")}
        for axis in steps.keys() & set("ZYX"):
            described |= {f"PhysicalSize{axis}": steps[axis], f"PhysicalSize{axis}Unit": unit}
    tifffile.imwrite(
        file,
        (pages(int(number)) for number in numbers.flat),
        shape=(*numbers.shape, *first.shape),
        dtype=dtype,
        imagej=is_imagej,
        ome=not is_imagej,
        photometric="minisblack",
        compression="zlib",
        rowsperstrip=first.shape[0],
        resolution=(1 / steps.get("X", 1), 1 / steps.get("Y", 1)),
        resolutionunit="none",
        software=software,
        metadata=metadata | {key: value for key, value in described.items() if value},
    )


def read_planes(path: Path, members: Sequence[Member]) -> list[Callable[[], Array]]:
    """Return a reader of each plane of a label stack, in the order of the images that it is for."""
    planes = open_file(path)
    if len(planes) != len(members):
        values = planes[0].raw()  # If it is broken, this says why.
        if len(planes) == 1 and values.shape[2] == len(members):  # tifffile takes 3 or 4 for RGB.
            return [values[..., index].copy for index in range(len(members))]
        raise UnreadableImageError(f"it has {len(planes)} planes, but its image has {len(members)}")
    theirs, ours = planes[0].volume, members[0].volume
    if theirs and ours and {theirs.lead_axes, ours.lead_axes} == {"TZ", "ZT"}:
        planes = sorted(planes, key=lambda plane: plane.place[::-1])
    return [lambda plane=plane: plane.raw().max(2) for plane in planes]  # type: ignore[misc]
