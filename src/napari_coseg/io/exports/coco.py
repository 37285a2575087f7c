"""COCO JSON, for CVAT and detectron2."""

import json
from typing import Any

import numpy as np
from pycocotools import mask as run_lengths

from napari_coseg.arrays import Shape
from napari_coseg.io.exports import outlines
from napari_coseg.io.exports.labelled import Destination, Labelled, Thing


def write(labelled: Labelled, destination: Destination) -> None:
    """Write an annotation for each object. Images that are no files go into a folder beside it."""
    images = []
    annotations: list[dict[str, Any]] = []
    beside = Destination(destination.path.parent, destination.overwrite, destination.problems)
    for index, things in labelled.each_with_things():
        member = labelled.group[index]
        name: str | None = member.name
        if member.own_file is None:
            name = beside.add_picture(labelled, index, f"{destination.path.stem}.images")
        if name is None:
            continue
        height, width = member.shape
        images.append({"id": index + 1, "file_name": name, "height": height, "width": width})
        for thing in things:
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": index + 1,
                    "category_id": thing.number - 1,
                    "segmentation": _segmentation(thing, member.shape),
                    "area": int(np.count_nonzero(thing.pixels)),
                    "bbox": [thing.left, thing.top, *thing.pixels.shape[::-1]],
                    "iscrowd": 0,
                    "object_number": thing.label,
                }
            )
    categories = [{"id": number - 1, "name": name} for number, name in labelled.names.items()]
    content = {"info": {}, "images": images, "annotations": annotations, "categories": categories}
    destination.write(json.dumps(content).encode())


def _segmentation(thing: Thing, shape: Shape) -> object:
    """COCO's polygons cannot have holes, so an object with holes gets run lengths."""
    pieces = outlines.polygons(thing)
    if not any(piece.interiors for piece in pieces):
        return [np.array(piece.exterior.coords, int)[:-1].ravel().tolist() for piece in pieces]
    whole = np.zeros(shape, np.uint8, order="F")
    height, width = thing.pixels.shape
    whole[thing.top : thing.top + height, thing.left : thing.left + width] = thing.pixels
    return {"size": list(shape), "counts": run_lengths.encode(whole)["counts"].decode()}
