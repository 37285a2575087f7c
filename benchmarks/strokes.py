"""How much strokes help: those in GROUP/scribbles, and those of a simulated user.

Usage: python benchmarks/strokes.py DATASET... [--figure FILE] [--orders largest doubtful random]
"""

import argparse
from dataclasses import replace
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from common import print_table

from napari_coseg import Settings
from napari_coseg.api import prepare
from napari_coseg.arrays import Packed
from napari_coseg.document.annotations import Annotations
from napari_coseg.evaluation.datasets import find_groups, read_truth
from napari_coseg.evaluation.scores import iou
from napari_coseg.evaluation.simulated_user import largest_error, stroke_for

STROKES = 5
ORDERS = {
    "largest": "the largest error in the group",
    "doubtful": "the most doubtful image",
    "random": "a random image",
}


def masks_of(pipeline):
    return {index: pipeline.refined(index) >= 128 for index in pipeline.run()}


def simulate(pipeline, masks, truths, order, rng):
    """Return the group's IoU before any stroke and after each."""
    strokes, curve = {}, []
    for step in range(STROKES + 1):
        curve.append(np.mean([iou(mask, truths[i]) for i, mask in masks.items()]))
        if step == STROKES:
            break
        errors = {i: largest_error(mask, truths[i]) for i, mask in masks.items()}
        fresh = [i for i in masks if i not in strokes] or list(masks)
        if order == "largest":  # As a share of the image's union, which is what IoU counts.
            index = max(masks, key=lambda i: errors[i].sum() / max(1, (masks[i] | truths[i]).sum()))
        else:
            index = (
                min(fresh, key=lambda i: pipeline.result(i).confidence)
                if order == "doubtful"
                else rng.choice(fresh)
            )
        strokes[index] = np.maximum(strokes.get(index, 0), stroke_for(errors[index], truths[index]))
        drawn = {i: Annotations(strokes=Packed.of(marks)) for i, marks in strokes.items()}
        pipeline = replace(pipeline, annotations=drawn)
        masks = masks_of(pipeline)
    return curve


def with_scribbles(pipeline, masks, truths, folder):
    """Return the IoU of the images without strokes: automatic, and then taught."""
    given = prepare(pipeline.group, Settings(), strokes=folder).annotations
    others = [i for i in masks if i not in given]
    results = masks, masks_of(replace(pipeline, annotations=given))
    return [np.mean([iou(result[i], truths[i]) for i in others]) for result in results]


def measure(dataset, orders):
    curves, scribbled, rng = {order: [] for order in orders}, {}, np.random.default_rng(0)
    for group in find_groups(dataset):
        pipeline = prepare(group.images, Settings())
        masks, truths = masks_of(pipeline), [read_truth(path) for path in group.truths]
        if (folder := group.images[0].parent.with_name("scribbles")).is_dir():
            scribbled[group.name] = with_scribbles(pipeline, masks, truths, folder)
        for order in orders:
            curves[order].append(simulate(pipeline, masks, truths, order, rng))
    if scribbled:
        before, after = np.mean(list(scribbled.values()), axis=0)
        fall, worst = min((new - old, name) for name, (old, new) in scribbled.items())
        print(
            f"{dataset.name}, scribbles: {before:.1f} to {after:.1f}; worst {fall:+.1f} ({worst})"
        )
    return {order: np.mean(rows, axis=0) for order, rows in curves.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", nargs="+", type=Path)
    parser.add_argument("--figure", type=Path)
    parser.add_argument("--orders", nargs="*", choices=ORDERS, default=list(ORDERS))
    arguments = parser.parse_args()
    results = {dataset.name: measure(dataset, arguments.orders) for dataset in arguments.datasets}
    figure, (plots,) = plt.subplots(1, len(results), squeeze=False, figsize=(9, 3.4))
    columns = {}
    for plot, (name, curves) in zip(plots, results.items(), strict=True):
        for order, curve in curves.items():
            removed = 100 * (curve[-1] - curve[0]) / (100 - curve[0])
            columns[f"{name}, {order}"] = {**dict(enumerate(curve)), "% of error removed": removed}
            plot.plot(curve, "o-", label=ORDERS[order])
        plot.set(title=name, xlabel="strokes in the group", ylabel="IoU")
    print_table(columns)
    if arguments.figure:
        plots[0].legend(title="The stroke goes on")
        figure.tight_layout()
        figure.savefig(arguments.figure, dpi=90)
