"""Make a group of whatever the user names: a folder, files, or arrays."""

import os
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

from natsort import natsorted, ns

from napari_coseg.errors import CosegError, UnreadableImageError, cause
from napari_coseg.group import ImageGroup, Member, from_arrays
from napari_coseg.io.decoding import SUFFIXES, read_image, read_shape
from napari_coseg.io.overview import is_overview


def open_group(images: Any) -> ImageGroup:
    """Make a group of a folder, a file, several of those, a list of arrays, or a stack."""
    if isinstance(images, str | os.PathLike):
        images = [images]
    if not hasattr(images, "shape"):
        images = list(images)
        if images and all(isinstance(image, Member) for image in images):
            return list(images)
        if images and all(isinstance(image, str | os.PathLike) for image in images):
            return [_member(path) for path in _files(Path(image).expanduser() for image in images)]
    return from_arrays(images)


def image_files(folder: Path) -> list[Path]:
    """Return the images in a folder in natural order, without hidden files or our overview."""
    try:
        paths = [
            path
            for path in folder.iterdir()
            if path.suffix.lower() in SUFFIXES and not path.name.startswith(".")
            if not path.is_dir() and not is_overview(path)
        ]
    except OSError as error:
        raise CosegError(f"Cannot read the folder {folder}: {cause(error)}.") from error
    return natsorted(sorted(paths), key=lambda path: path.name, alg=ns.IGNORECASE | ns.PATH)


def _files(paths: Iterable[Path]) -> list[Path]:
    files = []
    for path in paths:
        found = image_files(path) if path.is_dir() else [path]
        if not found:
            nested = any(child.is_dir() for child in path.iterdir())
            hint = " Its subfolders are not searched: name one of them." if nested else ""
            raise CosegError(f"There are no images in the folder {path}.{hint}")
        files += [file.parent.resolve() / file.name for file in found]
    return files


def _member(path: Path) -> Member:
    try:
        shape = read_shape(path)
    except UnreadableImageError:  # Reading it will say why, in its turn.
        shape = (0, 0)
    return Member(path.name, shape, partial(read_image, path), path)
