"""Label images and ROIs, for Fiji."""

import io
import zipfile
from collections.abc import Callable

import numpy as np
from roifile import ROI_TYPE, ImagejRoi

from napari_coseg.arrays import Array
from napari_coseg.document.labels import as_classes
from napari_coseg.images.group import Member
from napari_coseg.io import ownership
from napari_coseg.io.exports import outlines
from napari_coseg.io.exports.labelled import Destination, Labelled, Thing
from napari_coseg.io.mask_files import Target, targets
from napari_coseg.io.stack_files import encode_stack

_MOVE, _LINE, _CLOSE = 0, 1, 4
"""The steps of a composite ROI's path."""


def label_images(labelled: Labelled, destination: Destination) -> None:
    """Fill a folder with a TIFF for each input and, given further classes, with class maps."""
    for target in targets(labelled.group):
        indices = [index for index in target.indices if index in labelled.masks]
        if not indices:
            continue
        highest = max(int(labelled.labels(index).max()) for index in indices)
        depth = np.uint16 if highest < 2**16 else np.uint32
        name = f"{target.stem}.tif"
        destination.add(labelled, name, _stack(labelled, target, labelled.labels, depth))
        if labelled.has_further_classes:
            classes = _stack(labelled, target, lambda i: as_classes(labelled.masks[i]()), np.uint8)
            destination.add(labelled, f"classes/{name}", classes)
        else:
            ownership.remove_if_ours(destination.path / "classes" / name)
    destination.add_class_names(labelled)


def rois(labelled: Labelled, destination: Destination) -> None:
    """Fill a folder with a ROI zip for each input. A stack's ROIs know their planes."""
    target_of = {index: target for target in targets(labelled.group) for index in target.indices}
    last = {target_of[index].stem: index for index in sorted(labelled.masks)}
    waiting: dict[str, list[ImagejRoi]] = {}
    for index, things in labelled.each_with_things():
        stem, member = target_of[index].stem, labelled.group[index]
        made = [_roi(thing, labelled.names[thing.number], member) for thing in things]
        waiting.setdefault(stem, []).extend(made)
        if index == last[stem]:
            destination.add(labelled, f"{stem}.zip", _zipped(waiting.pop(stem)))


def _stack(labelled: Labelled, target: Target, read: Callable[[int], Array], depth: type) -> bytes:
    first = labelled.group[target.indices[0]]

    def plane(number: int) -> Array:
        index = target.indices[number]
        return (
            read(index).astype(depth) if index in labelled.masks else np.zeros(first.shape, depth)
        )

    return encode_stack(first, plane)


def _roi(thing: Thing, class_name: str, member: Member) -> ImagejRoi:
    pieces = outlines.polygons(thing)
    rings = [
        np.array(ring.coords)[:-1] for one in pieces for ring in (one.exterior, *one.interiors)
    ]
    roi = ImagejRoi.frompoints(rings[0].astype(np.int32))
    roi.roitype = ROI_TYPE.TRACED
    if len(rings) > 1:
        height, width = thing.pixels.shape
        roi = ImagejRoi(roitype=ROI_TYPE.RECT, top=thing.top, left=thing.left)
        roi.bottom, roi.right = thing.top + height, thing.left + width
        path = []
        for ring in rings:
            steps = np.column_stack([[_MOVE] + [_LINE] * (len(ring) - 1), ring])
            path += [*steps.ravel(), _CLOSE]
        roi.multi_coordinates, roi.shape_roi_size = np.array(path, np.float32), len(path)
    roi.name = "-".join([*(f"{at + 1:04}" for at in member.place), str(thing.label)])
    roi.props = f"class: {class_name}\nobject_number: {thing.label}\n"
    volume = member.volume
    if volume and member.place and set(volume.lead_axes) <= set("TZ"):
        at = dict(zip(volume.lead_axes, member.place, strict=True))
        roi.t_position, roi.z_position = at.get("T", 0) + 1, at.get("Z", 0) + 1
    elif volume and member.place:
        roi.position = int(np.ravel_multi_index(member.place, volume.lead)) + 1
    return roi


def _zipped(made: list[ImagejRoi]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for roi in made:  # A ZipInfo has no date, so the same ROIs give the same file.
            archive.writestr(
                zipfile.ZipInfo(f"{roi.name}.roi"), roi.tobytes(), zipfile.ZIP_DEFLATED
            )
    return buffer.getvalue()
