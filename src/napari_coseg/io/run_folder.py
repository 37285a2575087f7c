"""Write a run's results to a folder: masks, a table, an overview and the settings."""

import contextlib
import csv
import io
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from napari_coseg.arrays import Bytes
from napari_coseg.errors import CosegError, UnreadableImageError, cause
from napari_coseg.files import write_atomically
from napari_coseg.group import stems
from napari_coseg.io import overview, settings_file
from napari_coseg.io.decoding import read_values
from napari_coseg.io.mask_files import write_unless_edited
from napari_coseg.pipeline import Pipeline

MASKS, TABLE, SETTINGS = "masks", "images.csv", "settings.json"
_COLUMNS = ("input", "mask", "area", "confidence", "absent", "note")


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
    kept = []
    for index in pipeline.run():
        try:
            mask = pipeline.refined(index) >= 128
        except UnreadableImageError as error:  # It has changed or gone since the survey.
            failures[index] = pipeline.failure(index, error)
            continue
        note = ""
        if not write_unless_edited(paths[index], mask.view(np.uint8) * np.uint8(255)):
            kept.append(paths[index])
            note = "edited, so not replaced"
            with contextlib.suppress(CosegError):
                mask = read_values(paths[index]) != 0
        area, confidence = np.count_nonzero(mask), f"{pipeline.confidence(index):.3f}"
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
    if tiles:
        captioned = [(group[index].name, tiles[index]) for index in sorted(tiles)]
        write_atomically(out / overview.FILE_NAME, overview.encode(captioned))
    empty = sum(row[1] == 0 for row in rows.values())
    return Report(
        len(rows) - len(kept), empty, sorted(kept), [failures[i] for i in sorted(failures)]
    )


def link(path: Path, folder: Path) -> str:
    """Return a file's path from a folder. It starts with a dot, so no spreadsheet computes it."""
    try:
        relative = Path(os.path.relpath(path.parent.resolve() / path.name, folder.resolve()))
    except ValueError:  # On another drive.
        return path.as_posix()
    return ("" if relative.parts[0] == ".." else "./") + relative.as_posix()


def check_writable(folder: Path) -> None:
    """Raise an error if files cannot be made in a folder. Leaves nothing behind."""
    try:
        existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
        if not existing.is_dir():
            raise CosegError(f"Cannot write to {folder}: {existing} is a file, not a folder.")
        tempfile.TemporaryFile(dir=existing).close()
    except OSError as error:
        raise CosegError(f"Cannot write to {folder}: {cause(error)}.") from error


def _check(pipeline: Pipeline, out: Path, masks: list[Path]) -> None:
    """Fail before the work, if its results could not be written or would replace other files."""
    check_writable(out)
    check_writable(out / MASKS)
    inputs = {member.path.resolve() for member in pipeline.group if member.path}
    for path in (*masks, out / overview.FILE_NAME):
        if path.resolve() in inputs:
            raise CosegError(
                f"The input {path} would be overwritten. Choose another output folder."
            )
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
