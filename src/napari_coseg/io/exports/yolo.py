"""A data set for Ultralytics YOLO: images, polygons, and data.yaml."""

from pathlib import Path

import cv2
import numpy as np
import xxhash
import yaml
from scipy.spatial import KDTree

from napari_coseg.arrays import Array, Shape
from napari_coseg.errors import UnreadableImageError
from napari_coseg.io import ownership
from napari_coseg.io.decoding import is_plain_picture
from napari_coseg.io.exports.labelled import Destination, Labelled, Thing

_VALIDATION_ONE_IN = 5
_WITHIN_PIXEL = 0.25
"""Readers fill the pixels that the corners lie in. Some round a coordinate, and others cut it."""


def write(labelled: Labelled, destination: Destination) -> None:
    """Write the data set. A fifth of the images, chosen by name, are for validation."""
    numbers = list(labelled.names)
    splits = {index: _split(labelled.stems[index]) for index in labelled.masks}
    if "train" not in splits.values():
        splits = dict.fromkeys(splits, "train")
    written = set()
    for index, things in labelled.each_with_things():
        picture = _add_image(labelled, destination, index, f"images/{splits[index]}")
        if picture is None:
            continue
        shape = labelled.group[index].shape
        lines = [f"{numbers.index(one.number)} {_polygon(one, shape)}\n" for one in things]
        labels = f"labels/{splits[index]}/{labelled.stems[index]}.txt"
        destination.add(labelled, labels, "".join(lines).encode())
        written |= {destination.path / picture, destination.path / labels}
    for folder in ("images/train", "images/val", "labels/train", "labels/val"):
        for earlier in set((destination.path / folder).glob("[!.]*")) - written:
            ownership.remove_if_ours(earlier)
    about = {
        "train": "images/train",
        "val": "images/val" if "val" in splits.values() else "images/train",
        "names": dict(enumerate(labelled.names.values())),
    }
    destination.add(labelled, "data.yaml", yaml.safe_dump(about, sort_keys=False).encode())


def _split(stem: str) -> str:
    lot = xxhash.xxh3_64_intdigest(stem.encode(errors="replace"))
    return "val" if lot % _VALIDATION_ONE_IN == 0 else "train"


def _add_image(labelled: Labelled, destination: Destination, index: int, folder: str) -> str | None:
    """Copy a file that every reader shows as we do, and write any other image as a PNG."""
    member = labelled.group[index]
    try:
        if member.path is None or member.volume or not is_plain_picture(member.path):
            return destination.add_picture(labelled, index, folder)
    except UnreadableImageError as error:
        destination.problems.append(member.failure(error))
        return None
    name = f"{folder}/{labelled.stems[index]}{member.path.suffix}"
    destination.add(labelled, Path(name), member.path.read_bytes())
    return name


def _polygon(thing: Thing, shape: Shape) -> str:
    """An object has one polygon, so its holes and other pieces hang on it by thin lines."""
    contours, _ = cv2.findContours(
        thing.pixels.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE
    )
    points, *others = sorted((np.reshape(one, (-1, 2)) for one in contours), key=len, reverse=True)
    for other in others:
        distances, nearest = KDTree(points).query(other)
        start = int(distances.argmin())
        loop, at = np.roll(other, -start, 0), int(nearest[start])
        points = np.vstack([points[: at + 1], loop, loop[:1], points[at:]])
    corners = _corners(points) + (thing.left, thing.top)  # noqa: RUF005
    return " ".join(f"{value:.7f}" for value in ((corners + _WITHIN_PIXEL) / shape[::-1]).ravel())


def _corners(points: Array) -> Array:
    """Drop the points in the middle of straight runs, and keep three at least."""
    steps = np.roll(points, -1, 0) - points
    turning = points[(steps != np.roll(steps, 1, 0)).any(1)]
    return turning if len(turning) >= 3 else np.vstack([points] * 3)
