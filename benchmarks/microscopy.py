"""IoU on microscopy with no input, with the strokes in GROUP/scribbles, and by Otsu's threshold.

Usage: python benchmarks/microscopy.py DATASET

Otsu takes the smaller side as the object. F1 counts instances that match at IoU 0.5.
"""

import sys
from pathlib import Path

import numpy as np
from common import print_table
from skimage.filters import threshold_otsu

from napari_coseg import cosegment
from napari_coseg.evaluation.datasets import find_groups, read_truth
from napari_coseg.evaluation.scores import iou
from napari_coseg.io.decoding import read_raw, read_values
from napari_coseg.stages import instances


def otsu(path):
    grey = read_raw(path)[..., :3].mean(2)
    above = grey > threshold_otsu(grey)
    return above if above.mean() < 0.5 else ~above


def f1(found, truth):
    sizes = instances.areas(found), instances.areas(truth)
    shared = instances.overlaps(found, truth).items()
    matches = sum(n > 0.5 * (sizes[0][a] + sizes[1][b] - n) for (a, b), n in shared)
    return 200 * matches / (len(sizes[0]) + len(sizes[1])) if any(sizes) else 100.0


def measure(group):
    folder, truths = group.images[0].parents[1], [read_truth(path) for path in group.truths]
    automatic = cosegment(group.images, instances=True)
    print(f"{group.name}: {automatic.plan}", file=sys.stderr)
    taught = cosegment(group.images, folder / "scribbles").masks
    stroked = {path.stem for path in (folder / "scribbles").iterdir()}
    others = [index for index, path in enumerate(group.images) if path.stem not in stroked]
    scores = {
        "Otsu": np.mean(list(map(iou, map(otsu, group.images), truths))),
        "No input": np.mean(list(map(iou, automatic.masks, truths))),
        "With strokes": np.mean([iou(taught[index], truths[index]) for index in others]),
    }
    if (folder / "instances").is_dir():
        paths = (next(folder.glob(f"instances/{path.stem}.*")) for path in group.images)
        scores["Instance F1, %"] = np.mean(
            list(map(f1, automatic.instances, map(read_values, paths)))
        )
    return scores


if __name__ == "__main__":
    print_table({group.name: measure(group) for group in find_groups(Path(sys.argv[1]))})
