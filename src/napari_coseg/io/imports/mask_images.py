"""Masks that are stored as images: black and white, a label an object, or a value a class."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from napari_coseg.arrays import Array, Packed
from napari_coseg.document.annotations import Annotations
from napari_coseg.document.labels import LAST_CLASS, OBJECT, mask_of, mask_with_classes
from napari_coseg.errors import CosegError
from napari_coseg.images.group import ImageGroup
from napari_coseg.io.exports.labelled import CLASS_NAMES
from napari_coseg.io.imports.drawing import Imported, reading
from napari_coseg.io.maps import read_maps
from napari_coseg.io.readers import image_files

_WHITE = 255
_PIECE = 0.1
"""A value is a class if it has two pieces, the second with at least this share of the first."""


def read(source: Any, group: ImageGroup, class_names: Mapping[int, str] | None) -> Imported:
    """Read masks. What their values stand for is decided for all of them together."""
    imported = Imported(group, class_names)
    maps, values, are_classes = {}, set[int](), False
    for index, stored in read_maps(source, group, "mask"):
        clean = cleaned(stored, group[index].name)
        present = set(np.unique(clean[clean > 0]).tolist())
        maps[index], values = Packed.of(clean), values | present
        # Programs keep classes in 8 bits, and objects in more. An object may lie in pieces too.
        is_label_file = isinstance(source, Path) and stored.dtype.itemsize > 1
        if len(values) < LAST_CLASS and len(present) > 1 and not is_label_file:
            are_classes = are_classes or _has_a_value_in_pieces(clean, present)
    folder = source if isinstance(source, Path) else Path()
    are_classes = (are_classes or "class" in folder.name.lower()) and len(values) < LAST_CLASS
    numbers = _class_numbers(sorted(values), folder, imported) if are_classes else {}
    has_labels = not are_classes and any(len(np.unique(one.unpack())) > 2 for one in maps.values())
    for index, packed in maps.items():
        stored = packed.unpack()
        mask = _with_classes(stored, stored, numbers) if are_classes else mask_of(stored)
        objects = Packed.of(stored.astype(np.uint32)) if has_labels else None
        imported.annotations[index] = replace(
            Annotations.of_finished(Packed.of(mask)), objects=objects
        )
    if (
        isinstance(source, Path)
        and (source / "classes").is_dir()
        and image_files(source / "classes")
    ):
        _add_classes(source / "classes", imported)
    return imported


def cleaned(values: Array, name: str) -> Array:
    """Return a mask's values as whole numbers from 0, without noise or a rim to be ignored."""
    if values.dtype.kind == "f":
        values = np.nan_to_num(values, posinf=0, neginf=0)
        if (values % 1).any():  # Probabilities, or a soft outline.
            return mask_of(values >= max(1.0, float(values.max())) / 2)
    if values.min() < 0 or values.max() >= 2**32:
        raise CosegError(f"The mask of {name} has values below 0, or past 32 bits.")
    values = values.astype(np.min_scalar_type(int(values.max())))
    present, counts = np.unique(values, return_counts=True)
    is_picture = np.mean(values[:, 1:] != values[:, :-1]) > 0.5 if values.shape[1] > 1 else False
    if present[0] > 0 and (len(present) == 2 or is_picture):
        raise CosegError(
            f"The mask of {name} has no 0, so it does not say which of its values, "
            f"{present[0]} to {present[-1]}, is the background. Save the background as 0."
        )
    if present[-1] != _WHITE or len(present) < 3:
        return values
    if counts[present > 0.9 * _WHITE].sum() > counts[
        (present > 30) & (present < 220)
    ].sum() > 0 or (len(present) > 8 and present[-2] > 0.9 * _WHITE and len(present) < _WHITE / 2):
        return mask_of(values > _WHITE // 2)  # Black and white, smoothed or saved as JPEG.
    # PASCAL VOC and others draw a white rim that is to be ignored around small numbers.
    return values * (values != _WHITE) if present[-2] < 100 else values


def _has_a_value_in_pieces(values: Array, present: set[int]) -> bool:
    for value in present:
        stats = cv2.connectedComponentsWithStats((values == value).view(np.uint8))[2]
        areas = np.sort(stats[1:, cv2.CC_STAT_AREA])
        if len(areas) > 1 and areas[-2] >= _PIECE * areas[-1]:
            return True
    return False


def _class_numbers(values: list[int], folder: Path, imported: Imported) -> dict[int, int]:
    """Our own class maps count from 2, and may come with names. Other values are numbered anew."""
    names = dict[int, str]()
    if (folder / CLASS_NAMES).is_file() and 1 not in values:
        with reading(folder / CLASS_NAMES, "a list of classes"):
            names = dict(enumerate((folder / CLASS_NAMES).read_text("utf-8-sig").splitlines(), 2))
        imported.declare([name for name in names.values() if name])
    elif values and min(values) >= OBJECT and max(values) <= LAST_CLASS:
        return dict(zip(values, values, strict=True))
    return {value: imported.class_number(names.get(value) or f"class {value}") for value in values}


def _with_classes(inside: Array, classes: Array, numbers: Mapping[int, int]) -> Array:
    numbered = np.zeros(classes.shape, np.uint8)
    for value, number in numbers.items():
        numbered[classes == value] = number
    return mask_with_classes(inside > 0, numbered)


def _add_classes(folder: Path, imported: Imported) -> None:
    maps = {index: Packed.of(one) for index, one in read_maps(folder, imported.group, "class")}
    values = {value for one in maps.values() for value in np.unique(one.unpack()).tolist()}
    numbers = _class_numbers(sorted(values - {0}), folder, imported)
    for index in maps.keys() & imported.annotations.keys():
        one = imported.annotations[index]
        assert one.imported is not None
        mask = Packed.of(_with_classes(one.imported.unpack(), maps[index].unpack(), numbers))
        imported.annotations[index] = replace(one, accepted=mask, imported=mask)
