"""How a project refers to its images, and knows them again by their content."""

import contextlib
from collections.abc import Callable, Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any

from napari_coseg.arrays import Shape
from napari_coseg.errors import CosegError, UnreadableImageError
from napari_coseg.files import file_digest, link
from napari_coseg.images.group import ImageGroup, Member
from napari_coseg.io.readers import Reading, input_files, open_file, open_files

Entry = Mapping[str, Any]
"""What a project records of one image."""


class ImagesMovedError(CosegError):
    """None of a project's images is where the project says."""


class NotFromFilesError(CosegError):
    """A project has no links, since its images were arrays."""


def describe(member: Member, project: Path, *, has_mask: bool, has_work: bool) -> dict[str, Any]:
    """Return an image's entry in a project at this path.

    Only an image that has work is decoded for it, and only one with a mask or work is read at all.
    """
    entry: dict[str, Any] = {"name": member.name, "shape": member.shape}
    if member.path:
        entry |= {"path": link(member.path, project.parent), "from_folder": member.from_folder}
    if member.path and member.volume:
        volume = member.volume
        entry |= {"axes": volume.axes, "channels": volume.channels, "plane": _plane(member)}
        entry |= {"level": volume.level, "joined": volume.is_joined}
    with contextlib.suppress(UnreadableImageError):
        if has_mask or has_work or (member.path and member.path.is_file()):
            entry["digest"] = member.source_digest()
        if has_work:
            entry["appearance"] = member.appearance()
    return entry


def shape_in(entry: Entry) -> Shape:
    """Return the height and width of an entry's image."""
    height, width = entry["shape"]
    return int(height), int(width)


def match(entries: Sequence[Entry], group: ImageGroup, *, decode: bool = True) -> dict[int, int]:
    """Return the index in the group of each entry whose image is there, by the entry's number.

    An image is known by its file's content, under any name. If `decode` is set, one whose file has
    been saved again is known by its pixels.
    """
    places: dict[int, int] = {}

    def pair(
        of_entry: Callable[[Entry], Hashable], of_member: Callable[[Member], Hashable]
    ) -> None:
        waiting: dict[tuple[Shape, Hashable], list[int]] = {}
        for number, entry in enumerate(entries):
            if number not in places and of_entry(entry):
                waiting.setdefault((shape_in(entry), of_entry(entry)), []).append(number)
        shapes, taken = {shape for shape, _ in waiting}, set(places.values())
        for index, member in enumerate(group):
            if index not in taken and member.shape in shapes:
                with contextlib.suppress(UnreadableImageError):
                    numbers = waiting.get((member.shape, of_member(member)))
                    if numbers:
                        places[numbers.pop(0)] = index

    names = {entry["name"] for entry in entries if "digest" in entry}
    pair(
        lambda entry: "digest" in entry and (entry["name"], entry["digest"]),
        lambda member: member.name in names and (member.name, member.source_digest()),
    )
    if decode or any(member.path and member.path.is_file() for member in group):
        pair(
            lambda entry: "digest" in entry and (entry["digest"], tuple(entry.get("plane", ()))),
            lambda member: (member.source_digest(), _plane(member) if member.path else ()),
        )
    if decode:
        pair(lambda entry: entry.get("appearance"), Member.appearance)
    if places or not names:  # Entries without a digest can be trusted, as the others fit.
        pair(lambda entry: "digest" not in entry and entry["name"], lambda member: member.name)
    return places


def follow(
    entries: Sequence[Entry], project: Path, folder: Path | None
) -> tuple[ImageGroup, dict[int, int]]:
    """Return a project's images as they are now, and their `match`.

    `folder` is where they have moved to. Images that were opened as a folder gain its new ones.
    """
    if not all("path" in entry for entry in entries):
        raise NotFromFilesError(
            f"{project} was made from images in memory. Open them in napari, then the project."
        )
    known: dict[Path, Entry] = {}
    for entry in entries:
        linked = project.parent.resolve() / entry["path"]
        path = (folder or linked.parent).resolve() / linked.name
        first = known.setdefault(path, entry)
        # What differs between a file's series was not said by the user, and is found again.
        differing = [name for name in ("axes", "level") if first.get(name) != entry.get(name)]
        known[path] = {**first, **dict.fromkeys(differing)}
    whole = {path.parent for path, entry in known.items() if entry.get("from_folder")}
    files = [(path, _reading(path, like)) for path, like in _files(known, whole).items()]
    candidates = open_files(files, whole)
    places = match(entries, candidates)
    if not places and not any(path.exists() for path in known):
        raise ImagesMovedError(
            f"The images of {project} have moved: there is no {next(iter(known))}. "
            "Name their folder (--images)."
        )
    matched, names = set(places.values()), {entry["name"] for entry in entries}
    kept = [
        index
        for index, member in enumerate(candidates)
        if index in matched
        or (member.shape != (0, 0) and (member.from_folder or member.name in names))
    ]
    if not kept:
        raise CosegError(f"None of the images of {project} can be read any more.")
    renumbered = {old: new for new, old in enumerate(kept)}
    return [candidates[i] for i in kept], {n: renumbered[old] for n, old in places.items()}


def _files(known: Mapping[Path, Entry], whole: set[Path]) -> dict[Path, Entry]:
    """Return the files that may hold the images, each with an entry that says how to open it."""
    by_digest = {entry["digest"]: entry for entry in known.values() if "digest" in entry}
    is_joined = any(entry.get("joined") for entry in known.values())
    usual = {"channels": next(iter(known.values())).get("channels"), "joined": is_joined}
    files = {path: entry for path, entry in known.items() if path.parent not in whole}
    searched = whole | {path.parent for path in known if is_joined or not path.exists()}
    for folder in dict.fromkeys(path.parent for path in known):
        for path in input_files(folder) if folder in searched and folder.is_dir() else ():
            like = known.get(path)
            if like is None and path.is_file():
                with contextlib.suppress(OSError):
                    like = by_digest.get(file_digest(path))
            files[path] = like or usual
    return {path: like for path, like in files.items() if path.exists()}


def _reading(path: Path, entry: Entry) -> Reading:
    channels, is_joined = tuple(entry.get("channels") or ()) or None, bool(entry.get("joined"))
    axes = entry.get("axes")
    if axes and "level" not in entry:  # Older versions found other axes in some files.
        volume = open_file(path)[0].volume
        axes = axes if volume and len(volume.axes) == len(axes) else None
    return Reading(axes, channels, entry.get("level") or None, is_joined)


def _plane(member: Member) -> tuple[int, ...]:
    """Say where in its file an image lies."""
    series = member.volume.series if member.volume else None
    return member.place if series is None else (series, *member.place)
