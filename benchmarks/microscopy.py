"""IoU and instance F1 on microscopy with no input, beside Otsu's threshold.

Usage: python benchmarks/microscopy.py DATASET... [--stability]

Otsu takes the smaller side as the object. With --stability, a group's first eight images are masked
again without each in turn, and as JPEGs of quality 90. The largest changes are printed.
"""

import argparse
import io
from dataclasses import replace
from pathlib import Path

import numpy as np
from common import print_table
from PIL import Image
from skimage.filters import threshold_otsu

from napari_coseg import Settings, cosegment
from napari_coseg.api import prepare
from napari_coseg.evaluation.datasets import find_groups, read_truth
from napari_coseg.evaluation.scores import iou
from napari_coseg.io.decoding import read_image, read_raw, read_values
from napari_coseg.stages import instances


def otsu(path):
    grey = read_raw(path)[..., :3].mean(2)
    above = grey > threshold_otsu(grey)
    return above if above.mean() < 0.5 else ~above


def accuracy(group):
    truths = [read_truth(path) for path in group.truths]
    result = cosegment(group.images, instances=bool(group.instances))
    scores = {
        "Otsu": np.mean(list(map(iou, map(otsu, group.images), truths))),
        "IoU": np.mean(list(map(iou, result.masks, truths))),
        "Confidence": 100 * np.mean(result.confidences),
        "Asks for strokes": result.needs_strokes,
    }
    if group.instances:
        true_objects = map(read_values, group.instances)
        scores["F1, %"] = 100 * np.mean(list(map(instances.f1, result.instances, true_objects)))
    return scores


def ious_and_counts(pipeline, truths):
    results = [pipeline.result(index, instances=True) for index in range(len(truths))]
    ious = [iou(one.mask.unpack() > 0, truth) for one, truth in zip(results, truths, strict=True)]
    return np.array([ious, [one.instances.highest for one in results]]).T


def change(before, after):
    return abs(after[:, 0].mean() - before[:, 0].mean()), 100 * abs(
        after[:, 1].sum() / before[:, 1].sum() - 1
    )


def as_jpeg(image):
    Image.fromarray(image).save(file := io.BytesIO(), "JPEG", quality=90)
    return np.asarray(Image.open(file))


def stability(group):
    images, truths = group.images[:8], [read_truth(path) for path in group.truths[:8]]
    pipeline = prepare(images, Settings(), no_cache=True)
    whole, changes = ious_and_counts(pipeline, truths), []
    for left_out in range(len(images)):
        kept = [index for index in range(len(images)) if index != left_out]
        fewer = replace(pipeline, group=[pipeline.group[index] for index in kept])
        changes.append(change(whole[kept], ious_and_counts(fewer, [truths[i] for i in kept])))
    eight_bit = [read_image(path) for path in images]
    plain, saved = (
        ious_and_counts(prepare(one, Settings(), no_cache=True), truths)
        for one in (eight_bit, list(map(as_jpeg, eight_bit)))
    )
    titles = "One removed: IoU", "One removed: count, %", "JPEG: IoU", "JPEG: count, %"
    return dict(zip(titles, [*np.max(changes, axis=0), *change(plain, saved)], strict=True))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", nargs="+", type=Path)
    parser.add_argument("--stability", action="store_true")
    arguments = parser.parse_args()
    groups = [group for dataset in arguments.datasets for group in find_groups(dataset)]
    measure = stability if arguments.stability else accuracy
    print_table({group.name: measure(group) for group in groups})
