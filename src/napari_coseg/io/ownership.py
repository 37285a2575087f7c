"""The rule for writing: what we did not write, or somebody has changed since, is never replaced.

A mask shows by its signature that it is ours. For any other file, a hidden folder beside it holds
a receipt: the digest of what we wrote.
"""

import contextlib
from collections.abc import Callable
from pathlib import Path

from napari_coseg.errors import CosegError
from napari_coseg.files import Content, bytes_digest, file_digest, write_atomically
from napari_coseg.images.group import ImageGroup
from napari_coseg.io.signatures import Signature, pixel_digest, read_signature

RECEIPTS = ".napari-coseg"


def was_written_by_us(path: Path) -> bool:
    """Say whether we wrote a file, even if it has been changed since."""
    return _receipt(path).exists() or read_signature(path) is not None


def is_ours(path: Path, origin: str = "") -> bool:
    """Say whether a file is as we wrote it. An exported mask must also be of this `origin`."""
    signature = read_signature(path)
    if signature:
        return signature.origin in ("", origin) and signature.pixels == pixel_digest(path)
    with contextlib.suppress(OSError):
        return file_digest(path) in _receipt(path).read_text("ascii", "replace").split()
    return False


def may_write(path: Path, origin: str = "") -> bool:
    """Say whether writing a file would lose nobody's work."""
    return not path.exists() or is_ours(path, origin)


def require_may_write(path: Path) -> None:
    """Raise an error that names the cause, unless `may_write`."""
    if not may_write(path):
        cause = "has been changed since we wrote it" if was_written_by_us(path) else "exists"
        raise CosegError(f"{path} {cause}, and would be replaced. Choose another name.")


def write(path: Path, content: bytes, *, overwrite: bool = False, durable: bool = False) -> None:
    """Write a file and its receipt. `overwrite` is for when the user has been asked."""
    if not overwrite:
        require_may_write(path)
    new = bytes_digest(content)
    if is_ours(path):  # If we are killed now, either content is ours.
        write_atomically(_receipt(path), f"{file_digest(path)} {new}".encode())
    write_atomically(path, content, durable=durable)
    write_atomically(_receipt(path), new.encode())


def write_signed(
    path: Path, signature: Signature, encode: Callable[[], Content], *, overwrite: bool = False
) -> bool:
    """Write a mask if that is allowed, and say whether the file now holds these pixels."""
    if not (overwrite or may_write(path, signature.origin)):
        return pixel_digest(path) == signature.pixels
    if overwrite or read_signature(path) != signature:
        write_atomically(path, encode())
    return True


def remove_if_ours(path: Path) -> None:
    """Remove a file of ours that nobody has changed."""
    if may_write(path):
        path.unlink(missing_ok=True)
        _receipt(path).unlink(missing_ok=True)


def check_not_input(group: ImageGroup, *paths: Path) -> None:
    """Raise an error if writing any of these files would replace one of the group's images."""
    if not any(path.exists() for path in paths):
        return
    volumes = {member.volume for member in group if member.volume}
    files = {member.path for member in group if member.path}.union(*(one.files for one in volumes))
    inputs = {_inode(path) for path in files} - {None}
    for path in paths:
        if _inode(path) in inputs:
            raise CosegError(f"The input {path} would be overwritten. Choose another place.")


def _inode(path: Path) -> tuple[int, int] | None:
    """Know a file by what the disk calls it, which sees through links and letter case."""
    with contextlib.suppress(OSError):
        status = path.stat()
        return status.st_dev, status.st_ino
    return None


def _receipt(path: Path) -> Path:
    return path.parent / RECEIPTS / path.name
