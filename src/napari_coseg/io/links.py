"""How a project refers to its images, and finds them again."""

import contextlib
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from napari_coseg.arrays import Bytes, Shape
from napari_coseg.errors import CosegError, UnreadableImageError
from napari_coseg.files import file_digest, link
from napari_coseg.group import ImageGroup, Member
from napari_coseg.io.decoding import read_image, read_shape

Entry = dict[str, Any]


class ImagesMovedError(CosegError):
    """None of a project's images is where the project says."""


class NotFromFilesError(CosegError):
    """A project has no links, since its images were arrays."""


class Found(NamedTuple):
    """A project's images."""

    group: ImageGroup
    places: dict[int, int]
    """For each image of the project that is in the group, its index there."""
    notes: list[str]


def describe(member: Member, project: Path) -> Entry:
    """Return what a project at this path records of an image."""
    entry: Entry = {"name": member.name, "shape": member.shape}
    if member.path:
        entry |= {"path": link(member.path, project.parent), "digest": _digest(member.path)}
    return entry


def follow(entries: list[Entry], project: Path, folder: Path | None) -> Found:
    """Find the images by their links, or by their names in the `folder` that they have moved to."""
    if not all("path" in entry for entry in entries):
        raise NotFromFilesError(
            f"{project} was made from images in memory. Open them in napari, then the project."
        )
    group, missing, notes = [], [], []
    for entry in entries:
        path = folder / entry["name"] if folder else project.parent.resolve() / entry["path"]
        path, shape = path.parent.resolve() / path.name, _shape(entry)
        if not path.is_file():
            missing.append(path)
            notes.append(f"{path} is missing.")
        elif _digest(path) != entry["digest"]:
            notes.append(f"{path} has changed since the project was saved.")
        group.append(Member(str(entry["name"]), shape, partial(_read, path, shape), path))
    if len(missing) == len(group):
        raise ImagesMovedError(
            f"The images of {project} have moved: there is no {missing[0]}. "
            "Name their folder (--images)."
        )
    return Found(group, dict(enumerate(range(len(group)))), notes)


def match(entries: list[Entry], project: Path, group: ImageGroup) -> Found:
    """Find the images in a group that is already open, by name and size."""
    there: dict[tuple[str, Shape], list[int]] = {}
    for index, member in enumerate(group):
        there.setdefault((member.name, member.shape), []).append(index)
    places, notes = {}, []
    for number, entry in enumerate(entries):
        if indices := there.get((entry["name"], _shape(entry))):
            places[number] = indices.pop(0)
        else:
            notes.append(f"{entry['name']} is not among these images, or has another size.")
    if not places:
        raise CosegError(f"{project} was made for other images: their names or sizes differ.")
    return Found(group, places, notes)


def _shape(entry: Entry) -> Shape:
    height, width = entry["shape"]
    return int(height), int(width)


def _read(path: Path, saved: Shape, shape: Shape) -> Bytes:
    if read_shape(path) != saved:
        raise UnreadableImageError("its size has changed since the project was saved")
    return read_image(path, shape)


def _digest(path: Path) -> str | None:
    with contextlib.suppress(OSError):
        return file_digest(path)
    return None
