"""What examples teach the other images of their group: scribbles on two, or one true mask.

Usage: python benchmarks/teaching.py DATASET... [--limit N]

Scribbles come from GROUP/scribbles, or else are simulated. The mask is the first that is not empty.
Each taught figure stands beside the automatic one for the same images.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from common import print_table

from napari_coseg import Settings
from napari_coseg.api import prepare
from napari_coseg.evaluation.datasets import find_groups, read_truth
from napari_coseg.evaluation.scores import iou
from napari_coseg.evaluation.simulated_user import scribbles


def measure(group, limit):
    folder = group.images[0].parent.with_name("scribbles")
    stroked = {path.stem for path in folder.glob("*")}
    step = max(1, len(group.images) // limit) if limit else 1
    chosen = [i for i, path in enumerate(group.images) if i % step == 0 or path.stem in stroked]
    pipeline = prepare([group.images[index] for index in chosen], Settings())
    truths = [read_truth(group.truths[index]) for index in chosen]
    filled, rng = [i for i, truth in enumerate(truths) if truth.any()], np.random.default_rng(0)
    strokes = folder if stroked else {i: scribbles(truths[i], rng) for i in filled[:2]}
    given = {
        "Scribbles": {"strokes": strokes},
        "One mask": {"masks": {filled[0]: truths[filled[0]]}},
    }
    scores = {}
    for name, maps in given.items():
        annotations = prepare(pipeline.group, Settings(), **maps).annotations
        others = [index for index in range(len(truths)) if index not in annotations]
        taught = replace(pipeline, annotations=annotations)
        for title, one in ((f"{name}: before", pipeline), (name, taught)):
            scores[title] = np.mean([iou(one.refined(i) >= 128, truths[i]) for i in others])
    return scores


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", nargs="+", type=Path)
    parser.add_argument("--limit", type=int, help="about how many images of a group to take")
    arguments = parser.parse_args()
    groups = [group for dataset in arguments.datasets for group in find_groups(dataset)]
    rows = {group.name: measure(group, arguments.limit) for group in groups}
    titles = next(iter(rows.values()))
    columns = {title: {name: row[title] for name, row in rows.items()} for title in titles}
    print_table(
        {t: column | {"Mean": np.mean(list(column.values()))} for t, column in columns.items()}
    )
