"""A run's folder of results: masks, a table, an overview, the settings and a project."""

import contextlib
import csv
import io
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from napari_coseg.arrays import Bytes, Packed
from napari_coseg.errors import CosegError
from napari_coseg.files import check_writable, link, write_atomically
from napari_coseg.group import ImageGroup, stems
from napari_coseg.io import overview, settings_file
from napari_coseg.io.decoding import read_values
from napari_coseg.io.exports import OBJECT, as_classes, check_not_input, default_name
from napari_coseg.io.mask_files import was_edited, write_unless_edited
from napari_coseg.io.projects import RESULTS, Project, open_project, save_project
from napari_coseg.pipeline import Pipeline

MASKS, TABLE, SETTINGS = "masks", "images.csv", "settings.json"
CLASSES, RUN, PROJECT = "classes", "run.coseg", "project.coseg"
"""A run describes itself in RUN. The viewer saves corrections as PROJECT, which no run touches."""
_COLUMNS = ("input", "mask", "area", "confidence", "absent", "note")
_EDITED = "edited, so not replaced"


@dataclass(frozen=True)
class Report:
    """What a run did."""

    written: int
    empty: int
    kept: list[Path]
    """Masks left as they were, because someone had edited them."""
    failures: list[str]


def write_run(pipeline: Pipeline, out: Path) -> Report:
    """Mask every image of a group, writing each mask as soon as it is made."""
    group = pipeline.group
    paths = [out / MASKS / f"{stem}.png" for stem in stems(group)]
    _check(pipeline, out, paths)
    failures = dict(pipeline.survey()[1])
    rows: dict[int, list[object]] = {}
    tiles: dict[int, Bytes] = {}
    confidences: dict[int, float] = {}
    kept: list[Path] = []
    for index, refined in pipeline.finish(failures):
        labels = pipeline.labels(index, refined)
        mask, note = labels > 0, ""
        if len(pipeline.classes) > 1:
            path = out / CLASSES / paths[index].name
            kept += [] if write_unless_edited(path, as_classes(labels)) else [path]
        if not write_unless_edited(paths[index], mask.view(np.uint8) * np.uint8(255)):
            kept.append(paths[index])
            note = _EDITED
            with contextlib.suppress(CosegError):
                mask = read_values(paths[index]) != 0
        confidences[index] = pipeline.confidence(index)
        area, confidence = np.count_nonzero(mask), f"{confidences[index]:.3f}"
        rows[index] = [
            f"{MASKS}/{paths[index].name}",
            area,
            confidence,
            str(not area).lower(),
            note,
        ]
        if index < overview.MOST_TILES or not tiles:
            tiles[index] = overview.thumbnail(pipeline.image(index), mask)

    table = io.StringIO()
    writer = csv.writer(table)
    writer.writerow(_COLUMNS)
    for index, member in enumerate(group):
        name = link(member.path, out) if member.path else f"./{member.name}"
        writer.writerow([name, *(rows.get(index) or ["", "", "", "", failures[index]])])
    write_atomically(out / TABLE, table.getvalue().encode(errors="surrogateescape"))
    write_atomically(out / SETTINGS, settings_file.encode_settings(pipeline.settings))
    names = pipeline.learned.class_names if pipeline.learned else {}
    names = {number: names.get(number, default_name(number)) for number in pipeline.classes}
    run = Project(group, pipeline.settings, pipeline.given, names, confidences, pipeline.learned)
    save_project(run, out / RUN, durable=False)
    if tiles:
        captioned = [(group[index].name, tiles[index]) for index in sorted(tiles)]
        write_atomically(out / overview.FILE_NAME, overview.encode(captioned))
    empty = sum(row[1] == 0 for row in rows.values())
    return Report(
        sum(row[-1] != _EDITED for row in rows.values()),
        empty,
        sorted(kept),
        [failures[i] for i in sorted(failures)],
    )


def open_results(path: Path, images: Path | ImageGroup | None = None) -> Project:
    """Open a project, or a run's folder: the project saved there or, if none is, the run itself.

    Masks that were edited after the run count as accepted.
    """
    if not path.is_dir():
        return open_project(path, images)
    if (path / PROJECT).exists():
        return open_project(path / PROJECT, images)
    if not (path / RUN).exists():
        raise CosegError(f"{path} is not the folder of a finished run: it has no {RUN}.")
    run = open_project(path / RUN, images)
    results, accepted, notes = {}, dict(run.maps.get("accepted", {})), list(run.notes)
    for index, stem in enumerate(stems(run.group)):
        mask, classes = (path / folder / f"{stem}.png" for folder in (MASKS, CLASSES))
        if index not in run.confidences:  # It could not be read.
            continue
        try:
            labels = (read_values(mask) != 0).view(np.uint8)
            if labels.shape != run.group[index].shape:
                raise CosegError(f"{mask} does not have its image's size.")
            if len(run.class_names) > 1 and (numbers := read_values(classes)).shape == labels.shape:
                labels = np.where(numbers > OBJECT, numbers, 1).astype(np.uint8) * labels
        except CosegError as error:
            notes.append(str(error))
            continue
        results[index] = Packed.of(labels)
        if was_edited(mask):
            accepted[index] = results[index]
    maps = {**run.maps, RESULTS: results, "accepted": accepted}
    return replace(run, maps=maps, notes=tuple(notes))


def _check(pipeline: Pipeline, out: Path, masks: list[Path]) -> None:
    """Fail before the work, if its results could not be written or would replace other files."""
    check_writable(out)
    check_writable(out / MASKS)
    check_not_input(pipeline.group, *masks, out / overview.FILE_NAME)
    marks = {TABLE: "confidence", SETTINGS: settings_file.KIND, overview.FILE_NAME: overview.MARK}
    for name, mark in marks.items():
        if (out / name).exists() and mark.encode() not in _start_of(out / name):
            raise CosegError(
                f"{out / name} was not written by coseg and would be overwritten. "
                "Choose another output folder."
            )


def _start_of(path: Path) -> bytes:
    with contextlib.suppress(OSError), path.open("rb") as file:
        return file.read(200)
    return b""
