"""The layout of a run's folder, and how to open one, or a project, with its masks."""

from dataclasses import replace
from pathlib import Path

from napari_coseg.arrays import Array, Packed, digest
from napari_coseg.document.labels import mask_of, mask_with_classes
from napari_coseg.errors import CosegError
from napari_coseg.images.group import ImageGroup
from napari_coseg.io import ownership
from napari_coseg.io.maps import read_target
from napari_coseg.io.mask_files import Target, targets
from napari_coseg.io.projects import Project, open_project, result_in

MASKS, CLASSES, INSTANCES = "masks", "classes", "instances"
TABLE, MEASUREMENTS, SETTINGS = "images.csv", "measurements.csv", "settings.json"
SUMMARY = "summary.csv"
RUN, PROJECT = "run.coseg", "project.coseg"
"""A run describes itself in RUN. The viewer saves corrections as PROJECT, which no run touches."""
JOURNAL, SET_ASIDE = ".resume", "set-aside"


def is_run(folder: Path) -> bool:
    """Say whether a folder holds a run's results."""
    return (folder / RUN).exists() or (folder / JOURNAL).exists()


def mask_digest(mask: Array) -> str:
    """Return what a run records of each mask, by which an edit to one plane of a stack shows."""
    return digest(mask_of(mask))


def open_results(path: Path, images: Path | ImageGroup | None = None) -> Project:
    """Open a project, or a run's folder: the project saved there or, if none is, the run itself."""
    if path.name == RUN:
        return _open_run(path.parent, images)
    if not path.is_dir():
        return open_project(path, images)
    saved = path / PROJECT
    if not saved.exists():
        return _open_run(path, images)
    project = open_project(saved, images)
    if any(mask.stat().st_mtime > saved.stat().st_mtime for mask in (path / MASKS).glob("*")):
        note = (
            f"This is {saved}, but {path / MASKS} has changed since. For those, name {path / RUN}."
        )
        return replace(project, notes=(note, *project.notes))
    return project


def _open_run(out: Path, images: Path | ImageGroup | None) -> Project:
    """Masks that were edited after the run count as accepted."""
    if not (out / RUN).exists():
        raise CosegError(f"{out} is not the folder of a finished run: it has no {RUN}.")
    run = open_project(out / RUN, images)
    if run.finished_run is False:
        raise CosegError(
            f"The run in {out} is not finished: it was stopped, or is still going. "
            "Run the same command again to finish it."
        )
    results, edited, notes = {}, {}, list(run.notes)
    for target in targets(run.group):
        entries = {i: run.entries[i] for i in target.indices if i in run.entries}
        entries = {i: entry for i, entry in entries.items() if entry.get("confidence") is not None}
        if not entries:  # It is new, or could not be read.
            continue
        name = Path(next(iter(entries.values())).get("mask", target.name)).name
        try:
            masks = _read_masks(out, name, target, run)
        except CosegError as error:
            notes.append(str(error))
            continue
        is_untouched = ownership.is_ours(out / MASKS / name)
        for index, entry in entries.items():
            mask = masks[index]
            results[index] = result_in(entry, mask)
            if not is_untouched and entry.get("mask_digest") != mask_digest(mask.unpack()):
                edited[index] = replace(run.work.of(index), accepted=mask, imported=mask)
    work = run.work.with_annotations(edited)
    return replace(run, work=work, results=results, notes=tuple(notes))


def _read_masks(out: Path, name: str, target: Target, run: Project) -> dict[int, Packed]:
    planes = read_target(out / MASKS / name, target, run.group, "mask")
    masks = {index: Packed.of(mask_of(values)) for index, values in planes}
    if len(run.work.class_names) > 1:
        for index, classes in read_target(out / CLASSES / name, target, run.group, "class"):
            masks[index] = Packed.of(mask_with_classes(masks[index].unpack() > 0, classes))
    return masks
