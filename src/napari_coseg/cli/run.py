"""coseg run"""

from pathlib import Path
from typing import Annotated, Any

import typer

from napari_coseg.cli import options
from napari_coseg.cli.console import complain, progress_bar, say
from napari_coseg.settings import Settings


def run(
    inputs: Annotated[
        list[Path], typer.Argument(metavar="INPUT...", help="A folder of images, or image files.")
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
    no_cache: options.NoCache = False,
) -> None:
    """Mask a group of images, and write the masks, a table and an overview to OUT."""
    from napari_coseg.api import choose_settings

    values = options.parse_assignments(assignments)
    chosen = choose_settings(preset, settings, method, backbone, refine, values)
    given = {"strokes": strokes, "masks": masks, "depth": depth, "learned": learned}
    run_and_report(inputs, out, chosen, **given, no_cache=no_cache)


def run_and_report(images: Any, out: Path, settings: Settings, **keywords: Any) -> None:
    """Write a run to `out` and say how it went. Keywords are those of `api.prepare`."""
    from napari_coseg.api import prepare
    from napari_coseg.io.run_folder import MASKS, write_run

    with progress_bar() as progress:
        report = write_run(prepare(images, settings, progress=progress, **keywords), out)
    for failure in report.failures:
        complain(failure)
    for path in report.kept:
        say(f"Kept {path}: it was edited, or is not ours. Delete it to get a new mask.")
    empty = f" {report.empty} came out empty." if report.empty else ""
    say(f"Wrote {report.written} mask{'s' * (report.written != 1)} to {out / MASKS}.{empty}")
    if report.failures:
        raise typer.Exit(1)
