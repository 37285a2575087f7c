"""Train the click network on three data sets, in this order: photos, fields, and tissue."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from napari_coseg import stages
from napari_coseg.arrays import Floats, digest
from napari_coseg.errors import CosegError
from napari_coseg.models.click_net import INPUTS, ClickNet
from napari_coseg.models.loading import device, half_precision
from napari_coseg.training.data import click_cases
from napari_coseg.training.data.click_cases import Case
from napari_coseg.training.data.examples import Example
from napari_coseg.training.data.field_scenes import FieldScenes, Kind
from napari_coseg.training.data.textures import Rng, log_uniform
from napari_coseg.training.recipe import Networks, Recipe, Task, trainable

FIELD_SCENES = 170
_BATCH = 16


def recipe(task: Task) -> Recipe:
    """SAM runs once on each image beforehand, which takes most of the time."""
    photos, fields, tissue = ([x for x in task.taught if x.group[0] == n] for n in range(3))
    if not (photos and fields and tissue):
        raise CosegError("The click network takes three data sets: photos, fields, and tissue.")
    rng = np.random.default_rng(task.choices.seed)
    scenes = FieldScenes([Kind.read(list(g)) for _, g in groupby(fields, lambda one: one.group)])
    taught: list[Tensor] = []
    for done, example in enumerate([*photos, *tissue]):
        task.progress("Making clicks", done, len(photos) + len(tissue))
        taught += _of_example(example, rng)
    for done in range(FIELD_SCENES):
        task.progress("Making clicks on fields", done, FIELD_SCENES)
        taught += _of_field(scenes, rng)
    held = [sample for example in task.held for sample in _of_example(example, rng)]
    network = trainable(ClickNet(), task.weights)

    def losses(_step: int, rng: Rng) -> dict[str, Tensor]:
        batch = torch.stack(
            [_turned(taught[n], rng) for n in rng.integers(len(taught), size=_BATCH)]
        )
        inputs, meant, counts = batch.to(device()).float().split([INPUTS, 1, 1], 1)
        with half_precision():
            logits = network(inputs).float()
        share = (meant / counts.clamp(min=1e-3)).clamp(max=1)
        entropy = F.binary_cross_entropy_with_logits(logits, share, counts)
        overlap = _overlaps(logits.sigmoid(), meant, counts).mean()
        return {"entropy": 4 * entropy, "overlap": 1 - overlap}

    def score(networks: Networks) -> float:
        """Return the IoU of what is selected with what is meant."""
        return 100 * _score(networks["click"], held)

    groups: list[dict[str, object]] = [
        {"params": network.parameters(), "lr": 3e-3, "weight_decay": 0.1}
    ]
    data = digest(np.array([one.member.source_digest() for one in task.taught]))
    return Recipe({"click": network}, groups, losses, 3500, score, data)


def _of_example(example: Example, rng: Rng) -> list[Tensor]:
    """A photo starts from the mask that it gets alone, and anything else from a rough one."""
    image, truth = example.read()
    seen, is_photo = stages.selection.view(image), example.group[0] == 0
    if is_photo:
        # With few patches the heads make real mistakes, even on photos that they were trained on.
        features = stages.features.extract(image, patches=int(rng.choice([48, 96, 200])))
        probability = stages.saliency.predict(stages.saliency.look(image, features), truth.shape)
    else:
        probability = click_cases.roughly_right(truth, rng)
    case = Case(image, probability, truth)
    cases = [case, click_cases.with_wrong_segments(case, seen, rng)]
    if is_photo:
        cases = [one._replace(probability=_refined(one)) for one in cases]
    return [sample for one in cases for sample in click_cases.samples(one, seen, rng)]


def _of_field(scenes: FieldScenes, rng: Rng) -> list[Tensor]:
    width = log_uniform(rng, 10, 40)
    image, labels, _ = scenes.scene(rng, width)
    normalised = stages.field.normalise(image)
    probability = stages.field.predict(normalised, width).objects
    case = Case(stages.field.for_display(normalised), probability, labels > 0)
    seen = stages.selection.view(case.image)
    cases = case, click_cases.with_wrong_objects(case, labels, rng)
    return [sample for one in cases for sample in click_cases.samples(one, seen, rng)]


def _refined(case: Case) -> Floats:
    return stages.refinement.refine(case.image, case.probability)


def _turned(sample: Tensor, rng: Rng) -> Tensor:
    turned = sample.rot90(int(rng.integers(4)), (1, 2))
    return turned.flip(2) if rng.random() < 0.5 else turned


def _overlaps(probability: Tensor, meant: Tensor, counts: Tensor) -> Tensor:
    shared = (probability * meant).sum((1, 2, 3))
    return (shared + 1) / ((probability * counts + meant).sum((1, 2, 3)) - shared + 1)


def _score(network: torch.nn.Module, samples: Sequence[Tensor]) -> float:
    overlaps = []
    for sample in samples:
        inputs, meant, counts = sample[None].to(device()).float().split([INPUTS, 1, 1], 1)
        overlaps.append(float(_overlaps((network(inputs) > 0).float(), meant, counts)))
    return float(np.mean(overlaps or [0]))
