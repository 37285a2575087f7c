"""coseg export"""

from pathlib import Path
from typing import Annotated, Any

import typer

from napari_coseg.cli import options
from napari_coseg.cli.console import complain, say
from napari_coseg.cutout_options import CUTOUT_OPTIONS, DEFAULT_CUTOUT, Cutout
from napari_coseg.errors import CosegError
from napari_coseg.registry import PROJECT_EXPORTS

_FORMATS = ", ".join(PROJECT_EXPORTS)


def _for_cutouts(name: str, metavar: str | None = None) -> Any:
    declared = CUTOUT_OPTIONS[name]
    help = f"{declared.help} It is {declared.allowed}." if metavar else declared.help
    return typer.Option(f"--{name}", metavar=metavar, help=help, rich_help_panel="Cut-outs")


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
    edges: Annotated[str, _for_cutouts("edges", "NAME")] = DEFAULT_CUTOUT.edges,
    crop: Annotated[bool, _for_cutouts("crop")] = DEFAULT_CUTOUT.crop,
    margin: Annotated[int, _for_cutouts("margin", "PIXELS")] = DEFAULT_CUTOUT.margin,
    background: Annotated[str, _for_cutouts("background", "COLOUR")] = DEFAULT_CUTOUT.background,
    images: options.MovedImages = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Export a run or a project, with its corrections, under the images' names and sizes."""
    from napari_coseg.batch.exporting import export_project
    from napari_coseg.io.runs import open_results

    if form not in PROJECT_EXPORTS:
        raise CosegError(f"There is no format {form!r}. There are: {_FORMATS}.")
    cutout = Cutout(edges=edges, crop=crop, margin=margin, background=background)
    project = open_results(results, images)
    to = (
        to or (results if results.is_dir() else results.parent) / PROJECT_EXPORTS[form].default_name
    )
    problems = [
        *project.notes,
        *export_project(project, form, to, overwrite=overwrite, every=every, cutout=cutout),
    ]
    for problem in problems:
        complain(problem)
    say(f"Wrote {to}.")
    if problems:
        raise typer.Exit(1)
