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
from napari_coseg.group import ImageGroup, stems
from napari_coseg.io.mask_files import write_unless_edited

OBJECT = 2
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
    return FORMATS[form](masks, path)


def check_not_input(group: ImageGroup, *paths: Path) -> None:
    """Raise an error if writing any of these files would replace one of the group's images."""
    inputs = {member.path.resolve() for member in group if member.path}
    for path in paths:
        if path.resolve() in inputs:
            raise CosegError(f"The input {path} would be overwritten. Choose another place.")


def _png(masks: Labelled, folder: Path) -> list[str]:
    names, problems = stems(masks.group), []
    for index, classes in masks.each():
        name = f"{names[index]}.png"
        problems += _save(folder / name, (classes > 0).view(np.uint8) * np.uint8(255))
        if masks.several:
            problems += _save(folder / "classes" / name, classes)
    return problems


def _cutouts(masks: Labelled, folder: Path) -> list[str]:
    names, problems = stems(masks.group), []
    for index, classes in masks.each():
        member, inside = masks.group[index], (classes > 0).view(np.uint8)[..., None]
        try:  # Hidden pixels are blanked: they would otherwise travel with the file.
            pixels = np.dstack([member.read(member.shape) * inside, inside * np.uint8(255)])
        except UnreadableImageError as error:
            problems.append(f"Cannot read {member.path}: {error}.")
        else:
            problems += _save(folder / f"{names[index]}.png", pixels)
    return problems


def _tiff(masks: Labelled, path: Path) -> list[str]:
    buffer = io.BytesIO()
    with tifffile.TiffWriter(buffer) as file:
        for index, classes in masks.each():
            name = masks.group[index].name.encode(errors="replace")
            file.write(
                classes if masks.several else (classes > 0).view(np.uint8) * np.uint8(255),
                photometric="minisblack",
                compression="zlib",
                metadata=None,
                extratags=[("PageName", "s", 0, name, False)],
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


def _save(path: Path, pixels: Bytes) -> list[str]:
    if write_unless_edited(path, pixels, saving=True):
        return []
    return [f"Did not replace {path}: it was edited elsewhere, or is not ours."]


FORMATS: dict[str, Callable[[Labelled, Path], list[str]]] = {
    "png": _png,
    "cutouts": _cutouts,
    "tiff": _tiff,
    "coco": _coco,
}
"""The first two fill a folder; the others write one file."""
