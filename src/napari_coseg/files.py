"""Files: writing them whole or not at all, linking to them, and naming their content."""

import hashlib
import os
import uuid
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

import xxhash
from natsort import natsorted

from napari_coseg.errors import CosegError, cause

PARTIAL = f".{'[0-9a-f]' * 32}.partial"
"""Matches a file that is being written, or whose process was killed meanwhile."""
Content = bytes | Callable[[BinaryIO], object]
"""A file's bytes or, if they are too many to hold, a function that writes them."""


def write_atomically(path: Path, content: Content, *, durable: bool = False) -> None:
    """Write to a hidden neighbour, then move it into place. `durable` outlasts a power cut too."""
    partial = path.parent / f".{uuid.uuid4().hex}.partial"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                if callable(content):
                    content(file)
                else:
                    file.write(content)
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise CosegError(f"Cannot write {path}: {cause(error)}.") from error


def remove_partial_files(folder: Path) -> None:
    """Remove what `write_atomically` left in a folder when its process was killed."""
    for path in folder.glob(PARTIAL):
        path.unlink(missing_ok=True)


def link(path: Path, folder: Path) -> str:
    """Return a file's path from a folder. It starts with a dot, so no spreadsheet computes it."""
    try:
        relative = Path(os.path.relpath(path.parent.resolve() / path.name, folder.resolve()))
    except ValueError:  # On another drive.
        return path.as_posix()
    return ("" if relative.parts[:1] == ("..",) else "./") + relative.as_posix()


def check_writable(folder: Path) -> None:
    """Raise an error if files cannot be made in a folder. Leaves nothing behind."""
    try:
        existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
        if not existing.is_dir():
            raise CosegError(f"Cannot write to {folder}: {existing} is a file, not a folder.")
        # On Windows, tempfile would try new names for ever in a folder that is forbidden.
        probe = existing / f".coseg-{uuid.uuid4().hex}"
        probe.touch(exist_ok=False)
        probe.unlink()
    except OSError as error:
        raise CosegError(f"Cannot write to {folder}: {cause(error)}.") from error


def bytes_digest(content: bytes) -> str:
    """Return what `file_digest` gives for a file of this content."""
    return xxhash.xxh3_64_hexdigest(content)


def subfolders(folder: Path) -> list[Path]:
    """Return a folder's subfolders in natural order, without hidden ones."""
    try:
        return natsorted(p for p in folder.iterdir() if p.is_dir() and not p.name.startswith("."))
    except OSError as error:
        raise CosegError(f"Cannot read the folder {folder}: {cause(error)}.") from error


def file_digest(path: Path) -> str:
    """Return a short name for a file's content. The file is read again only if it has changed."""
    status = path.stat()
    return _digest(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)


@lru_cache(maxsize=100_000)
def _digest(path: Path, *_status: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_64).hexdigest()
