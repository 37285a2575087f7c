"""Fit the confidence of fields, on kinds that a field network was not trained on.

Usage: python benchmarks/confidence.py WEIGHTS GROUP...

WEIGHTS comes from `coseg train --model field-net --hold-out GROUP ...`. The printed coefficients
are those of `stages.confidence`.
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np
from common import print_table
from scipy.optimize import minimize
from scipy.special import expit

from napari_coseg import Settings
from napari_coseg.api import prepare
from napari_coseg.evaluation.datasets import find_groups, read_truth
from napari_coseg.evaluation.scores import iou
from napari_coseg.models.field_net import FieldNet
from napari_coseg.models.loading import load
from napari_coseg.pipeline import fields
from napari_coseg.stages import confidence, field

IMAGES_A_KIND = 8


def measure(group):
    """Return a row for each image that has a mask: 1, its two cues, and its true IoU."""
    step = max(1, len(group.images) // IMAGES_A_KIND)
    settings = Settings().changed({"saliency.prior": "field"})
    pipeline, rows = prepare(group.images[::step], settings, no_cache=True), []
    for index, truth in enumerate(group.truths[::step]):
        mask, found = pipeline.refined(index) >= 128, fields.predict(pipeline, index)
        if mask.any():
            cues = confidence.expected_iou(found.objects), found.agreement
            rows.append([1, *cues, iou(mask, read_truth(truth)) / 100])
    return np.array(rows)


def fit(kinds):
    def loss(weights):
        logits = ((rows[:, :3] @ weights, rows[:, 3]) for rows in kinds)
        return sum(np.mean(np.logaddexp(0, x) - truth * x) for x, truth in logits)

    return minimize(loss, np.zeros(3)).x


if __name__ == "__main__":
    network = load(FieldNet, Path(sys.argv[1]))
    field.predict = partial(field.predict, network=network)
    kinds = {g.name: measure(g) for path in sys.argv[2:] for g in find_groups(Path(path))}
    columns = {}
    for name, rows in kinds.items():
        weights = fit([other for other in kinds.values() if other is not rows])
        expected = expit(rows[:, :3] @ weights).mean()
        columns[name] = {"IoU": rows[:, 3].mean(), "Confidence, fitted to the others": expected}
    print_table(columns, 2)
    print("Coefficients:", fit(list(kinds.values())).round(2))
