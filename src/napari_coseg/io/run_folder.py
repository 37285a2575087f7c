"""Write a run's folder of results: masks, tables, an overview, the settings and a project."""

import contextlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from napari_coseg import objects
from napari_coseg.arrays import Array, Bytes, Packed
from napari_coseg.errors import CosegError
from napari_coseg.files import check_writable, file_digest, link, write_atomically
from napari_coseg.group import ImageGroup
from napari_coseg.io import overview, settings_file
from napari_coseg.io.exports import as_classes, check_not_input, default_name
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
from napari_coseg.pipeline import Pipeline

MASKS, CLASSES, INSTANCES = "masks", "classes", "instances"
TABLE, MEASUREMENTS, SETTINGS = "images.csv", "measurements.csv", "settings.json"
RUN, PROJECT = "run.coseg", "project.coseg"
"""A run describes itself in RUN. The viewer saves corrections as PROJECT, which no run touches."""
_COLUMNS = ("input", "mask", "area", "confidence", "absent", "plane", "note")
_EDITED = "edited, so not replaced"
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
    kept: list[Path]
    """Files left as they were, because someone had edited them."""
    failures: list[str]
    plan: str


def write_run(pipeline: Pipeline, out: Path, *, instances: bool = False) -> Report:
    """Mask every image of a group, writing each file as soon as its masks are made."""
    files = targets(pipeline.group)
    _check(pipeline.group, out, files)
    run = _Run(pipeline, out, instances)
    target_of = {index: target for target in files for index in target.indices}
    waiting: dict[str, dict[int, Packed]] = {}
    for index, refined in pipeline.finish(run.failures):
        target = target_of[index]
        planes = waiting.setdefault(target.stem, {})
        planes[index] = Packed.of(pipeline.labels(index, refined))
        run.confidences[index] = pipeline.confidence(index)
        if len(planes) == len(target.indices):
            run.write(target, waiting.pop(target.stem))
    for target in files:
        if target.stem in waiting:  # A stack with unreadable planes.
            run.write(target, waiting[target.stem])
    return run.finish(target_of)


class _Run:
    """Collects what the tables and the overview need while the masks are written."""

    def __init__(self, pipeline: Pipeline, out: Path, instances: bool) -> None:
        self.pipeline, self.group, self.out, self.instances = (
            pipeline,
            pipeline.group,
            out,
            instances,
        )
        self.failures = dict(pipeline.survey()[1])
        self.confidences: dict[int, float] = {}
        self.areas: dict[int, int] = {}
        self.tiles: dict[int, Bytes] = {}
        self.measured: dict[int, list[objects.Row]] = {}
        self.kept: list[Path] = []

    def write(self, target: Target, labels: dict[int, Packed]) -> None:
        """Write one input's files. If its mask was edited, the rest describe that mask."""
        classes = self.out / CLASSES / target.name
        if len(self.pipeline.classes) > 1:
            self._file(
                classes, target, {i: Packed.of(as_classes(p.unpack())) for i, p in labels.items()}
            )
        else:
            _remove_if_ours(classes)
        masks = {i: Packed.of((p.unpack() > 0) * np.uint8(255)) for i, p in labels.items()}
        if not self._file(path := self.out / MASKS / target.name, target, masks):
            with contextlib.suppress(CosegError):
                edited = read_target(path, target, self.group, "mask")
                masks = {i: Packed.of(values) for i, values in edited if i in labels}
        pieces, stride = {}, len(self.group) // overview.MOST_TILES + 1
        for index, packed in masks.items():
            mask = packed.unpack() != 0
            self.areas[index] = int(np.count_nonzero(mask))
            if index % stride == 0 or not self.tiles:
                self.tiles[index] = overview.thumbnail(self.pipeline.photo(index), mask)
            if self.instances:
                pieces[index] = Packed.of(self.pipeline.instances(index, mask))
        if self.instances:
            found = objects.gather(self.group, pieces)
            self.measured[target.indices[0]] = found.rows
            self._file(self.out / INSTANCES / f"{target.stem}.tif", target, found.labels)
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
            note = _EDITED * (out / MASKS / name in kept)
            confidence, absent = f"{self.confidences[index]:.3f}", str(not area).lower()
            rows.append([source, f"{MASKS}/{name}", str(area), confidence, absent, plane, note])
            written += not note
        write_table(out / TABLE, _COLUMNS, rows)
        self._measurements()
        write_atomically(out / SETTINGS, settings_file.encode_settings(pipeline.settings))
        names = pipeline.learned.class_names if pipeline.learned else {}
        names = {number: names.get(number, default_name(number)) for number in pipeline.classes}
        project = Project(
            self.group, pipeline.settings, pipeline.given, names, self.confidences, pipeline.learned
        )
        save_project(project, out / RUN, durable=False)
        if self.tiles:
            captioned = [
                (self.group[index].name, tile) for index, tile in sorted(self.tiles.items())
            ]
            write_atomically(out / overview.FILE_NAME, overview.encode(captioned))
        failures = [message for _, message in sorted(self.failures.items())]
        empty = list(self.areas.values()).count(0)
        return Report(written, empty, sorted(self.kept), failures, str(pipeline.plan()))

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

    def _file(self, path: Path, target: Target, planes: dict[int, Packed]) -> bool:
        first = self.group[target.indices[0]]
        if path.suffix == ".png":
            done = write_unless_edited(path, planes[target.indices[0]].unpack())
        else:
            blank: Array = np.zeros(first.shape, next(iter(planes.values())).dtype)
            ordered = [planes.get(index) or Packed.of(blank) for index in target.indices]
            done = write_stack_unless_edited(path, first, ordered)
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
