"""coseg evaluate"""

import json
import time
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from napari_coseg.cli import options
from napari_coseg.cli.console import complain, progress_bar, say
from napari_coseg.files import check_writable


def evaluate(
    dataset: Annotated[
        Path,
        typer.Argument(
            help="Holds GROUP/images and GROUP/masks, or images/GROUP and ground_truth/GROUP."
        ),
    ],
    json_file: Annotated[
        Path | None, typer.Option("--json", metavar="FILE", help="Also write the scores here.")
    ] = None,
    preset: options.Preset = "default",
    settings: options.SettingsFile = None,
    method: options.Method = None,
    backbone: options.Backbone = None,
    model: options.Model = None,
    refine: options.Refiner = None,
    assignments: options.Assignments = None,
    use_depth: Annotated[
        bool, typer.Option("--depth", help="Use the depth maps in GROUP/depth.")
    ] = False,
    no_cache: options.NoCache = False,
) -> None:
    """Score masks against the true ones: IoU and pixel accuracy (Pre), group by group."""
    from rich.table import Column, Table

    from napari_coseg.api import choose_settings, prepare
    from napari_coseg.evaluation.datasets import find_groups
    from napari_coseg.evaluation.scores import mean_of, score_group
    from napari_coseg.io import ownership

    values = options.parse_assignments(assignments)
    chosen = choose_settings(preset, settings, method, backbone, refine, values, model)
    groups, scores = find_groups(dataset), {}
    failures: list[str] = []
    if json_file:
        check_writable(json_file.parent)
        ownership.require_may_write(json_file)
    start = time.perf_counter()
    with progress_bar() as progress:
        for done, group in enumerate(groups):
            progress(group.name, done, len(groups))
            depth = group.images[0].parent.with_name("depth") if use_depth else None
            pipeline = prepare(group.images, chosen, depth=depth, no_cache=no_cache)
            scores[group.name] = score_group(pipeline, group)
            failures += pipeline.survey().failures.values()
    mean = mean_of(list(scores.values()))
    seconds = (time.perf_counter() - start) / mean.images

    table = Table("group", *(Column(name, justify="right") for name in ("images", "IoU", "Pre")))
    for name, score in [*scores.items(), ("mean", mean)]:
        cells = str(score.images), f"{score.iou:.1f}", f"{score.accuracy:.1f}"
        table.add_row(name, *cells, end_section=name == groups[-1].name)
    say(table)
    say(f"{seconds:.2f} s an image")
    if json_file:
        content = {
            "groups": {name: asdict(score) for name, score in scores.items()},
            "mean": asdict(mean),
            "seconds_per_image": seconds,
            "settings": asdict(chosen),
        }
        ownership.write(json_file, json.dumps(content, indent=2).encode())
    for failure in failures:
        complain(failure)
    if failures:
        raise typer.Exit(1)
