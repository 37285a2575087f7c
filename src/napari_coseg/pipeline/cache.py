"""Arrays on disk: features and finished masks, bounded in size and shared between runs."""

import contextlib
import io
import os
import zipfile
from collections.abc import Callable, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs

from napari_coseg.arrays import Array
from napari_coseg.errors import CosegError
from napari_coseg.files import PARTIAL, write_atomically

_SUFFIX = ".features.npz"


class Store:
    """A file for each key, written whole or not at all. A damaged one counts as missing."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def read(self, key: str) -> dict[str, Array] | None:
        """Return an entry's arrays."""
        damage = OSError, ValueError, TypeError, EOFError, RuntimeError, zipfile.BadZipFile
        with contextlib.suppress(*damage), self._path(key).open("rb") as file:
            return dict(np.lib.npyio.NpzFile(file)) or None  # The archive has checksums.
        return None

    def write(self, key: str, arrays: Mapping[str, Any]) -> None:
        """Store an entry."""
        buffer = io.BytesIO()
        np.savez(buffer, **arrays)
        write_atomically(self._path(key), buffer.getvalue())

    def keys(self) -> set[str]:
        """Return the key of each entry."""
        return {path.name.removesuffix(_SUFFIX) for path in self.folder.glob(f"*{_SUFFIX}")}

    def keep_only(self, keys: set[str]) -> None:
        """Remove every other entry."""
        for key in self.keys() - keys:
            self._path(key).unlink(missing_ok=True)

    def _path(self, key: str) -> Path:
        return self.folder / f"{key}{_SUFFIX}"


class Cache(Store):
    """The user's cache, in COSEG_CACHE or the system's place. The least recently used go first."""

    def __init__(self) -> None:
        named = os.environ.get("COSEG_CACHE")
        super().__init__(
            Path(named).expanduser().absolute()
            if named
            else platformdirs.user_cache_path("napari-coseg")
        )
        megabytes = os.environ.get("COSEG_CACHE_MB") or "2000"
        if not megabytes.isdecimal():
            raise CosegError(f"COSEG_CACHE_MB must be a whole number, not {megabytes!r}.")
        self.limit = int(megabytes) * 10**6
        self._room = 0

    def get(self, key: str, compute: Callable[[], Array]) -> Array:
        """Return the stored array, or compute and store it."""
        entry = self.read(key) or {}
        if "features" not in entry:
            entry = {"features": compute()}
            self.write(key, entry)
        return entry["features"]

    def read(self, key: str) -> dict[str, Array] | None:
        with contextlib.suppress(OSError):
            os.utime(self._path(key))
        return super().read(key)

    def write(self, key: str, arrays: Mapping[str, Any]) -> None:
        with contextlib.suppress(CosegError, OSError):  # A run needs no cache to succeed.
            super().write(key, arrays)
            self._room -= self._path(key).stat().st_size
            if self._room < 0:
                self._prune()

    def _prune(self) -> None:
        """Make a tenth of the limit free, so that the folder is listed only now and then."""
        entries = []
        for path in chain(self.folder.glob(f"*{_SUFFIX}"), self.folder.glob(PARTIAL)):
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
