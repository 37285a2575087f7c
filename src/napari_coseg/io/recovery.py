"""Unsaved work, kept so that it can be offered back when the same images are next opened."""

import contextlib
import os
import uuid
from dataclasses import replace
from pathlib import Path

import platformdirs

from napari_coseg.document.work import Work
from napari_coseg.errors import CosegError
from napari_coseg.files import write_atomically
from napari_coseg.images.group import ImageGroup
from napari_coseg.io import links
from napari_coseg.io.projects import SUFFIX, Project, encode_project, open_project, read_index


class Recovery:
    """One document's file. No viewer overwrites another's, earlier or concurrent."""

    def __init__(self) -> None:
        named = os.environ.get("COSEG_RECOVERY")
        folder = Path(named).expanduser() if named else platformdirs.user_state_path("napari-coseg")
        self.path = folder / f"{uuid.uuid4().hex}{SUFFIX}"

    def keep(self, group: ImageGroup, work: Work) -> None:
        """Write the work."""
        write_atomically(self.path, encode_project(Project(group, work), self.path), durable=True)

    def clear(self) -> None:
        """Remove the file, since the work is saved or undone."""
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            self.path.unlink()

    def find_other(self, group: ImageGroup) -> Path | None:
        """Return the newest other file that holds work on any of these images."""
        others = set(self.path.parent.glob(f"*{SUFFIX}")) - {self.path}
        found = {}
        for path in others:
            with contextlib.suppress(CosegError, OSError):
                if _concerns(path, group):
                    found[path] = path.stat().st_mtime
        return max(found, key=found.__getitem__, default=None)


def remove_work_on(path: Path, group: ImageGroup) -> None:
    """Take the work on these images out of a recovery file. Work on others stays."""
    work = open_project(path, group).work
    if work.detached:
        rest = replace(Work(), class_names=work.class_names, detached=work.detached)
        write_atomically(path, encode_project(Project([], rest), path), durable=True)
    else:
        path.unlink(missing_ok=True)


def _concerns(path: Path, group: ImageGroup) -> bool:
    index = read_index(path)
    entries = index["images"]
    worked_on = {int(number) for names in index["maps"].values() for number in names}
    worked_on |= {n for n, e in enumerate(entries) if e.get("absent") or e.get("present")}
    # Versions 1 and 2 have the digest of only the first of the images in memory.
    relevant = sorted(worked_on | {0})
    matched = links.match([entries[number] for number in relevant], group, decode=False)
    return any(relevant[number] in worked_on for number in matched)
