"""Export a project: its masks or, through the pipeline, what it has learned."""

from dataclasses import replace
from pathlib import Path

from napari_coseg import registry
from napari_coseg.io import exports, ownership
from napari_coseg.io.learned_file import encode_learned
from napari_coseg.io.projects import Project
from napari_coseg.pipeline.cache import Cache
from napari_coseg.pipeline.pipeline import Pipeline

_STALE = "These masks predate the last strokes or settings: run again in napari."


def export_project(
    project: Project, form: str, path: Path, *, overwrite: bool = False
) -> list[str]:
    """Write one of `registry.PROJECT_EXPORTS`, and return a line for each problem."""
    if form in registry.EXPORTS:
        problems = exports.export(project.labelled(), form, path, overwrite=overwrite)
        return problems if project.up_to_date else [_STALE, *problems]
    ownership.check_not_input(project.group, path)
    if not overwrite:
        ownership.require_may_write(path)
    pipeline = Pipeline.of(project.group, project.work, cache=Cache())
    learned = replace(pipeline.to_learned(), class_names=project.work.class_names)
    ownership.write(path, encode_learned(learned), overwrite=overwrite, durable=True)
    return list(pipeline.survey().failures.values())
