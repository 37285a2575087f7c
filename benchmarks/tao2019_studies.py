"""Redraw the studies of Tao et al. (2019): Table III and Fig. 4, 5 and 6.

Usage: python benchmarks/tao2019_studies.py ICOSEG MSRC FIGURE.png

Only the preset's own row is refined by the CRF. The studies score the clustering itself.
"""

import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from common import print_table, score_variants

from napari_coseg.arrays import resize
from napari_coseg.document.labels import OBJECT
from napari_coseg.evaluation.scores import score_group
from napari_coseg.settings import PRESETS
from napari_coseg.stages import mvsgc

VIEWS = {"S": "sift", "T": "texton", "L": "lab", "C": "deep"}
COMBINATIONS = ["S", "T", "L", "C", "STL", "TLC", "STC", "SLC", "STLC"]
LAMBDAS = [0, 10, 20, 30, 40, 50, 100, 500, 1000, 2000]
DROPPED = [0, 10, 20, 30, 40, 50]
PRIORS = ["classical", "learned"]
BASE = PRESETS["tao2019"].changed({"refine.method": "none"})


def spread(pipeline, index, is_object):
    labels = resize(pipeline.superpixels(index), pipeline.group[index].shape, labels=True)
    return is_object[labels]


def clustered(pipeline, group, use="STLC", dropped=0, **options):
    """Cluster all of a group's superpixels, with a percentage of their labels made missing."""
    settings = BASE.changed({"views.use": [VIEWS[letter] for letter in use]})
    pipeline, rng = replace(pipeline, settings=settings), np.random.default_rng(0)
    indices = list(pipeline.survey().readable)
    sides = {i: pipeline.side(i) for i in indices}
    sides = {i: side * (100 * rng.random(len(side)) >= dropped) for i, side in sides.items()}
    views = [np.concatenate(view) for view in zip(*map(pipeline.views, indices), strict=True)]
    fit = mvsgc.fit(views, np.concatenate(list(sides.values())), **options)

    def mask_of(index):
        return spread(pipeline, index, fit.predict(pipeline.views(index), sides[index]) == OBJECT)

    return score_group(pipeline, group, mask_of)


def thresholded(pipeline, group, prior):
    """Score the prior alone: the superpixels that the adaptive threshold calls foreground."""
    pipeline = replace(pipeline, settings=BASE.changed({"saliency.prior": prior}))
    return score_group(pipeline, group, lambda i: spread(pipeline, i, pipeline.side(i) == OBJECT))


ON_BOTH = {
    "preset": {"refine.method": "crf"},
    **{f"{v} without prior": partial(clustered, use=v, lam=0, random_start=True) for v in VIEWS},
    **{f"{prior} alone": partial(thresholded, prior=prior) for prior in PRIORS},
    **{f"{prior} + MvSGC": {"saliency.prior": prior} for prior in PRIORS},
}
ON_MSRC = {
    **{f"λ {lam}": partial(clustered, lam=lam) for lam in LAMBDAS},
    **{f"views {use}": partial(clustered, use=use) for use in COMBINATIONS},
    **{f"{percent}% dropped": partial(clustered, dropped=percent) for percent in DROPPED},
}


def draw(columns, path):
    msrc = columns["MSRC"]
    figure, (a, b, c, d) = plt.subplots(1, 4, figsize=(15, 3.4), layout="constrained")
    a.plot([str(lam) for lam in LAMBDAS], [msrc[f"λ {lam}"] for lam in LAMBDAS], "o-")
    a.set(title="Fig. 4: λ (MSRC)", ylabel="IoU")
    b.plot(COMBINATIONS, [msrc[f"views {use}"] for use in COMBINATIONS], "o")
    b.set(title="Fig. 5(a): views (MSRC)", xlabel="SIFT, Texton, LAB, CNN")
    c.plot(DROPPED, [msrc[f"{percent}% dropped"] for percent in DROPPED], "o-")
    c.set(title="Fig. 5(b): dropped labels (MSRC)", xlabel="% of labels made missing")
    rows = [f"{prior} {use}" for prior in PRIORS for use in ("alone", "+ MvSGC")]
    for shift, (name, column) in zip((-0.2, 0.2), columns.items(), strict=True):
        d.bar(np.arange(4) + shift, [column[row] for row in rows], 0.4, label=name)
    d.set_xticks(range(4), [row.replace(" ", "\n", 1) for row in rows])
    d.set_title("Fig. 6: priors")
    d.legend()
    figure.savefig(path, dpi=90)


if __name__ == "__main__":
    icoseg, msrc, figure = map(Path, sys.argv[1:])
    scores = {
        "iCoseg": score_variants(icoseg, BASE, ON_BOTH),
        "MSRC": score_variants(msrc, BASE, ON_BOTH | ON_MSRC),
    }
    columns = {name: {row: s.iou for row, s in rows.items()} for name, rows in scores.items()}
    print_table(columns)
    print("Pre of the preset:", {name: rows["preset"].accuracy for name, rows in scores.items()})
    draw(columns, figure)
