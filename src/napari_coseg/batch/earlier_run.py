"""Clear a run's folder of what an earlier run left and that no longer fits, losing nobody's work.

An untouched result of an image that is gone is removed. An edited one, and the result of an image
that is merely not in this run, goes to set-aside/<the image's digest>/. It returns from there,
under whatever name the image then has, when the image does.
"""

import contextlib
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import count
from pathlib import Path

from napari_coseg.errors import CosegError, cause
from napari_coseg.files import file_digest
from napari_coseg.images.group import ImageGroup
from napari_coseg.io import links, overview, ownership, runs
from napari_coseg.io.links import Entry
from napari_coseg.io.mask_files import Target
from napari_coseg.io.projects import read_index

SUMMARIES = (runs.TABLE, runs.MEASUREMENTS, runs.SUMMARY, runs.SETTINGS, overview.FILE_NAME)
"""The files that concern the whole group."""


def beside(path: Path) -> Path:
    """Return where a summary goes while an edited one has its name."""
    return path.with_stem(f"{path.stem}.new")


def files_of(name: str) -> list[Path]:
    """Return the files of an input whose mask has this name, from the run's folder."""
    instances = Path(runs.INSTANCES, name).with_suffix(".tif")
    return [Path(runs.MASKS, name), Path(runs.CLASSES, name), instances]


class EarlierRun:
    """What the folder's run.coseg says of the files that are there."""

    def __init__(self, out: Path, group: ImageGroup, targets: Sequence[Target]) -> None:
        self._out, self._group, self._targets = out, group, targets
        self._entries: list[Entry] = []
        self.set_aside: list[Path] = []
        """Where files have been moved to."""
        if (out / runs.RUN).exists():
            index = read_index(out / runs.RUN)
            if index["version"] >= 3 and index["finished_run"] is None:
                raise CosegError(f"{out / runs.RUN} is a saved project. Choose another folder.")
            self._entries = index["images"]

    @cached_property
    def _places(self) -> dict[int, int]:
        """Found late, since it may take the digest of every image."""
        return links.match(self._entries, self._group)

    def mask_digests(self) -> dict[int, str]:
        """Return the digest of the mask that was last written for each image."""
        entries = {index: self._entries[number] for number, index in self._places.items()}
        return {i: entry["mask_digest"] for i, entry in entries.items() if "mask_digest" in entry}

    def clear(self) -> None:
        """Remove or set aside the summaries, and the files that belong to no image of this run."""
        knows_its_own = (self._out / ownership.RECEIPTS).exists()
        for path in (self._out / name for name in SUMMARIES):
            if self._entries and not knows_its_own and path.exists():  # It may have been edited.
                self._move_aside(path, Path("earlier", path.name))
            ownership.remove_if_ours(path)
            ownership.remove_if_ours(beside(path))
        for name, source, is_left_out in self._misfits():
            for relative in files_of(name):
                path = self._out / relative
                if path.exists() and (is_left_out or not ownership.is_ours(path)):
                    self._move_aside(path, source / relative)
                ownership.remove_if_ours(path)

    def bring_back(self) -> None:
        """Return the files that were set aside for this run's images."""
        aside = self._out / runs.SET_ASIDE
        for target in self._targets if aside.is_dir() else ():
            with contextlib.suppress(CosegError):
                own = aside / self._group[target.indices[0]].source_digest()
                for relative in files_of(target.name):
                    self._bring_back(own / relative.parent, self._out / relative)
        for folder in [*sorted(aside.rglob("*"), reverse=True), aside]:
            with contextlib.suppress(OSError):
                folder.rmdir()  # Only if it is an empty folder.

    def _bring_back(self, folder: Path, path: Path) -> None:
        found = sorted(folder.glob(f"*{path.suffix}"))
        if len(found) == 1 and ownership.may_write(path):
            path.parent.mkdir(exist_ok=True)
            found[0].replace(path)
            self.set_aside = [moved for moved in self.set_aside if moved != found[0]]

    def _misfits(self) -> Iterator[tuple[str, str, bool]]:
        """Yield each mask's name that no longer goes with its image, that image's digest, and
        whether the image is still there but left out of this run."""
        name_of = {index: target.name for target in self._targets for index in target.indices}
        numbers: dict[str, list[int]] = {}
        for number, entry in enumerate(self._entries):
            numbers.setdefault(_mask_name(entry), []).append(number)
        for name, of_file in numbers.items():
            now = [self._places.get(number) for number in of_file]
            if any(index is None or name_of[index] != name for index in now):
                entry, index = self._entries[of_file[0]], now[0]
                source = entry.get("digest", "unknown") if index is None else self._digest(index)
                yield name, Path(source).name, index is None and self._is_still_there(entry)

    def _digest(self, index: int) -> str:
        return self._group[index].source_digest()

    def _is_still_there(self, entry: Entry) -> bool:
        path = self._out / entry.get("path", "")
        with contextlib.suppress(OSError):
            return "path" in entry and (path.is_dir() or file_digest(path) == entry.get("digest"))
        return False

    def _move_aside(self, path: Path, relative: Path) -> None:
        wanted = self._out / runs.SET_ASIDE / relative
        numbered = (wanted.with_stem(f"{wanted.stem} ({number})") for number in count(2))
        place = next(p for p in numbered if not p.exists()) if wanted.exists() else wanted
        try:
            place.parent.mkdir(parents=True, exist_ok=True)
            path.rename(place)
        except OSError as error:
            raise CosegError(f"Cannot move {path} aside: {cause(error)}.") from error
        self.set_aside.append(place)


def _mask_name(entry: Entry) -> str:
    """Versions 1 and 2 did not record it, but named a mask after its file."""
    source = Path(entry.get("path", entry["name"]))
    usual = source.stem + (".png" if entry["name"] == source.name else ".tif")
    return Path(entry.get("mask", usual)).name
