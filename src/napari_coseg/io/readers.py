"""Make a group of whatever the user names: a folder, files, or arrays."""

import os
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from natsort import natsorted, ns

from napari_coseg.errors import CosegError, UnreadableImageError, cause
from napari_coseg.images.group import ImageGroup, Member, from_arrays, from_volume
from napari_coseg.images.volume import LazyArray, Volume, parse_channels
from napari_coseg.io.decoding import read_image, read_raw, read_shape
from napari_coseg.io.overview import is_overview
from napari_coseg.io.ownership import was_written_by_us
from napari_coseg.io.volumes import OPENERS, VIDEO_SUFFIXES, open_volumes


def open_group(images: Any, axes: str | None = None, channels: Any = None) -> ImageGroup:
    """Make a group of a folder, a file, several of those, a list of arrays, or a stack.

    `axes` overrules those that files name for themselves. `channels` picks some of C, or of RGB.
    """
    chosen = parse_channels(channels)
    if isinstance(images, str | os.PathLike):
        images = [images]
    if not hasattr(images, "shape"):
        images = list(images)
        if images and all(isinstance(image, Member) for image in images):
            return list(images)
        if images and all(isinstance(image, str | os.PathLike) for image in images):
            paths = (Path(image).expanduser() for image in images)
            return [member for path in paths for member in _open_path(path, axes, chosen)]
    return from_arrays(images, axes=axes, channels=chosen)


def open_file(
    path: Path,
    axes: str | None = None,
    channels: tuple[int, ...] | None = None,
    *,
    from_folder: bool = False,
) -> ImageGroup:
    """Return the images in a file. A broken one gives an image that says why when it is read."""
    return [replace(member, from_folder=from_folder) for member in _members(path, axes, channels)]


def _members(path: Path, axes: str | None, channels: tuple[int, ...] | None) -> ImageGroup:
    try:
        volumes = open_volumes(path)
        if not volumes and channels is None:
            readers = partial(read_image, path), partial(read_raw, path)
            return [Member(path.name, read_shape(path), *readers, path)]
        volumes = [volume.as_told(axes, channels) for volume in volumes] or [
            _picture(path, channels)
        ]
    except CosegError as error:
        return [unreadable(path.name, (0, 0), path, str(error))]
    return [member for volume in volumes for member in from_volume(volume)]


def unreadable(name: str, shape: tuple[int, int], path: Path, reason: str) -> Member:
    """Return an image that raises an error, with this reason, when it is read."""

    def fail(*_: object) -> Any:
        raise UnreadableImageError(reason)

    return Member(name, shape, fail, fail, path)


def image_files(folder: Path) -> list[Path]:
    """Return the images in a folder in natural order, without hidden files or our overview.

    Videos count only in a folder without pictures: beside a phone's photos they would swamp them.
    """
    try:
        paths = [path for path in folder.iterdir() if not path.name.startswith(".")]
    except OSError as error:
        raise CosegError(f"Cannot read the folder {folder}: {cause(error)}.") from error
    suffixes = OPENERS.keys() - VIDEO_SUFFIXES
    pictures = [path for path in paths if path.suffix.lower() in suffixes and not path.is_dir()]
    found = [path for path in pictures if not is_overview(path)] + list(filter(is_zarr, paths))
    found = found or [path for path in paths if path.suffix.lower() in VIDEO_SUFFIXES]
    return natsorted(sorted(found), key=lambda path: path.name, alg=ns.IGNORECASE | ns.PATH)


def input_files(folder: Path) -> list[Path]:
    """Return a folder's `image_files` without our own exports, unless it holds nothing else."""
    files = image_files(folder)
    return [path for path in files if not was_written_by_us(path)] or files


def is_zarr(path: Path) -> bool:
    """Say whether a path is an OME-Zarr image, which is a folder that counts as a file."""
    return path.suffix.lower() == ".zarr"


def _open_path(path: Path, axes: str | None, channels: tuple[int, ...] | None) -> ImageGroup:
    is_folder = path.is_dir() and not is_zarr(path)
    files = input_files(path) if is_folder else [path]
    if not files:
        hint = ""
        if any(child.is_dir() for child in path.iterdir()):
            hint = " Its subfolders are not searched: name one, or use coseg run --each-folder."
        raise CosegError(f"There are no images in the folder {path}.{hint}")
    resolved = (file.parent.resolve() / file.name for file in files)
    return [m for file in resolved for m in open_file(file, axes, channels, from_folder=is_folder)]


def _picture(path: Path, channels: tuple[int, ...] | None) -> Volume:
    """Return a plain picture as a volume, so that some of its colours can be chosen."""
    first = read_raw(path)
    data = LazyArray(first.shape, first.dtype, lambda key: read_raw(path)[key])
    return Volume(data, "YXS", path.name, path, channels)
