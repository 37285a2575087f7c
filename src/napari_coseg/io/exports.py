"""Export a group's masks under the images' own names and sizes."""

import io
import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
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
from napari_coseg.progress import Progress, silent

OBJECT = 2
"""Classes are numbered as strokes are, but for the background, which is 0."""


@dataclass(frozen=True)
class Labelled:
    """A group, and a way to get each image's labels: 0 background, 1 or 2 object, then classes."""

    group: ImageGroup
    labels: Mapping[int, Callable[[], Bytes]]
    """Only images that have a mask are here."""
    class_names: Mapping[int, str] = field(default_factory=dict)
    progress: Progress = silent

    def each(self) -> Iterator[tuple[int, Bytes]]:
        """Yield each image's index and classes, in the group's order."""
        for done, index in enumerate(sorted(self.labels)):
            self.progress("Writing", done, len(self.labels))
            labels = self.labels[index]()
            yield index, labels + (labels == 1).view(np.uint8)


def export(masks: Labelled, form: str, path: Path) -> list[str]:
    """Write one of the `FORMATS`. Return a line for each image that could not be written."""
    if form not in FORMATS:
        raise CosegError(f"There is no format {form!r}. There are: {', '.join(FORMATS)}.")
    if not masks.labels:
        raise CosegError("There are no masks to write yet.")
    if path.resolve() in {member.path.resolve() for member in masks.group if member.path}:
        raise CosegError(f"The input {path} would be overwritten. Choose another name.")
    return FORMATS[form](masks, path)


def _png(masks: Labelled, folder: Path) -> list[str]:
    names, problems = stems(masks.group), []
    for index, classes in masks.each():
        name = f"{names[index]}.png"
        problems += _save(folder / name, (classes > 0).view(np.uint8) * np.uint8(255))
        if classes.max() > OBJECT or max(masks.class_names, default=0) > OBJECT:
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
            several = max(masks.class_names, default=0) > OBJECT
            name = masks.group[index].name.encode(errors="replace")
            file.write(
                classes if several else (classes > 0).view(np.uint8) * np.uint8(255),
                photometric="minisblack",
                compression="zlib",
                metadata=None,
                extratags=[("PageName", "s", 0, name, False)],
            )
    write_atomically(path, buffer.getvalue())
    return []


def _coco(masks: Labelled, path: Path) -> list[str]:
    images, names = [], {OBJECT: "object", **masks.class_names}
    annotations: list[dict[str, Any]] = []
    for index, classes in masks.each():
        height, width = classes.shape
        name = masks.group[index].name
        images.append({"id": index + 1, "file_name": name, "height": height, "width": width})
        for number in np.unique(classes[classes > 0]).tolist():
            names.setdefault(number, f"class {number}")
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
