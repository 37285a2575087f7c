"""Where unsaved work is kept, so that it can be offered back after a crash."""

import os
import uuid
from pathlib import Path

import platformdirs
import xxhash

from napari_coseg.arrays import digest
from napari_coseg.errors import UnreadableImageError
from napari_coseg.group import ImageGroup
from napari_coseg.io.projects import SUFFIX


class Recovery:
    """One viewer's file for one group. No viewer overwrites another's, earlier or concurrent."""

    def __init__(self, group: ImageGroup) -> None:
        named = os.environ.get("COSEG_RECOVERY")
        default = platformdirs.user_state_path("napari-coseg")
        self._folder, self._key = Path(named).expanduser() if named else default, _key(group)
        self.path = self._folder / f"{self._key}-{uuid.uuid4().hex}{SUFFIX}"

    def latest_other(self) -> Path | None:
        """Return the newest unsaved work on the same images."""
        others = set(self._folder.glob(f"{self._key}-*{SUFFIX}")) - {self.path}
        return max(others, key=lambda path: path.stat().st_mtime, default=None)


def _key(group: ImageGroup) -> str:
    """Know files by their folder, so that adding one hides nothing, and arrays by their first."""
    first = group[0]
    if first.path is not None:
        return xxhash.xxh3_64_hexdigest(os.fsencode(first.path.parent))
    try:
        content = digest(first.read((32, 32)))
    except UnreadableImageError:
        content = ""
    return xxhash.xxh3_64_hexdigest(f"{len(group)}{first.shape}{content}".encode())
