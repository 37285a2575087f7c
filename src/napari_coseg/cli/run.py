"""coseg run"""

from pathlib import Path
from typing import Annotated, Any

import typer

from napari_coseg.cli import options
from napari_coseg.cli.console import complain, progress_bar, say
from napari_coseg.settings import Settings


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
    refine: options.Refiner = None,
    assignments: options.Assignments = None,
    strokes: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Strokes: 1 background, 2 object, 3 and up more classes."),
    ] = None,
    masks: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Finished masks, which teach the group.")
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
    instances: Annotated[
        bool,
        typer.Option("--instances", help="Also split the masks into objects and measure them."),
    ] = False,
    no_cache: options.NoCache = False,
) -> None:
    """Mask a group of images, and write the masks, a table and an overview to OUT."""
    from napari_coseg.api import choose_settings

    values = options.parse_assignments(assignments)
    chosen = choose_settings(preset, settings, method, backbone, refine, values)
    given = {"strokes": strokes, "masks": masks, "depth": depth, "learned": learned}
    run_and_report(
        inputs, out, chosen, instances, **given, axes=axes, channels=channels, no_cache=no_cache
    )


def run_and_report(
    images: Any, out: Path, settings: Settings, instances: bool = False, **keywords: Any
) -> None:
    """Write a run to `out` and say how it went. Keywords are those of `api.prepare`."""
    from napari_coseg.api import prepare
    from napari_coseg.io.run_folder import MASKS, write_run

    with progress_bar() as progress:
        pipeline = prepare(images, settings, progress=progress, **keywords)
        report = write_run(pipeline, out, instances=instances)
    for failure in report.failures:
        complain(failure)
    for path in report.kept:
        say(f"Kept {path}: it was edited, or is not ours. Delete it to get a new one.")
    volumes = list(dict.fromkeys(member.volume for member in pipeline.group if member.volume))
    if volumes and volumes[0].path and volumes[0].axes != "YX":
        say(f"Read {volumes[0].name} as {volumes[0].axes} {tuple(volumes[0].data.shape)}.")
    say(f"Used {report.plan}.")
    empty = f" {report.empty} came out empty." if report.empty else ""
    say(f"Wrote {report.written} mask{'s' * (report.written != 1)} to {out / MASKS}.{empty}")
    if report.failures:
        raise typer.Exit(1)
