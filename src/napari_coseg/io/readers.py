"""Make a group of whatever the user names: a folder, files, or arrays."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from natsort import natsorted, ns

from napari_coseg.errors import CosegError, CosegWarning, UnreadableImageError, cause, listed
from napari_coseg.images.group import ImageGroup, Member, from_arrays, from_volume
from napari_coseg.images.volume import LazyArray, Volume, parse_channels
from napari_coseg.io.decoding import read_image, read_raw, read_shape
from napari_coseg.io.formats import OPENERS, UNSUPPORTED, VIDEO_SUFFIXES, names, open_volumes
from napari_coseg.io.overview import is_overview
from napari_coseg.io.ownership import was_written_by_us


class Reading(NamedTuple):
    """What the user says of how to read a file."""

    axes: str | None = None
    """In place of those that the file names."""
    channels: tuple[int, ...] | None = None
    """Some of C, or of RGB."""
    level: int | None = None
    """Of a pyramid, where 0 is the finest."""
    joins: bool = False
    """Whether files whose names hold axes become one stack."""


def open_group(
    images: Any,
    axes: str | None = None,
    channels: Any = None,
    *,
    level: int | None = None,
    separate_files: bool = False,
) -> ImageGroup:
    """Make a group of a folder, a file, several of those, a list of arrays, or a stack."""
    reading = Reading(axes, parse_channels(channels), level, not separate_files)
    if isinstance(images, str | os.PathLike):
        images = [images]
    if not hasattr(images, "shape"):
        images = list(images)
        if images and all(isinstance(image, Member) for image in images):
            return list(images)
        if images and all(isinstance(image, str | os.PathLike) for image in images):
            named = [Path(image).expanduser() for image in images]
            folders = {path.resolve() for path in named if _is_folder(path)}
            files = [file for path in named for file in _files_at(path)]
            return open_files([(file, reading) for file in files], folders)
    return from_arrays(images, axes=axes, channels=reading.channels)


def open_files(files: Sequence[tuple[Path, Reading]], whole_folders: set[Path]) -> ImageGroup:
    """Return the images in some files. A volume that lies in several files comes only once."""
    open_plainly = cache(open_file)
    joined = names.join([path for path, reading in files if reading.joins], open_plainly)
    group: list[Member] = []
    taken: set[Path] = set()
    for path, reading in files:
        if path in taken:
            continue
        members = _members(path, reading, joined.get(path))
        for volume in {member.volume for member in members}:
            taken.update(volume.files if volume else ())
        if path.parent in whole_folders:
            members = [replace(one, from_folder=True) for one in members]
        group += members
    return group


def open_file(path: Path) -> ImageGroup:
    """Return the images in a file. A broken one gives an image that says why when it is read."""
    return _members(path, Reading())


def unreadable(name: str, shape: tuple[int, int], path: Path, reason: str) -> Member:
    """Return an image that raises an error, with this reason, when it is read."""

    def fail(*_: object) -> Any:
        raise UnreadableImageError(reason)

    return Member(name, shape, fail, fail, path)


def image_files(folder: Path) -> list[Path]:
    """Return the images in a folder in natural order, without hidden files or previews.

    Videos count only in a folder without pictures: beside a phone's photos they would swamp them.
    """
    paths = _visible(folder)
    suffixes = OPENERS.keys() - VIDEO_SUFFIXES
    pictures = [path for path in paths if path.suffix.lower() in suffixes and not _is_folder(path)]
    found = [path for path in pictures if not (is_overview(path) or names.is_preview(path))]
    found = found or [path for path in pictures if not is_overview(path)]
    return found or [path for path in paths if path.suffix.lower() in VIDEO_SUFFIXES]


def input_files(folder: Path) -> list[Path]:
    """Return a folder's `image_files` without our own exports, unless it holds nothing else."""
    files = image_files(folder)
    return [path for path in files if not was_written_by_us(path)] or files


def is_zarr(path: Path) -> bool:
    """Say whether a path is OME-Zarr, or an image within that: a folder that counts as a file."""
    is_within = any(parent.suffix.lower() == ".zarr" for parent in path.parents)
    return path.suffix.lower() == ".zarr" or (is_within and path.is_dir())


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not is_zarr(path)


def _visible(folder: Path) -> list[Path]:
    try:
        paths = [path for path in folder.iterdir() if not path.name.startswith(".")]
    except OSError as error:
        raise CosegError(f"Cannot read the folder {folder}: {cause(error)}.") from error
    return natsorted(sorted(paths), key=lambda path: path.name, alg=ns.IGNORECASE | ns.PATH)


def _files_at(path: Path) -> list[Path]:
    """Return a file or a folder's images, with those that cannot be read, to name them."""
    if not _is_folder(path):
        return [path.parent.resolve() / path.name]
    files, everything = input_files(path), _visible(path)
    stems = {file.stem for file in files}  # A raw photo beside its JPEG is no loss.
    files += [x for x in everything if x.suffix.lower() in UNSUPPORTED and x.stem not in stems]
    if not files:
        hint = ""
        if any(child.is_dir() for child in everything):
            hint = " Its subfolders are not searched: name one, or use coseg run --each-folder."
        raise CosegError(f"There are no images in the folder {path}.{hint}")
    videos = [x.name for x in everything if x.suffix.lower() in VIDEO_SUFFIXES and x not in files]
    if videos:
        message = f"Videos beside pictures are left out: {listed(videos)}. Name one to mask it."
        warnings.warn(message, CosegWarning, stacklevel=1)
    return [path.resolve() / file.name for file in files]


def _members(path: Path, reading: Reading, joined: Volume | None = None) -> list[Member]:
    try:
        volumes = [joined] if joined else open_volumes(path)
        if not volumes and reading.channels is None:
            readers = partial(read_image, path), partial(read_raw, path)
            return [Member(path.name, read_shape(path), *readers, path)]
        volumes = [_as_told(volume, reading) for volume in volumes]
        volumes = volumes or [_picture(path, reading.channels)]
    except CosegError as error:
        return [unreadable(path.name, (0, 0), path, str(error))]
    return [member for volume in volumes for member in from_volume(volume)]


def _as_told(volume: Volume, reading: Reading) -> Volume:
    """Axes are told for stacks, so a single plane beside them keeps its own."""
    is_plane = volume.axes in ("YX", "YXS") and len(reading.axes or "") > len(volume.axes)
    return volume.at_level(reading.level).as_told(
        None if is_plane else reading.axes, reading.channels
    )


def _picture(path: Path, channels: tuple[int, ...] | None) -> Volume:
    """Return a plain picture as a volume, so that some of its colours can be chosen."""
    first = read_raw(path)
    data = LazyArray(first.shape, first.dtype, lambda key: read_raw(path)[key])
    return Volume(data, "YXS", path.name, path, channels)
