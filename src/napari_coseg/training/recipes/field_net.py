"""Train the field network on real kinds of microscopy and on generated fields."""

from collections.abc import Sequence
from itertools import groupby
from statistics import fmean

import numpy as np
import torch
from cachetools import FIFOCache
from torch import Tensor
from torch.nn import functional as F

from napari_coseg import stages
from napari_coseg.arrays import digest, resize, shape_of
from napari_coseg.evaluation.scores import iou
from napari_coseg.models import catalog
from napari_coseg.models.field_net import FieldNet
from napari_coseg.models.loading import device, half_precision
from napari_coseg.models.network_files import read_model
from napari_coseg.models.sizes import MIDDLE_WIDTH
from napari_coseg.training.data.examples import Example
from napari_coseg.training.data.field_scenes import FieldScenes, Kind, TrainingScene
from napari_coseg.training.data.textures import SIDE, Rng
from napari_coseg.training.recipe import Networks, Recipe, Task, mask_loss, trainable

_CROP, _BATCH = 160, 10
_NEW_SCENES, _FIRST_SCENES, _POOL = 3, 40, 1500
"""Each step adds a few scenes to a pool of the latest ones, and crops its batch from that."""
_HINTED_SHARE, _HINT_NOISE = 0.65, 0.4
"""Most crops come with their scene's object width, as roughly as it is known in use."""
_RIGHT_WIDTH = 0.5
"""A predicted width counts as right within this many octaves."""
_SCORED_A_KIND = 6


def recipe(task: Task) -> Recipe:
    """From scratch, the encoder starts from a ResNet-18 that was trained on ImageNet."""
    network = trainable(FieldNet(), task.weights)
    if not task.weights:
        network.start_from(read_model(catalog.fetch("resnet18", task.progress)).weights)
    kinds, held = _kinds(task.taught), _kinds(task.held)
    scenes = FieldScenes(kinds)
    pool: FIFOCache[int, TrainingScene] = FIFOCache(2 * _POOL)

    def scene(number: int) -> TrainingScene:
        if number not in pool:
            pool[number] = scenes.for_training(
                np.random.default_rng([task.choices.seed, 0, number])
            )
        return pool[number]

    def losses(step: int, rng: Rng) -> dict[str, Tensor]:
        newest = _FIRST_SCENES + _NEW_SCENES * step
        chosen = [scene(n) for n in rng.integers(max(0, newest - _POOL), newest, _BATCH).tolist()]
        batch = torch.stack([_crop(one, rng) for one in chosen]).to(device()).float().movedim(3, 1)
        hints = torch.tensor([_hint(one, rng) for one in chosen], device=device())
        with half_precision():
            outputs = network(batch[:, :4], hints)
        return _losses(outputs.float(), batch[:, 4:], hints > 0)

    def score(networks: Networks) -> float:
        averaged = networks["field"]
        assert isinstance(averaged, FieldNet)
        return fmean(_score(kind, averaged) for kind in held)

    decoder = [x for name, x in network.named_parameters() if not name.startswith("encoder")]
    groups: list[dict[str, object]] = [
        {"params": network.encoder.parameters(), "lr": 1.5e-3, "weight_decay": 0.03},
        {"params": decoder, "lr": 3e-3, "weight_decay": 0.03},
    ]
    data = digest(np.array([digest(one.labels) for kind in kinds for one in kind.fields]))
    return Recipe({"field": network}, groups, losses, 16_000, score, data)


def _kinds(examples: Sequence[Example]) -> list[Kind]:
    return [Kind.read(list(group)) for _, group in groupby(examples, lambda one: one.group)]


def _crop(scene: TrainingScene, rng: Rng) -> Tensor:
    top, left = rng.integers(SIDE - _CROP + 1, size=2)
    part = torch.from_numpy(scene.maps[top : top + _CROP, left : left + _CROP])
    part = part.rot90(int(rng.integers(4)))
    return part.flip(0) if rng.random() < 0.5 else part


def _hint(scene: TrainingScene, rng: Rng) -> float:
    is_hinted = rng.random() < _HINTED_SHARE and scene.is_usual
    return scene.width * 2 ** rng.normal(0, _HINT_NOISE) if is_hinted else 0.0


def _losses(outputs: Tensor, targets: Tensor, is_hinted: Tensor) -> dict[str, Tensor]:
    mask, depth, width, trust = outputs.split(1, 1)
    inside, true_depth, true_width, depth_weight, has_instances = targets.split(1, 1)
    depth_error = F.binary_cross_entropy_with_logits(depth, true_depth, reduction="none")
    octaves = (true_width.clamp(min=1) / MIDDLE_WIDTH).log2()
    # Widths are asked for only where none is given.
    asked = has_instances * ~is_hinted[:, None, None, None]
    share = asked * inside / (inside.sum((1, 2, 3), keepdim=True) + 500)
    width_error = F.smooth_l1_loss(width, octaves, reduction="none", beta=0.3)
    is_right = inside * ((width.detach() - octaves).abs() < _RIGHT_WIDTH)
    trust_error = F.binary_cross_entropy_with_logits(trust, is_right, reduction="none")
    return {
        "mask": mask_loss(mask, inside, torch.ones_like(is_hinted).float(), 0.5),
        "depth": 3 * (depth_error * depth_weight).mean(),
        "width": 0.4 * (width_error * share).sum() / len(outputs),
        "trust": (trust_error * asked).mean(),
    }


def _score(kind: Kind, network: FieldNet) -> float:
    """Return the mean IoU on a few of a kind's images, at the scale of their true object width."""
    ious = []
    for image, labels, true_width in kind.fields[:: max(1, len(kind.fields) // _SCORED_A_KIND)]:
        width = true_width or MIDDLE_WIDTH
        scale = min(2, MIDDLE_WIDTH / width)
        colour = np.broadcast_to(image, (*shape_of(image), 3)).astype(np.float32)
        small = stages.field.normalise(resize(colour, stages.field.scaled(shape_of(image), scale)))
        found = stages.field.predict(small, scale * width, network).objects
        ious.append(iou(resize(found, shape_of(labels)) >= 0.5, labels > 0))
    return fmean(ious)
