"""IoU against clicks: in each round, every image gets one on its largest error.

Usage: python benchmarks/clicks.py DATASET... [--limit N] [--peers] [--figure FILE]

The peers start from nothing. SAM is the same sam2.1-tiny at 512 pixels. Convpaint's default is
trained on all clicks of a group; it needs `pip install napari-convpaint`.
"""

import argparse
import copy
from dataclasses import replace
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import torch
from common import print_table
from scipy import ndimage

from napari_coseg import Settings
from napari_coseg.api import prepare
from napari_coseg.arrays import resize
from napari_coseg.evaluation.datasets import find_groups, read_truth
from napari_coseg.evaluation.scores import iou
from napari_coseg.evaluation.simulated_user import click_for, largest_error
from napari_coseg.models import sam
from napari_coseg.stages import selection

CLICKS, HARM = 3, 2


def ours(pipeline, teaches):
    settings = Settings().changed({"strokes.teach_group": teaches})

    def masks(strokes):
        annotations = prepare(pipeline.group, settings, strokes=strokes).annotations
        marked = replace(pipeline, annotations=annotations)
        return [marked.refined(index) >= 128 for index in range(len(strokes))]

    return masks


def sam_alone(pipeline):
    views = [selection.view(pipeline.photo(index)) for index in range(len(pipeline.group))]

    def mask(view, strokes):
        dabs, count = ndimage.label(strokes)
        if not count:
            return strokes > 0
        middles = np.array(ndimage.center_of_mass(strokes, dabs, range(1, count + 1)))
        labels = torch.tensor(ndimage.maximum(strokes, dabs, range(1, count + 1)) - 1).long()
        points = torch.tensor((middles / strokes.shape * sam.SIDE)[:, ::-1].copy()).float()
        answer = sam.decode(view.features, points, labels, alternatives=count == 1)
        return resize(answer.logits[answer.scores.argmax()].numpy(), strokes.shape) > 0

    return lambda strokes: list(map(mask, views, strokes))


def convpaint(pipeline):
    import timm
    from napari_convpaint import ConvpaintModel
    from napari_convpaint.feature_extractors import nnlayers
    from torchvision.models import vgg16

    network = vgg16().eval()
    network.features.load_state_dict(
        timm.create_model("vgg16.tv_in1k", pretrained=True).features.state_dict()
    )
    nnlayers.Hookmodel.create_model = staticmethod(lambda _: copy.deepcopy(network))
    images = [np.moveaxis(member.read(member.shape), 2, 0) for member in pipeline.group]

    def masks(strokes):
        numbers = set().union(*map(np.unique, strokes)) - {0}
        if len(numbers) < 2:
            return [np.full(one.shape, numbers == {2}) for one in strokes]
        model = ConvpaintModel("vgg")
        model.set_params(channel_mode="rgb")
        marked = [index for index, one in enumerate(strokes) if one.any()]
        model.train([images[index] for index in marked], [strokes[index] for index in marked])
        return [np.squeeze(model.segment(image)) == 2 for image in images]

    return masks


def simulate(masks_for, truths):
    """Return (CLICKS + 1, images) IoUs."""
    strokes, ious = [np.zeros(truth.shape, np.uint8) for truth in truths], []
    for _ in range(CLICKS + 1):
        masks = masks_for(strokes)
        ious.append(list(map(iou, masks, truths)))
        clicks = (click_for(largest_error(m, t), t) for m, t in zip(masks, truths, strict=True))
        strokes = list(map(np.maximum, strokes, clicks))
    return np.array(ious)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", nargs="+", type=Path)
    parser.add_argument("--limit", type=int, default=10, help="images a group")
    parser.add_argument("--peers", action="store_true")
    parser.add_argument("--figure", type=Path)
    arguments = parser.parse_args()
    methods = {
        "napari-coseg": partial(ours, teaches=True),
        "napari-coseg, mending only": partial(ours, teaches=False),
    }
    if arguments.peers:
        methods |= {"SAM 2.1 tiny alone": sam_alone, "Convpaint": convpaint}
    runs = {name: [] for name in methods}
    for group in (group for dataset in arguments.datasets for group in find_groups(dataset)):
        pipeline = prepare(group.images[: arguments.limit], Settings())
        truths = [read_truth(path) for path in group.truths[: arguments.limit]]
        for name, method in methods.items():
            runs[name].append(simulate(method(pipeline), truths))
    columns = {}
    for name, groups in runs.items():
        curve = np.mean([ious.mean(1) for ious in groups], axis=0)
        harmed = 100 * np.mean(np.diff(np.hstack(groups), axis=0) < -HARM)
        columns[name] = {**dict(enumerate(curve)), "% of clicks that harm their image": harmed}
        plt.plot(curve, "o-", label=name)
    print_table(columns)
    if arguments.figure:
        plt.gca().set(xlabel="clicks on each image", ylabel="IoU", xticks=range(CLICKS + 1))
        plt.legend()
        plt.savefig(arguments.figure, dpi=80, bbox_inches="tight")
