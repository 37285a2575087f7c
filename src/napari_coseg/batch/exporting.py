"""Export a project: its masks and, through the pipeline, its objects or what it has learned."""

from dataclasses import replace
from pathlib import Path

from napari_coseg import registry
from napari_coseg.arrays import Packed
from napari_coseg.cutout_options import DEFAULT_CUTOUT, Cutout
from napari_coseg.document.objects import as_columns
from napari_coseg.io import exports, ownership
from napari_coseg.io.learned_file import encode_learned
from napari_coseg.io.projects import Project
from napari_coseg.io.tables import encode_columns
from napari_coseg.pipeline import objects
from napari_coseg.pipeline.cache import Cache
from napari_coseg.pipeline.memo import Memo
from napari_coseg.pipeline.pipeline import Pipeline

_STALE = "These masks predate the last strokes or settings: run again in napari."


def export_project(
    project: Project,
    form: str,
    path: Path,
    *,
    overwrite: bool = False,
    every: int = 1,
    cutout: Cutout = DEFAULT_CUTOUT,
    memo: Memo | None = None,
) -> list[str]:
    """Write one of `registry.PROJECT_EXPORTS`, and return a line for each problem.

    `memo` may hold stages that have been run already.
    """
    exports.check_cutout_options(form, cutout)
    pipeline = Pipeline.of(project.group, project.work, cache=Cache(), memo=memo or Memo())
    if form == "learned":
        return _export_learned(pipeline, path, overwrite)
    labelled = project.labelled()

    def masks() -> dict[int, Packed]:
        readable = labelled.masks.keys() & pipeline.survey().readable
        return {index: Packed.of(labelled.masks[index]()) for index in readable}

    problems = [] if project.up_to_date else [_STALE]
    if form in registry.EXPORTS:
        whole = replace(labelled, objects=lambda: objects.labels_of(pipeline, masks()))
        return problems + exports.export(
            whole, form, path, overwrite=overwrite, every=every, cutout=cutout
        )
    ownership.check_not_input(project.group, path)
    found = pipeline.objects(masks())
    columns = as_columns(found.summary) if form == "summary" else found.columns
    ownership.write(path, encode_columns(columns), overwrite=overwrite)
    return [*problems, *pipeline.survey().failures.values()]


def _export_learned(pipeline: Pipeline, path: Path, overwrite: bool) -> list[str]:
    ownership.check_not_input(pipeline.group, path)
    if not overwrite:
        ownership.require_may_write(path)
    ownership.write(path, encode_learned(pipeline.to_learned()), overwrite=overwrite, durable=True)
    return list(pipeline.survey().failures.values())
