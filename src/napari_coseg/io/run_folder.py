"""Write a run's folder of results: masks, tables, an overview, the settings and a project."""

import contextlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from napari_coseg import objects
from napari_coseg.arrays import Array, Bytes, Packed
from napari_coseg.cache import Store
from napari_coseg.errors import CosegError, UnreadableImageError
from napari_coseg.files import (
    check_writable,
    file_digest,
    link,
    remove_partial_files,
    write_atomically,
)
from napari_coseg.group import ImageGroup
from napari_coseg.io import overview, settings_file
from napari_coseg.io.exports import as_classes, as_mask, check_not_input, default_name
from napari_coseg.io.maps import read_target
from napari_coseg.io.mask_files import (
    Target,
    targets,
    was_edited,
    write_stack_unless_edited,
    write_unless_edited,
)
from napari_coseg.io.projects import Project, save_project
from napari_coseg.io.tables import write_table
from napari_coseg.outcomes import Outcome, Wanted, finish
from napari_coseg.pipeline import Pipeline, Verdict

MASKS, CLASSES, INSTANCES = "masks", "classes", "instances"
TABLE, MEASUREMENTS, SETTINGS = "images.csv", "measurements.csv", "settings.json"
RUN, PROJECT = "run.coseg", "project.coseg"
"""A run describes itself in RUN. The viewer saves corrections as PROJECT, which no run touches."""
_COLUMNS = ("input", "mask", "area", "confidence", "absent", "plane", "note")
_EDITED = "edited, so not replaced"
_STRANGER = "stranger: it lacks the object that the others share"
_JOURNAL = ".resume"
_OUR_MARKS = {
    TABLE: "confidence",
    SETTINGS: settings_file.KIND,
    overview.FILE_NAME: overview.MARK,
}


@dataclass(frozen=True)
class Report:
    """What a run did."""

    written: int
    empty: int
    strangers: int
    kept: list[Path]
    """Files left as they were, because someone had edited them."""
    failures: list[str]
    verdict: Verdict


def write_run(pipeline: Pipeline, out: Path, *, instances: bool = False) -> Report:
    """Mask every image of a group, writing each file as soon as its masks are made.

    Masks that an earlier run into this folder made from the same inputs are not made again.
    """
    files = targets(pipeline.group)
    _check(pipeline.group, out, files)
    run = _Run(pipeline, out, instances)
    target_of = {index: target for target in files for index in target.indices}
    waiting: dict[str, dict[int, Outcome]] = {}
    journal = Store(out / _JOURNAL)
    for index, outcome in finish(pipeline, Wanted(pieces=instances), run.failures, journal):
        target = target_of[index]
        waiting.setdefault(target.stem, {})[index] = outcome
        if len(waiting[target.stem]) == len(target.indices):
            run.write(target, waiting.pop(target.stem))
    for target in files:
        if target.stem in waiting:  # A stack with unreadable planes.
            run.write(target, waiting[target.stem])
    report = run.finish(target_of)
    for folder in ("", MASKS, CLASSES, INSTANCES, _JOURNAL):
        remove_partial_files(out / folder)
    return report


def is_run(folder: Path) -> bool:
    """Say whether a folder holds a run's results."""
    return (folder / RUN).exists() or (folder / _JOURNAL).exists()


class _Run:
    """Collects what the tables and the overview need while the masks are written."""

    def __init__(self, pipeline: Pipeline, out: Path, instances: bool) -> None:
        self.pipeline, self.group, self.out, self.instances = (
            pipeline,
            pipeline.group,
            out,
            instances,
        )
        self.failures = dict(pipeline.survey().failures)
        self.confidences: dict[int, float] = {}
        self.strangers: set[int] = set()
        self.areas: dict[int, int] = {}
        self.tiles: dict[int, Bytes] = {}
        self.measured: dict[int, list[objects.Row]] = {}
        self.kept: list[Path] = []

    def write(self, target: Target, outcomes: dict[int, Outcome]) -> None:
        """Write one input's files. If its mask was edited, the rest describe that mask."""
        labels = {index: outcome.labels.unpack for index, outcome in outcomes.items()}
        classes = self.out / CLASSES / target.name
        if len(self.pipeline.classes) > 1:
            self._file(classes, target, labels, as_classes)
        else:
            _remove_if_ours(classes)
        pieces = {index: outcome.pieces for index, outcome in outcomes.items() if outcome.pieces}
        if not self._file(path := self.out / MASKS / target.name, target, labels, as_mask):
            with contextlib.suppress(CosegError):
                edited = read_target(path, target, self.group, "mask")
                labels, pieces = {i: Packed.of(v).unpack for i, v in edited if i in labels}, {}
        stride = len(self.group) // overview.MOST_TILES + 1
        for index, read in labels.items():
            values = read()
            self.areas[index] = int(np.count_nonzero(values))
            self.confidences[index] = outcomes[index].confidence
            if outcomes[index].stranger and not self.areas[index]:
                self.strangers.add(index)
            if index % stride == 0:
                with contextlib.suppress(UnreadableImageError):
                    self.tiles[index] = overview.thumbnail(self.pipeline.photo(index), values)
            if self.instances and index not in pieces:
                pieces[index] = Packed.of(self.pipeline.instances(index, values != 0))
        if self.instances:
            found = objects.gather(self.group, pieces)
            self.measured[target.indices[0]] = found.rows
            numbered = {index: packed.unpack for index, packed in found.labels.items()}
            self._file(self.out / INSTANCES / f"{target.stem}.tif", target, numbered)
        else:
            _remove_if_ours(self.out / INSTANCES / f"{target.stem}.tif")

    def finish(self, target_of: dict[int, Target]) -> Report:
        """Write the files that concern the whole group."""
        pipeline, out, kept = self.pipeline, self.out, set(self.kept)
        rows, written = [], 0
        for index, member in enumerate(self.group):
            name, plane = target_of[index].name, member.name if member.place else ""
            source = link(member.path, out) if member.path else member.name
            if (area := self.areas.get(index)) is None:
                rows.append([source, "", "", "", "", plane, self.failures[index]])
                continue
            is_kept = out / MASKS / name in kept
            note = _EDITED if is_kept else _STRANGER * (index in self.strangers)
            confidence, absent = f"{self.confidences[index]:.3f}", str(not area).lower()
            rows.append([source, f"{MASKS}/{name}", str(area), confidence, absent, plane, note])
            written += not is_kept
        write_table(out / TABLE, _COLUMNS, rows)
        self._measurements()
        write_atomically(out / SETTINGS, settings_file.encode_settings(pipeline.settings))
        names = pipeline.learned.class_names if pipeline.learned else {}
        names = {number: names.get(number, default_name(number)) for number in pipeline.classes}
        project = Project(
            self.group,
            pipeline.settings,
            pipeline.given,
            names,
            self.confidences,
            pipeline.learned,
            strangers=frozenset(self.strangers),
        )
        save_project(project, out / RUN, durable=False)
        if self.tiles:
            captioned = [
                (self.group[index].name, tile) for index, tile in sorted(self.tiles.items())
            ]
            write_atomically(out / overview.FILE_NAME, overview.encode(captioned))
        failures = [message for _, message in sorted(self.failures.items())]
        empty = list(self.areas.values()).count(0)
        return Report(
            written, empty, len(self.strangers), sorted(self.kept), failures, pipeline.verdict()
        )

    def _measurements(self) -> None:
        """Write the table, or remove an earlier run's. One that was edited since is left alone."""
        path, receipt = self.out / MEASUREMENTS, self.out / f".{MEASUREMENTS}.digest"
        if path.exists() and _start_of(receipt) != file_digest(path).encode():
            self.kept += [path] * self.instances
        elif self.instances:
            rows = [row for _, of_one in sorted(self.measured.items()) for row in of_one]
            columns = objects.Objects({}, rows).columns
            write_table(path, list(columns), zip(*columns.values(), strict=True))
            write_atomically(receipt, file_digest(path).encode())
        else:
            path.unlink(missing_ok=True)

    def _file(
        self,
        path: Path,
        target: Target,
        planes: Mapping[int, Callable[[], Array]],
        convert: Callable[[Array], Array] = np.asarray,
    ) -> bool:
        first = self.group[target.indices[0]]

        def plane(number: int) -> Array:
            if read := planes.get(target.indices[number]):
                return convert(read())
            return np.zeros_like(convert(next(iter(planes.values()))()))

        if path.suffix == ".png":
            done = write_unless_edited(path, plane(0))
        else:
            done = write_stack_unless_edited(path, first, plane)
        self.kept += [] if done else [path]
        return done


def _check(group: ImageGroup, out: Path, files: list[Target]) -> None:
    """Fail before the work, if its results could not be written or would replace other files."""
    check_writable(out)
    check_writable(out / MASKS)
    paths = [out / folder / target.name for target in files for folder in (MASKS, CLASSES)]
    paths += [out / INSTANCES / f"{target.stem}.tif" for target in files]
    check_not_input(group, *paths, out / overview.FILE_NAME)
    for name, mark in _OUR_MARKS.items():
        if (out / name).exists() and mark.encode() not in _start_of(out / name):
            raise CosegError(
                f"{out / name} was not written by coseg and would be overwritten. "
                "Choose another output folder."
            )


def _remove_if_ours(path: Path) -> None:
    """Remove an earlier run's file that would no longer fit the masks, unless it was edited."""
    if path.exists() and not was_edited(path):
        path.unlink()


def _start_of(path: Path) -> bytes:
    with contextlib.suppress(OSError), path.open("rb") as file:
        return file.read(200)
    return b""
