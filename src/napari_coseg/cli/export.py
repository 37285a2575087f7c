"""coseg export"""

from pathlib import Path
from typing import Annotated

import typer

from napari_coseg.cli import options
from napari_coseg.cli.console import complain, say
from napari_coseg.errors import CosegError
from napari_coseg.registry import PROJECT_EXPORTS

_FORMATS = ", ".join(PROJECT_EXPORTS)


def export(
    results: options.Results,
    form: Annotated[
        str, typer.Option("--format", "-f", metavar="NAME", help=f"One of: {_FORMATS}.")
    ] = "png",
    to: Annotated[
        Path | None, typer.Option("--to", "-o", metavar="PATH", help="By default beside the masks.")
    ] = None,
    every: Annotated[
        int, typer.Option(metavar="N", min=1, help="Of a video, take only every Nth frame.")
    ] = 1,
    images: options.MovedImages = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Export a run or a project, with its corrections, under the images' names and sizes."""
    from napari_coseg.batch.exporting import export_project
    from napari_coseg.io.runs import open_results

    if form not in PROJECT_EXPORTS:
        raise CosegError(f"There is no format {form!r}. There are: {_FORMATS}.")
    project = open_results(results, images)
    to = (
        to or (results if results.is_dir() else results.parent) / PROJECT_EXPORTS[form].default_name
    )
    problems = [
        *project.notes,
        *export_project(project, form, to, overwrite=overwrite, every=every),
    ]
    for problem in problems:
        complain(problem)
    say(f"Wrote {to}.")
    if problems:
        raise typer.Exit(1)
