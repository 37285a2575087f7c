"""Export a group's masks under the images' own names and sizes."""

import io
import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import tifffile

from napari_coseg.arrays import Bools, Bytes
from napari_coseg.errors import CosegError, UnreadableImageError
from napari_coseg.files import write_atomically
from napari_coseg.group import ImageGroup, Member, stems
from napari_coseg.io.mask_files import targets, write_unless_edited
from napari_coseg.io.stack_files import encode_stack
from napari_coseg.stages.side_information import FOREGROUND

OBJECT = FOREGROUND
"""Classes are numbered as strokes are, but for the background, which is 0."""


@dataclass(frozen=True)
class Labelled:
    """A group, and a way to get each image's labels: 0 background, 1 or 2 object, then classes."""

    group: ImageGroup
    labels: Mapping[int, Callable[[], Bytes]]
    """Only images that have a mask are here."""
    class_names: Mapping[int, str] = field(default_factory=dict)

    @cached_property
    def several(self) -> bool:
        """Whether any image has a class besides the object."""
        return any(labels().max() > OBJECT for labels in self.labels.values())

    def each(self) -> Iterator[tuple[int, Bytes]]:
        """Yield each image's index and classes, in the group's order."""
        for index in sorted(self.labels):
            yield index, as_classes(self.labels[index]())


def as_classes(labels: Bytes) -> Bytes:
    """Return a mask's labels with the object, which a mask calls 1, under its class number."""
    return labels + (labels == 1).view(np.uint8)


def default_name(number: int) -> str:
    """Return what a class is called until the user names it."""
    return "object" if number == OBJECT else f"class {number}"


def export(masks: Labelled, form: str, path: Path) -> list[str]:
    """Write one of the `FORMATS`. Return a line for each image that could not be written."""
    if form not in FORMATS:
        raise CosegError(f"There is no format {form!r}. There are: {', '.join(FORMATS)}.")
    if not masks.labels:
        raise CosegError("There are no masks to write yet.")
    check_not_input(masks.group, path)
    missing = len(masks.group) - len(masks.labels)
    lacking = [f"{missing} of the {len(masks.group)} images have no mask."] * (missing > 0)
    return lacking + FORMATS[form](masks, path)


def check_not_input(group: ImageGroup, *paths: Path) -> None:
    """Raise an error if writing any of these files would replace one of the group's images."""
    inputs = {member.path.resolve() for member in group if member.path}
    for path in paths:
        if path.resolve() in inputs:
            raise CosegError(f"The input {path} would be overwritten. Choose another place.")


def _png(masks: Labelled, folder: Path) -> list[str]:
    def files(_: Member, classes: Bytes) -> dict[str, Bytes]:
        return {"": as_mask(classes)} | ({"classes": classes} if masks.several else {})

    return _fill(masks, folder, "masks", files)


def _cutouts(masks: Labelled, folder: Path) -> list[str]:
    def files(member: Member, classes: Bytes) -> dict[str, Bytes]:
        # Hidden pixels are blanked: they would otherwise travel with the file.
        shown = member.read(member.shape) * (classes > 0)[..., None]
        return {"": np.dstack([shown, as_mask(classes)])}

    return _fill(masks, folder, "cutouts", files)


def _fill(
    masks: Labelled, folder: Path, kind: str, files: Callable[[Member, Bytes], dict[str, Bytes]]
) -> list[str]:
    """Write a PNG an image into a folder, and into the subfolders that `files` names."""
    names, problems = [f"{stem}.png" for stem in stems(masks.group)], []
    check_not_input(masks.group, *(folder / name for name in names))
    for index, classes in masks.each():
        member = masks.group[index]
        try:
            source = f"{kind} {member.identity()}"
            made = {folder / sub / names[index]: x for sub, x in files(member, classes).items()}
        except UnreadableImageError as error:
            problems.append(f"Cannot read {member.path}: {error}.")
            continue
        problems += [
            f"Did not replace {path}: it is not an earlier export of this image, or was edited."
            for path, pixels in made.items()
            if not write_unless_edited(path, pixels, saved_from=source)
        ]
    return problems


def as_mask(labels: Bytes) -> Bytes:
    """Return 255 for any label but 0."""
    return np.asarray(cv2.threshold(labels, 0, 255, cv2.THRESH_BINARY)[1], np.uint8)


def _tiff(masks: Labelled, path: Path) -> list[str]:
    """One whole volume keeps its axes and calibration. Otherwise each page has its image's size."""

    def page(index: int) -> Bytes:
        classes = as_classes(masks.labels[index]())
        return classes if masks.several else as_mask(classes)

    first, buffer = masks.group[0], io.BytesIO()
    if first.place and len(targets(masks.group)) == 1 and len(masks.labels) == len(masks.group):
        buffer.write(encode_stack(first, page))
    else:
        with tifffile.TiffWriter(buffer) as file:
            for index in sorted(masks.labels):
                name = ("PageName", "s", 0, masks.group[index].name.encode(errors="replace"), False)
                file.write(
                    page(index),
                    photometric="minisblack",
                    compression="zlib",
                    metadata=None,
                    extratags=[name],
                )
    write_atomically(path, buffer.getvalue())
    return []


def _coco(masks: Labelled, path: Path) -> list[str]:
    images, names = [], {OBJECT: default_name(OBJECT), **masks.class_names}
    annotations: list[dict[str, Any]] = []
    for index, classes in masks.each():
        height, width = classes.shape
        name = masks.group[index].name
        images.append({"id": index + 1, "file_name": name, "height": height, "width": width})
        for number in np.unique(classes[classes > 0]).tolist():
            names.setdefault(number, default_name(number))
            inside = classes == number
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": index + 1,
                    "category_id": number - 1,
                    "segmentation": {"size": [height, width], "counts": run_lengths(inside)},
                    "area": int(np.count_nonzero(inside)),
                    "bbox": list(cv2.boundingRect(inside.view(np.uint8))),
                    "iscrowd": 0,
                }
            )
    categories = [{"id": number - 1, "name": names[number]} for number in sorted(names)]
    content = {"info": {}, "images": images, "annotations": annotations, "categories": categories}
    write_atomically(path, json.dumps(content).encode())
    return []


def run_lengths(mask: Bools) -> list[int]:
    """Return COCO's run lengths: down the columns, starting with a run of background."""
    flat = mask.ravel(order="F")
    edges = np.flatnonzero(np.diff(flat, prepend=False))
    return np.diff([0, *edges, flat.size]).tolist()


FORMATS: dict[str, Callable[[Labelled, Path], list[str]]] = {
    "png": _png,
    "cutouts": _cutouts,
    "tiff": _tiff,
    "coco": _coco,
}
"""The first two fill a folder; the others write one file."""
