"""Open what a run or the viewer has left on disk."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from napari_coseg.arrays import Packed
from napari_coseg.errors import CosegError
from napari_coseg.group import ImageGroup
from napari_coseg.io.exports import OBJECT
from napari_coseg.io.maps import read_target
from napari_coseg.io.mask_files import targets, was_edited
from napari_coseg.io.projects import RESULTS, Project, open_project
from napari_coseg.io.run_folder import CLASSES, MASKS, PROJECT, RUN


def open_results(path: Path, images: Path | ImageGroup | None = None) -> Project:
    """Open a project, or a run's folder: the project saved there or, if none is, the run itself."""
    if path.name == RUN:
        return _open_run(path.parent, images)
    if not path.is_dir():
        return open_project(path, images)
    if not (saved := path / PROJECT).exists():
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
    results: dict[int, Packed] = {}
    accepted, notes = dict(run.maps.get("accepted", {})), list(run.notes)
    for target in targets(run.group):
        if run.confidences.keys().isdisjoint(target.indices):  # It could not be read.
            continue
        try:
            masks = read_target(mask := out / MASKS / target.name, target, run.group, "mask")
            found = {index: Packed.of((values != 0).view(np.uint8)) for index, values in masks}
            if len(run.class_names) > 1:
                for index, numbers in read_target(
                    out / CLASSES / target.name, target, run.group, "class"
                ):
                    labels = np.where(numbers > OBJECT, numbers, 1).astype(np.uint8)
                    found[index] = Packed.of(labels * found[index].unpack())
        except CosegError as error:
            notes.append(str(error))
            continue
        results |= found
        accepted |= found if was_edited(mask) else {}
    maps = {**run.maps, RESULTS: results, "accepted": accepted}
    return replace(run, maps=maps, notes=tuple(notes))
