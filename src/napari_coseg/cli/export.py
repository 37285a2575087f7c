"""coseg export"""

from pathlib import Path
from typing import Annotated, Literal

import typer

from napari_coseg.cli import options
from napari_coseg.cli.console import complain, say

_NAMES = {
    "png": "exported",
    "cutouts": "cutouts",
    "tiff": "masks.tif",
    "coco": "masks.coco.json",
    "learned": "learned.safetensors",
}


def export(
    results: options.Results,
    form: Annotated[
        Literal["png", "cutouts", "tiff", "coco", "learned"],
        typer.Option(
            "--format", "-f", help="Masks in one of four forms, or what the group learned."
        ),
    ] = "png",
    to: Annotated[
        Path | None, typer.Option("--to", "-o", metavar="PATH", help="By default beside the masks.")
    ] = None,
    images: options.MovedImages = None,
) -> None:
    """Export a run or a project, with its corrections, under the images' names and sizes."""
    from napari_coseg.io.results import open_results

    project = open_results(results, images)
    to = to or (results if results.is_dir() else results.parent) / _NAMES[form]
    problems = [*project.notes, *project.export(form, to)]
    for problem in problems:
        complain(problem)
    say(f"Wrote {to}.")
    if problems:
        raise typer.Exit(1)
