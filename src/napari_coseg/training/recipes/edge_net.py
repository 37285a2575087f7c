"""Train the edge network on the shipped saliency head's guesses."""

from collections.abc import Sequence
from functools import lru_cache
from statistics import fmean

import torch
from torch import Tensor
from torch.nn import functional as F

from napari_coseg.models.edge_net import EdgeNet
from napari_coseg.models.loading import device, half_precision, shipped
from napari_coseg.models.saliency_head import SaliencyHead
from napari_coseg.training.data.bank import load_bank
from napari_coseg.training.data.examples import Example
from napari_coseg.training.data.head_batches import HeadBatches, Seen, guess
from napari_coseg.training.data.rendering import Batch
from napari_coseg.training.data.scenes import Scenes
from napari_coseg.training.data.textures import Rng
from napari_coseg.training.recipe import (
    Networks,
    Recipe,
    Task,
    batch_iou,
    mask_loss,
    seeded,
    trainable,
)

_STEPS_A_BATCH = 3
"""A batch costs more than a step does, so each step takes only a part of one."""


def recipe(task: Task) -> Recipe:
    """It runs the backbone at every third step, and so wants a GPU."""
    edges, head = trainable(EdgeNet(), task.weights), shipped(SaliencyHead, "saliency-head")

    def batches_of(examples: Sequence[Example]) -> HeadBatches:
        return HeadBatches(Scenes(load_bank(examples, task.progress), task.choices.seed, 0.5))

    @torch.no_grad()
    def guessed(batch: Batch, seen: Seen) -> tuple[Batch, Tensor]:
        return batch, guess(head, seen).by_pixel(batch).sigmoid()

    batches = batches_of(task.taught)
    held = [guessed(*drawn) for drawn in batches_of(task.held).for_scoring()] if task.held else []

    @lru_cache(maxsize=1)
    def examples(number: int) -> tuple[Batch, Tensor]:
        with seeded(task, number) as rng:
            return guessed(*batches.draw(rng))

    def losses(step: int, _: Rng) -> dict[str, Tensor]:
        number, offset = divmod(step, _STEPS_A_BATCH)
        return {"edges": _edge_loss(edges, *examples(number), offset)}

    def score(networks: Networks) -> float:
        return fmean(
            batch_iou(networks["edges"](batch.images, coarse), batch.common, batch.member)
            for batch, coarse in held
        )

    groups: list[dict[str, object]] = [
        {"params": edges.parameters(), "lr": 2e-3, "weight_decay": 0.01}
    ]
    return Recipe({"edges": edges}, groups, losses, 9000, score, batches.scenes.bank.digest)


def _edge_loss(edges: EdgeNet, batch: Batch, coarse: Tensor, offset: int) -> Tensor:
    """Teach the edge network on a third of a batch, from guesses about as wrong as real ones."""
    images, truth, draft = (x[offset::_STEPS_A_BATCH] for x in (batch.images, batch.common, coarse))
    count, _, height, width = truth.shape
    # The head fits its training images better than new ones: bend its guess by a few pixels.
    identity = torch.eye(2, 3, device=device()).expand(count, 2, 3)
    bend = torch.randn(count, 2, height // 32, width // 32, device=device())
    bend = F.interpolate(bend, (height, width), mode="bilinear").movedim(1, 3)
    amount = 0.012 * torch.rand(count, 1, 1, 1, device=device()) ** 2
    grid = F.affine_grid(identity, [count, 1, height, width], align_corners=False) + amount * bend
    draft = F.grid_sample(draft, grid, padding_mode="border", align_corners=False)
    # Some guesses are hard and blocky, as those of superpixels or of a user's own prior.
    blocky = F.interpolate((F.avg_pool2d(draft[::6], 8) > 0.5).float(), (height, width))
    draft[::6] = F.avg_pool2d(blocky, 5, 1, 2, count_include_pad=False)
    # Some are its own answers at half the size, as when it follows an outline to full size.
    with torch.no_grad(), half_precision():
        smaller = edges(F.avg_pool2d(images[1::4], 2), F.avg_pool2d(draft[1::4], 2))
    draft[1::4] = F.interpolate(smaller.float().sigmoid(), (height, width), mode="bilinear")
    # Far from the guessed edge, mistakes are not this network's to mend.
    inside = (F.avg_pool2d(draft, 4) > 0.3).float()
    band = F.max_pool2d(inside, 11, 1, 5) + F.max_pool2d(1 - inside, 11, 1, 5) > 1.5
    target = torch.where(F.interpolate(band.float(), (height, width)) > 0, truth, draft.round())
    channels = torch.randperm(3).tolist() if offset == 0 else [0, 1, 2]
    with half_precision():
        logits = edges(images[:, channels], draft)
    return mask_loss(logits, target, batch.member[offset::_STEPS_A_BATCH])
