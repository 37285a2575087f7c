"""Make a group of whatever the user names: a folder, files, or arrays."""

import os
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

from natsort import natsorted, ns

from napari_coseg.errors import CosegError, UnreadableImageError, cause
from napari_coseg.group import ImageGroup, Member, from_arrays, from_volume
from napari_coseg.io.decoding import SUFFIXES, read_image, read_raw, read_shape
from napari_coseg.io.overview import is_overview
from napari_coseg.io.volumes import VIDEO_SUFFIXES, open_volumes
from napari_coseg.volume import LazyArray, Volume, parse_channels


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
            files = _files(Path(image).expanduser() for image in images)
            return [member for path in files for member in open_file(path, axes, chosen)]
    return from_arrays(images, axes=axes, channels=chosen)


def open_file(
    path: Path, axes: str | None = None, channels: tuple[int, ...] | None = None
) -> ImageGroup:
    """Return the images in a file. A broken one gives an image that says why when it is read."""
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
    pictures = [path for path in paths if path.suffix.lower() in SUFFIXES and not path.is_dir()]
    found = [path for path in pictures if not is_overview(path)] + list(filter(is_zarr, paths))
    found = found or [path for path in paths if path.suffix.lower() in VIDEO_SUFFIXES]
    return natsorted(sorted(found), key=lambda path: path.name, alg=ns.IGNORECASE | ns.PATH)


def is_zarr(path: Path) -> bool:
    """Say whether a path is an OME-Zarr image, which is a folder that counts as a file."""
    return path.suffix.lower() == ".zarr"


def _files(paths: Iterable[Path]) -> list[Path]:
    files = []
    for path in paths:
        found = image_files(path) if path.is_dir() and not is_zarr(path) else [path]
        if not found:
            nested = any(child.is_dir() for child in path.iterdir())
            hint = (
                " Its subfolders are not searched: name one, or use coseg run --each-folder."
                if nested
                else ""
            )
            raise CosegError(f"There are no images in the folder {path}.{hint}")
        files += [file.parent.resolve() / file.name for file in found]
    return files


def _picture(path: Path, channels: tuple[int, ...] | None) -> Volume:
    """Return a plain picture as a volume, so that some of its colours can be chosen."""
    first = read_raw(path)
    data = LazyArray(first.shape, first.dtype, lambda key: read_raw(path)[key])
    return Volume(data, "YXS", path.name, path, channels)
