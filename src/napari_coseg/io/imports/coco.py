"""COCO JSON: polygons, run lengths and boxes."""

import json
import warnings
from pathlib import Path, PureWindowsPath
from typing import Any

import cv2
import numpy as np
from pycocotools import mask as run_lengths

from napari_coseg.arrays import Shape
from napari_coseg.document.annotations import Box
from napari_coseg.errors import CosegError, CosegWarning, listed
from napari_coseg.io.imports.drawing import Filled, Imported, as_label, check_inside, fill, reading
from napari_coseg.io.maps import by_name


def read(files: list[Path], imported: Imported) -> None:
    """Read the annotations of those images that are in the group."""
    for path in files:
        with reading(path, "COCO JSON"):
            _read_one(path, json.loads(path.read_bytes()), imported)


def _read_one(path: Path, content: dict[str, Any], imported: Imported) -> None:
    names = {str(one["id"]): str(one["name"] or one["id"]) for one in content["categories"]}
    indices = _match(path, content["images"], imported)
    by_image: dict[str, list[dict[str, Any]]] = {str(one["id"]): [] for one in content["images"]}
    for annotation in content["annotations"]:
        image, category = str(annotation["image_id"]), str(annotation["category_id"])
        if category not in names:
            raise ValueError(f"an annotation has the class {category}, which is not a category")
        if image not in by_image:
            raise ValueError(f"an annotation is of the image {image}, which is not listed")
        by_image[image].append(annotation)
    imported.declare(list(names.values()))
    for image, index in indices.items():
        objects, boxes, shape = [], [], imported.group[index].shape
        for annotation in by_image[image]:
            number = imported.class_number(names[str(annotation["category_id"])])
            if annotation.get("segmentation"):
                label = as_label(annotation.get("object_number"))
                filled = _filled(annotation["segmentation"], shape)
                objects.append(filled._replace(number=number, label=label))
            else:
                left, top, width, height = map(float, annotation["bbox"])
                check_inside([(left, top), (left + width, top + height)], shape)
                boxes.append(Box(top, left, top + height, left + width, number))
        imported.draw(index, objects, boxes)


def _match(path: Path, images: list[dict[str, Any]], imported: Imported) -> dict[str, int]:
    """Return the index in the group of each image that is there, by its id."""
    targets, indices, strays = by_name(imported.group), {}, []
    taken: set[int] = set()
    for image in images:
        name = PureWindowsPath(image["file_name"])  # That takes either kind of slash.
        target = targets.get(name.name.casefold()) or targets.get(name.stem.casefold())
        if target is None or target.is_stack:
            strays.append(name.name)
            continue
        member = imported.group[target.indices[0]]
        if target.indices[0] in taken:
            raise ValueError(f"it lists {name.name} twice")
        size = int(image.get("height", member.shape[0])), int(image.get("width", member.shape[1]))
        if member.shape == (0, 0):
            continue
        if size != member.shape:
            raise CosegError(
                f"{path} was made for a {name.name} of {size[1]} x {size[0]} pixels, but the image "
                f"has {member.shape[1]} x {member.shape[0]}."
            )
        indices[str(image["id"])] = target.indices[0]
        taken.add(target.indices[0])
    if not indices:
        raise CosegError(f"{path} annotates other images: {listed(strays) or 'none at all'}.")
    if strays:
        message = f"Not used from {path}, as no image has that name: {listed(strays)}."
        warnings.warn(message, CosegWarning, stacklevel=1)
    return indices


def _filled(segmentation: Any, shape: Shape) -> Filled:
    if isinstance(segmentation, list):
        rings = segmentation if isinstance(segmentation[0], list) else [segmentation]
        return fill(rings, shape, with_holes=False)
    if tuple(segmentation["size"]) != shape:
        raise ValueError(f"a mask has the size {segmentation['size']}, but its image {list(shape)}")
    encoded = segmentation
    if isinstance(segmentation["counts"], list):
        if min(segmentation["counts"]) < 0 or sum(segmentation["counts"]) != shape[0] * shape[1]:
            raise ValueError("a mask's run lengths do not add up to its size")
        encoded = run_lengths.frPyObjects(segmentation, *shape)
    whole = np.ascontiguousarray(run_lengths.decode(encoded))
    left, top, width, height = cv2.boundingRect(whole)
    return Filled(top, left, whole[top : top + height, left : left + width] > 0)
