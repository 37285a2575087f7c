"""YOLO: a text file for each image, with a polygon or a box on each line."""

import io
from collections.abc import Mapping
from pathlib import Path

import cv2
import numpy as np
import yaml

from napari_coseg.arrays import Floats, Shape
from napari_coseg.document.annotations import Box
from napari_coseg.errors import CosegError
from napari_coseg.io.imports.drawing import Filled, Imported, reading
from napari_coseg.io.maps import match_files

_NAMES = "classes.txt"
_NO_LABELS = (_NAMES, "train.txt", "val.txt", "test.txt")
_OVERHANG = 0.1


def data_set(files: list[Path], imported: Imported) -> None:
    """Read the label files of a data set, given its data.yaml."""
    folder = files[0].parent
    labels = [path for path in sorted(folder.rglob("*.txt")) if _is_label(path.relative_to(folder))]
    _read(labels, _names_in_yaml(files[0]), imported, folder)


def label_files(files: list[Path], imported: Imported) -> None:
    """Read label files. The classes are named by a classes.txt or a data.yaml in or above them."""
    folder, names = files[0].parent, None
    for place in reversed([folder, *folder.absolute().parents[:2]]):
        if (place / "data.yaml").is_file():
            names = _names_in_yaml(place / "data.yaml")
        elif (place / _NAMES).is_file():
            with reading(place / _NAMES, "a list of classes"):
                lines = (place / _NAMES).read_text("utf-8-sig").strip().splitlines()
            names = dict(enumerate(line.strip() for line in lines))
    _read([path for path in files if path.name not in _NO_LABELS], names, imported, folder)


def _is_label(within: Path) -> bool:
    return "labels" in within.parts and not any(part.startswith(".") for part in within.parts)


def _names_in_yaml(path: Path) -> dict[int, str]:
    with reading(path, "YOLO's data.yaml"):
        try:
            # Every value is read as text, so that a class can be called "no" or "01".
            names = (yaml.load(path.read_bytes(), yaml.BaseLoader) or {})["names"]
        except yaml.YAMLError as error:
            raise ValueError(" ".join(str(error).split())) from error
        pairs = enumerate(names) if isinstance(names, list) else names.items()
        return {int(number): name.strip() or str(number) for number, name in pairs}


def _read(
    files: list[Path], names: Mapping[int, str] | None, imported: Imported, folder: Path
) -> None:
    imported.declare([name for _, name in sorted((names or {}).items())])
    for path, target in match_files(files, imported.group, "label", folder):
        if target.is_stack:
            raise CosegError(f"{path} is named after a whole stack. YOLO needs a file a plane.")
        index, objects, boxes = target.indices[0], [], []
        shape = imported.group[index].shape
        with reading(path, "YOLO labels"):
            for line in io.StringIO(path.read_text("utf-8-sig")):
                if not line.split():
                    continue
                category, *values = map(float, line.split())
                number = imported.class_number(_class_name(category, names))
                points = _points(values) * shape[::-1]
                if len(points) == 2:
                    left, top, right, bottom = np.ravel(
                        [points[0] - points[1] / 2, points[0] + points[1] / 2]
                    ).tolist()
                    boxes.append(Box(top, left, bottom, right, number))
                else:
                    objects.append(_filled(points, shape)._replace(number=number))
        imported.draw(index, objects, boxes)


def _class_name(category: float, names: Mapping[int, str] | None) -> str:
    if category < 0 or not category.is_integer() or (names and category not in names):
        raise ValueError(f"it has the class {category:g}, which the data set does not name")
    return names[int(category)] if names else str(int(category))


def _points(values: list[float]) -> Floats:
    """An odd last value is a detector's confidence."""
    points = np.reshape(values[: len(values) // 2 * 2], (-1, 2))
    if len(points) < 2:
        raise ValueError("a line holds neither a box nor a polygon")
    if not ((points >= -_OVERHANG) & (points <= 1 + _OVERHANG)).all():
        raise ValueError("its coordinates are not shares of the image, from 0 to 1")
    return points


def _filled(points: Floats, shape: Shape) -> Filled:
    """Fill a polygon as Ultralytics does, with the pixels that its corners lie in."""
    corners = points.astype(np.int32).clip(0, np.array(shape[::-1]) - 1).astype(np.int32)
    left, top, width, height = cv2.boundingRect(corners)
    pixels = np.zeros((height, width), np.uint8)
    cv2.fillPoly(pixels, [corners], 1, offset=(-left, -top))
    return Filled(top, left, pixels > 0)
