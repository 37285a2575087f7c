"""Export a group's masks under the images' own names and sizes. See `registry.EXPORTS`."""

import io
import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import tifffile

from napari_coseg import registry
from napari_coseg.arrays import Bools, Bytes, digest
from napari_coseg.document.labels import OBJECT, as_black_and_white, as_classes, default_name
from napari_coseg.errors import CosegError, UnreadableImageError
from napari_coseg.images.group import ImageGroup, Member, stems
from napari_coseg.io import ownership
from napari_coseg.io.mask_files import targets
from napari_coseg.io.signatures import Signature, encode_png
from napari_coseg.io.stack_files import encode_stack


@dataclass(frozen=True)
class Labelled:
    """A group, and a way to get each image's mask."""

    group: ImageGroup
    masks: Mapping[int, Callable[[], Bytes]]
    """Only images that have a mask are here."""
    class_names: Mapping[int, str] = field(default_factory=dict)

    @cached_property
    def has_further_classes(self) -> bool:
        """Whether any image has a class besides the object."""
        return any(mask().max() > OBJECT for mask in self.masks.values())

    def each(self) -> Iterator[tuple[int, Bytes]]:
        """Yield each image's index and class map, in the group's order."""
        for index in sorted(self.masks):
            yield index, as_classes(self.masks[index]())


class Destination(NamedTuple):
    """Where an export goes."""

    path: Path
    overwrite: bool = False
    """Whether the user has agreed to replace whatever is there."""

    def write(self, content: bytes) -> None:
        """Write the export's one file."""
        ownership.write(self.path, content, overwrite=self.overwrite)


def export(labelled: Labelled, form: str, path: Path, *, overwrite: bool = False) -> list[str]:
    """Write masks in one of the formats. Return a line for each that could not be written."""
    if form not in registry.EXPORTS:
        raise CosegError(f"There is no format {form!r}. There are: {', '.join(registry.EXPORTS)}.")
    if not labelled.masks:
        raise CosegError("There are no masks to write yet.")
    ownership.check_not_input(labelled.group, path)
    write = registry.resolve(registry.EXPORTS[form].function)
    problems: list[str] = write(labelled, Destination(path, overwrite))
    missing = len(labelled.group) - len(labelled.masks)
    if missing:
        problems.insert(0, f"{missing} of the {len(labelled.group)} images have no mask.")
    return problems


def png_masks(labelled: Labelled, destination: Destination) -> list[str]:
    """Fill a folder with masks of 0 and 255 and, given further classes, with class maps."""

    def files(_: Member, classes: Bytes) -> dict[str, Bytes]:
        further = {"classes": classes} if labelled.has_further_classes else {}
        return {"": as_black_and_white(classes), **further}

    return _fill(labelled, destination, "masks", files)


def cutouts(labelled: Labelled, destination: Destination) -> list[str]:
    """Fill a folder with RGBA images. Hidden pixels are blanked, or they would travel along."""

    def files(member: Member, classes: Bytes) -> dict[str, Bytes]:
        shown = member.read(member.shape) * (classes > 0)[..., None]
        return {"": np.dstack([shown, as_black_and_white(classes)])}

    return _fill(labelled, destination, "cutouts", files)


def _fill(
    labelled: Labelled,
    destination: Destination,
    kind: str,
    files: Callable[[Member, Bytes], dict[str, Bytes]],
) -> list[str]:
    """Write a PNG an image into a folder, and into the subfolders that `files` names."""
    folder, names = destination.path, [f"{stem}.png" for stem in stems(labelled.group)]
    ownership.check_not_input(labelled.group, *(folder / name for name in names))
    problems = []
    for index, classes in labelled.each():
        member = labelled.group[index]
        try:
            origin, made = f"{kind} {member.source_digest()}", files(member, classes)
        except UnreadableImageError as error:
            problems.append(member.failure(error))
            continue
        for subfolder, pixels in made.items():
            path, signature = folder / subfolder / names[index], Signature(digest(pixels), origin)
            encode = partial(encode_png, pixels, signature)
            if not ownership.write_signed(path, signature, encode, overwrite=destination.overwrite):
                problems.append(
                    f"Did not replace {path}: it is not an earlier export of this image, "
                    "or was edited."
                )
    return problems


def tiff_stack(labelled: Labelled, destination: Destination) -> list[str]:
    """Write one whole volume with its axes and calibration, or else a page an image."""
    group = labelled.group

    def page(index: int) -> Bytes:
        mask = labelled.masks[index]()
        return as_classes(mask) if labelled.has_further_classes else as_black_and_white(mask)

    if group[0].place and len(targets(group)) == 1 and len(labelled.masks) == len(group):
        destination.write(encode_stack(group[0], page))
        return []
    buffer = io.BytesIO()
    with tifffile.TiffWriter(buffer) as file:
        for index in sorted(labelled.masks):
            name = ("PageName", "s", 0, group[index].name.encode(errors="replace"), False)
            file.write(
                page(index),
                photometric="minisblack",
                compression="zlib",
                metadata=None,
                extratags=[name],
            )
    destination.write(buffer.getvalue())
    return []


def coco(labelled: Labelled, destination: Destination) -> list[str]:
    """Write run-length masks, an annotation for each class in each image."""
    images, names = [], {OBJECT: default_name(OBJECT), **labelled.class_names}
    annotations: list[dict[str, Any]] = []
    for index, classes in labelled.each():
        height, width = classes.shape
        name = labelled.group[index].name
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
    destination.write(json.dumps(content).encode())
    return []


def run_lengths(mask: Bools) -> list[int]:
    """Return COCO's run lengths: down the columns, starting with a run of background."""
    flat = mask.ravel(order="F")
    edges = np.flatnonzero(np.diff(flat, prepend=False))
    return np.diff([0, *edges, flat.size]).tolist()
