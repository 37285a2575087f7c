"""What the benchmarks share."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from napari_coseg.api import prepare
from napari_coseg.evaluation.datasets import LabelledGroup, find_groups
from napari_coseg.evaluation.scores import Score, mean_of, score_group
from napari_coseg.pipeline.pipeline import Pipeline
from napari_coseg.settings import Settings

Variant = Mapping[str, object] | Callable[[Pipeline, LabelledGroup], Score]
"""Changes to the settings, or a function that scores a group in its own way."""


def score_variants(
    dataset: Path, base: Settings, variants: Mapping[str, Variant], limit: int | None = None
) -> dict[str, Score]:
    """Score every variant on every group, or its first `limit` images, sharing what work it can."""
    scores: dict[str, list[Score]] = {name: [] for name in variants}
    for group in find_groups(dataset):
        pipeline = prepare(group.images[:limit], base)
        for name, variant in variants.items():
            if callable(variant):
                scores[name].append(variant(pipeline, group))
            else:
                changed = replace(pipeline, settings=base.changed(variant))
                scores[name].append(score_group(changed, group))
    return {name: mean_of(of_groups) for name, of_groups in scores.items()}


def print_table(columns: Mapping[str, Mapping[str, float]], digits: int = 1) -> None:
    """Print {column: {row: value}} as Markdown."""
    print("| |", " | ".join(columns), "|")
    print("|---" * (len(columns) + 1) + "|")
    for row in dict.fromkeys(row for column in columns.values() for row in column):
        cells = (f"{c[row]:.{digits}f}" if row in c else "" for c in columns.values())
        print(f"| {row} |", " | ".join(cells), "|", flush=True)


def wait_for(condition: Callable[[], bool]) -> None:
    """Keep napari's window alive until something holds."""
    from qtpy.QtCore import QEventLoop, QTimer

    # A real event loop: under PySide6, polling for events halves the speed of the worker.
    loop, timer = QEventLoop(), QTimer()
    timer.timeout.connect(lambda: condition() and loop.quit())
    timer.start(5)
    if not condition():
        loop.exec()
