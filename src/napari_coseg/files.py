"""Write a file so that it is either whole or not there."""

import uuid
from pathlib import Path

from napari_coseg.errors import CosegError, cause


def write_atomically(path: Path, content: bytes) -> None:
    """Write to a hidden neighbour, then move it into place."""
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            partial.write_bytes(content)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise CosegError(f"Cannot write {path}: {cause(error)}.") from error
