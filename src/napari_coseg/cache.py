"""Backbone features on disk, bounded in size and shared between runs."""

import contextlib
import io
import os
import zipfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import platformdirs

from napari_coseg.arrays import Array
from napari_coseg.errors import CosegError
from napari_coseg.files import write_atomically

_SUFFIX = ".features.npz"


def cache_folder() -> Path:
    """Return the folder named by COSEG_CACHE, or else the system's place for caches."""
    named = os.environ.get("COSEG_CACHE")
    return Path(named).expanduser() if named else platformdirs.user_cache_path("napari-coseg")


class FeatureCache:
    """One file an entry. The least recently used go first; a damaged one is computed again."""

    def __init__(self) -> None:
        self.folder = cache_folder()
        megabytes = os.environ.get("COSEG_CACHE_MB") or "2000"
        if not megabytes.isdecimal():
            raise CosegError(f"COSEG_CACHE_MB must be a whole number, not {megabytes!r}.")
        self.limit = int(megabytes) * 10**6
        self._room = 0

    def get(self, key: str, compute: Callable[[], Array]) -> Array:
        """Return the stored array, or compute and store it."""
        path = self.folder / f"{key}{_SUFFIX}"
        with contextlib.suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
            with path.open("rb") as file:
                stored: Array = np.load(file)["features"]  # The archive has a checksum.
            with contextlib.suppress(OSError):
                os.utime(path)
            return stored
        features = compute()
        buffer = io.BytesIO()
        np.savez(buffer, features=features)
        with contextlib.suppress(CosegError, OSError):  # A run needs no cache to succeed.
            write_atomically(path, buffer.getvalue())
            self._room -= buffer.tell()
            if self._room < 0:
                self._prune()
        return features

    def _prune(self) -> None:
        """Make a tenth of the limit free, so that the folder is listed only now and then."""
        entries = []
        for path in self.folder.glob(f"*{_SUFFIX}"):
            with contextlib.suppress(FileNotFoundError):  # Another run was first.
                status = path.stat()
                entries.append((status.st_mtime, status.st_size, path))
        used = sum(size for _, size, _ in entries)
        for _, size, path in sorted(entries):
            if used <= 0.9 * self.limit:
                break
            path.unlink(missing_ok=True)
            used -= size
        self._room = min(self.limit - used, self.limit // 10)
