"""Fiji's ROIs, one in a .roi file or many in a zip."""

import struct
import zipfile
from pathlib import Path

import numpy as np
from roifile import ROI_TYPE, ImagejRoi

from napari_coseg.arrays import Shape
from napari_coseg.images.group import Member
from napari_coseg.io.imports.drawing import Filled, Imported, as_label, fill, reading
from napari_coseg.io.maps import match_files

_AREAS = {ROI_TYPE.POLYGON, ROI_TYPE.FREEHAND, ROI_TYPE.TRACED, ROI_TYPE.RECT, ROI_TYPE.OVAL}
_LARGEST_ROI = 50 * 10**6


def rois(files: list[Path], imported: Imported) -> None:
    """Read a file for each image or stack, with a ROI for each object."""
    for path, target in match_files(files, imported.group, "ROI", files[0].parent):
        first = imported.group[target.indices[0]]
        by_plane: dict[int, list[Filled]] = {}
        with reading(path, "Fiji ROIs"):
            for roi in _rois_in(path):
                about = dict(line.partition(": ")[::2] for line in roi.props.splitlines())
                number = imported.class_number(about.get("class"))
                label = as_label(about.get("object_number"))
                index = target.indices[_plane(roi, first) if target.is_stack else 0]
                filled = _filled(roi, first.shape)._replace(number=number, label=label)
                by_plane.setdefault(index, []).append(filled)
        # A stack's other planes may merely not have been outlined.
        for index in by_plane if target.is_stack else target.indices:
            imported.draw(index, by_plane.get(index, []))


def _rois_in(path: Path) -> list[ImagejRoi]:
    if path.suffix.lower() == ".roi":
        contents = [path.read_bytes()]
    else:
        with zipfile.ZipFile(path) as archive:
            entries = [one for one in archive.infolist() if not one.filename.startswith("__MACOSX")]
            if any(entry.file_size > _LARGEST_ROI for entry in entries):
                raise ValueError(f"an entry is larger than {_LARGEST_ROI // 10**6} MB")
            contents = [archive.read(entry) for entry in entries if not entry.is_dir()]
    try:
        return [ImagejRoi.frombytes(content) for content in contents]
    except struct.error as error:
        raise ValueError("a ROI is cut short") from error


def _plane(roi: ImagejRoi, first: Member) -> int:
    volume = first.volume
    assert volume is not None
    if roi.t_position or roi.z_position:
        along = {"T": roi.t_position, "Z": roi.z_position, "I": max(roi.t_position, roi.z_position)}
        place = [max(along[axis], 1) - 1 for axis in volume.lead_axes]
    elif roi.position:
        return (roi.position - 1) // volume.size_of("C")
    else:
        raise ValueError(f"the ROI {roi.name} does not say which plane of the stack it is on")
    if (np.array(place) >= volume.lead).any():
        raise ValueError(f"the ROI {roi.name} is on a plane that the stack does not have")
    return int(np.ravel_multi_index(place, volume.lead))


def _filled(roi: ImagejRoi, shape: Shape) -> Filled:
    if roi.roitype not in _AREAS:
        raise ValueError(f"the ROI {roi.name} is a {roi.roitype.name.lower()}, and has no inside")
    if roi.roitype == ROI_TYPE.OVAL:
        turns = np.linspace(0, 2 * np.pi, 180, endpoint=False)
        circle = (np.column_stack([np.cos(turns), np.sin(turns)]) + 1) / 2
        size = roi.right - roi.left, roi.bottom - roi.top
        return fill([circle * size + (roi.left, roi.top)], shape)
    return fill(list(roi.coordinates(multi=True)), shape)
