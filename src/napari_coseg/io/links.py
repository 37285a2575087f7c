"""How a project refers to its images, and finds them again."""

import contextlib
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from napari_coseg.arrays import Shape
from napari_coseg.errors import CosegError, UnreadableImageError
from napari_coseg.files import link
from napari_coseg.group import ImageGroup, Member
from napari_coseg.io.readers import open_file, unreadable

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


def describe(group: ImageGroup, project: Path) -> list[Entry]:
    """Return what a project at this path records of each image."""
    entries = []
    for index, member in enumerate(group):
        entry: Entry = {"name": member.name, "shape": member.shape}
        if member.path:
            entry["path"] = link(member.path, project.parent)
        if member.path and (volume := member.volume):
            entry |= {"axes": volume.axes, "channels": volume.channels}
        if index == 0 or (member.path and member.path.is_file()):  # Arrays are slow to digest.
            entry["digest"] = _identity(member)
        entries.append(entry)
    return entries


def follow(entries: list[Entry], project: Path, folder: Path | None) -> Found:
    """Find the images by their links, or by their names in the `folder` that they have moved to."""
    if not all("path" in entry for entry in entries):
        raise NotFromFilesError(
            f"{project} was made from images in memory. Open them in napari, then the project."
        )

    @cache
    def images_in(path: Path, axes: str | None, channels: tuple[int, ...]) -> dict[str, Member]:
        return {member.name: member for member in open_file(path, axes, channels or None)}

    group, missing = [], []
    notes: dict[str, None] = {}
    for entry in entries:
        path = project.parent.resolve() / entry["path"]
        path = (folder or path.parent).resolve() / path.name
        name, shape = str(entry["name"]), _shape(entry)
        member = images_in(path, entry.get("axes"), tuple(entry.get("channels") or ())).get(name)
        if not path.exists():
            missing.append(path)
            notes[f"{path} is missing."] = None
        elif member is None or _has_changed(member, entry):
            notes[f"{path} has changed since the project was saved."] = None
        if member is None or member.shape != shape:
            member = unreadable(name, shape, path, "it is missing, or its size has changed")
        group.append(member)
    if len(missing) == len(group):
        raise ImagesMovedError(
            f"The images of {project} have moved: there is no {missing[0]}. "
            "Name their folder (--images)."
        )
    return Found(group, dict(enumerate(range(len(group)))), list(notes))


def match(entries: list[Entry], project: Path, group: ImageGroup) -> Found:
    """Find the images in a group that is already open, by name and size."""
    there: dict[tuple[str, Shape], list[int]] = {}
    for index, member in enumerate(group):
        there.setdefault((member.name, member.shape), []).append(index)
    places, notes = {}, []
    for number, entry in enumerate(entries):
        if indices := there.get((entry["name"], _shape(entry))):
            places[number] = indices.pop(0)
            if _has_changed(group[places[number]], entry):
                notes.append(
                    f"The image {entry['name']} is not the one that this work was done on."
                )
        else:
            notes.append(f"{entry['name']} is not among these images, or has another size.")
    if not places:
        raise CosegError(f"{project} was made for other images: their names or sizes differ.")
    return Found(group, places, notes)


def _shape(entry: Entry) -> Shape:
    height, width = entry["shape"]
    return int(height), int(width)


def _has_changed(member: Member, entry: Entry) -> bool:
    return "digest" in entry and _identity(member) != entry["digest"]


def _identity(member: Member) -> str:
    with contextlib.suppress(UnreadableImageError):
        return member.identity()
    return ""
