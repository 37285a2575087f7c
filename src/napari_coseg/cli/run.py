"""coseg run"""

from pathlib import Path
from typing import Annotated

import typer

from napari_coseg.batch.cluster import MOST_WORKERS, connected
from napari_coseg.cli import options
from napari_coseg.cli.running import run_and_report, run_folders


def run(
    inputs: Annotated[
        list[Path],
        typer.Argument(metavar="INPUT...", help="A folder of images, image files, or a stack."),
    ],
    out: Annotated[Path, typer.Option("--out", "-o", metavar="OUT", help="Folder for results.")],
    preset: options.Preset = "default",
    settings: options.SettingsFile = None,
    method: options.Method = None,
    backbone: options.Backbone = None,
    model: options.Model = None,
    refine: options.Refiner = None,
    assignments: options.Assignments = None,
    strokes: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Strokes: 1 background, 2 object, 3 and up more classes."),
    ] = None,
    masks: Annotated[
        Path | None,
        typer.Option(
            metavar="PATH",
            help="Finished masks, COCO, YOLO, ROIs or GeoJSON. They teach the group.",
        ),
    ] = None,
    learned: Annotated[
        Path | None, typer.Option(metavar="FILE", help="What another group learned, as exported.")
    ] = None,
    depth: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Depth maps, named as the images are.")
    ] = None,
    axes: Annotated[
        str | None, typer.Option(metavar="TCYX", help="A stack's axes, in place of its file's own.")
    ] = None,
    channels: Annotated[
        str | None, typer.Option(metavar="LIST", help="Channels to use, from 0, such as 0,2.")
    ] = None,
    level: Annotated[
        int | None, typer.Option(metavar="N", min=0, help="The level of a slide; 0 is the finest.")
    ] = None,
    separate_files: Annotated[
        bool,
        typer.Option(
            "--separate-files", help="Do not join files named as channels, planes or times."
        ),
    ] = False,
    instances: Annotated[
        bool,
        typer.Option("--instances", help="Also split the masks into objects and measure them."),
    ] = False,
    each_folder: Annotated[
        bool, typer.Option("--each-folder", help="Take each subfolder as a group of its own.")
    ] = False,
    workers: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, max=MOST_WORKERS, help="Work in N processes here."),
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Work on this Dask cluster.")
    ] = None,
    no_cache: options.NoCache = False,
) -> None:
    """Mask a group of images, and write the masks, a table and an overview to OUT.

    A run that was stopped goes on where it was, and redoes only what is out of date.
    """
    from napari_coseg.api import choose_settings
    from napari_coseg.batch.folders import find_folders

    values = options.parse_assignments(assignments)
    chosen = choose_settings(preset, settings, method, backbone, refine, values, model)
    maps = {"strokes": strokes, "masks": masks, "depth": depth}
    common: dict[str, object] = {
        "learned": learned,
        "axes": axes,
        "channels": channels,
        "no_cache": no_cache,
    }
    common |= {"level": level, "separate_files": separate_files}
    folders = find_folders(inputs, out) if each_folder else None
    with connected(workers, scheduler) as client:
        if folders is None:
            run_and_report(inputs, out, chosen, instances, **maps, **common, client=client)
        else:
            run_folders(folders, out, chosen, instances, maps, client, **common)
