"""Train the stroke head on top of the shipped saliency head."""

from functools import lru_cache
from statistics import fmean
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from napari_coseg.models import stroke_head
from napari_coseg.models.loading import half_precision, shipped, shrunk_by_area
from napari_coseg.models.saliency_head import SaliencyHead
from napari_coseg.models.sizes import DETAIL, PATCH, grid_for
from napari_coseg.training.data import mistakes
from napari_coseg.training.data.bank import load_bank
from napari_coseg.training.data.head_batches import ASPECTS, guess, see
from napari_coseg.training.data.rivals import RivalScenes
from napari_coseg.training.data.scenes import Scenes
from napari_coseg.training.recipe import (
    Networks,
    Recipe,
    Task,
    batch_iou,
    mask_loss,
    seeded,
    trainable,
)

IMAGES_A_STEP = 96
_GROUP = 6
_REUSES = 2
"""How many sets of mistakes are made up for each batch of images, which costs more than they do."""


class _Example(NamedTuple):
    hidden: Tensor
    descriptors: Tensor
    prior: Tensor
    strokes: Tensor
    wanted: Tensor
    member: Tensor


def recipe(task: Task) -> Recipe:
    """It runs the backbone at every other step, and so wants a GPU."""
    network = trainable(stroke_head.StrokeHead(), task.weights)
    scenes = RivalScenes(load_bank(task.taught, task.progress), task.choices.seed)
    held = []
    if task.held:
        held = _examples(RivalScenes(load_bank(task.held, task.progress), task.choices.seed))

    @lru_cache(maxsize=1)
    def examples(number: int) -> list[_Example]:
        with seeded(task, number) as scenes.rng:
            return _examples(scenes)

    def losses(step: int, _: np.random.Generator) -> dict[str, Tensor]:
        example = examples(step // _REUSES)[step % _REUSES]
        own, taught = _correct(network, example)
        is_marked = example.strokes.amax((1, 2, 3))
        return {
            "own": 0.4 * mask_loss(own, example.wanted, example.member * is_marked),
            "taught": mask_loss(taught, example.wanted, example.member),
        }

    def score(networks: Networks) -> float:
        corrected = ((_correct(networks["strokes"], one)[1], one) for one in held)
        return fmean(batch_iou(logits, one.wanted, one.member) for logits, one in corrected)

    groups: list[dict[str, object]] = [
        {"params": network.parameters(), "lr": 1.5e-3, "weight_decay": 0.05}
    ]
    return Recipe({"strokes": network}, groups, losses, 5000, score, scenes.bank.digest)


def _correct(network: nn.Module, example: _Example) -> tuple[Tensor, Tensor]:
    """Return the logits after an image's own strokes, and after those of its whole group."""
    hidden, descriptors, prior, strokes, _, _ = example
    pooled = _by_group(descriptors)
    statistics = stroke_head.measure(pooled, _by_group(F.avg_pool2d(prior, DETAIL).flatten(1)))
    roles = stroke_head.roles(strokes, prior)
    each = stroke_head.Statistics(*(part.repeat_interleave(_GROUP, 0) for part in statistics))
    own = stroke_head.cues(descriptors, stroke_head.learn(descriptors, roles, each))
    with half_precision():
        first = stroke_head.correct(prior, network(hidden, prior, strokes, own, None))
    is_marked = strokes.amax((1, 2, 3))
    grown = stroke_head.roles(stroke_head.grow(strokes, first.detach()), prior)
    both = roles, grown * is_marked[:, None, None]
    taught = torch.cat([_taught(pooled, _by_group(marks), statistics) for marks in both], 1)
    with half_precision():
        second = stroke_head.correct(prior, network(hidden, prior, strokes, own, taught))
    return first.logit(1e-4), second.logit(1e-4)


def _by_group(patches: Tensor) -> Tensor:
    return patches.unflatten(0, (-1, _GROUP)).flatten(1, 2)


def _taught(descriptors: Tensor, roles: Tensor, statistics: stroke_head.Statistics) -> Tensor:
    """Return each image's cues from its group's marked patches, the wrong ones kept first."""
    worth = (roles.amax(2) > 0.1) * (1 + torch.rand_like(roles[..., 0])) + roles[..., :2].amax(2)
    kept = worth.topk(768).indices[..., None]
    model = stroke_head.learn(
        descriptors.take_along_dim(kept, 1), roles.take_along_dim(kept, 1), statistics
    )
    cues = stroke_head.cues(descriptors, model)
    return cues.unflatten(2, (_GROUP, -1)).transpose(1, 2).flatten(0, 1)


@torch.no_grad()
def _examples(scenes: Scenes) -> list[_Example]:
    head = shipped(SaliencyHead, "saliency-head")
    groups, examples = max(1, IMAGES_A_STEP // _GROUP), []
    grid = grid_for(*ASPECTS[scenes.rng.integers(len(ASPECTS))], 432)
    batch = scenes.batch(groups, _GROUP, (grid[0] * PATCH, grid[1] * PATCH))
    seen = see(batch, grid, _GROUP, 1)
    found, descriptors = guess(head, seen), seen.descriptors
    fine = grid[0] * DETAIL, grid[1] * DETAIL
    common, salient, guessed = (
        shrunk_by_area(maps, fine).view(groups, _GROUP, *fine)
        for maps in (batch.common, batch.salient, found.common.float().sigmoid())
    )
    near = mistakes.blur(salient, 15) + 0.03
    for _ in range(_REUSES):
        region = mistakes.recurring_region(_by_group(descriptors), grid, near)
        prior, wanted = mistakes.disagree(common, salient, guessed, region)
        strokes, wanted = mistakes.draw_strokes(prior, wanted)
        prior, wanted = (maps.reshape(-1, 1, *fine) for maps in (prior, wanted))
        strokes = strokes.flatten(0, 1)
        examples.append(
            _Example(found.hidden.float(), descriptors, prior, strokes, wanted, batch.member)
        )
    return examples
