"""Train the saliency head and the edge network, side by side."""

from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional as F

from napari_coseg.models import commonness
from napari_coseg.models.backbones import backbone, grid_for
from napari_coseg.models.catalog import DEFAULT_BACKBONE
from napari_coseg.models.dinov2 import PATCH
from napari_coseg.models.edge_net import EdgeNet
from napari_coseg.models.loading import device, half_precision, precision
from napari_coseg.models.saliency_head import DETAIL, Head, SaliencyHead
from napari_coseg.training.loop import mask_loss, optimise
from napari_coseg.training.scenes import Batch, Scenes

ASPECTS = [(3, 4), (3, 4), (2, 3), (2, 3), (4, 3), (1, 1)]
_SCALES = [(192, 28), (432, 16), (432, 20), (432, 16), (432, 20), (768, 16)]
"""Patches in an image, and pixels along a patch's side."""


def train(scenes: Scenes, steps: int, images: int, out: Path) -> None:
    """Write saliency-head.safetensors and edge-net.safetensors to `out`."""
    head, edges = SaliencyHead().to(device()), EdgeNet().to(device())
    rng = scenes.rng

    def losses() -> dict[str, Tensor]:
        size = min(images, int(rng.choice([4, 8, 8, 16])))
        patches, cell = _SCALES[rng.integers(len(_SCALES))]
        grid = grid_for(*ASPECTS[rng.integers(len(ASPECTS))], patches)
        batch = scenes.batch(images // size, size, (grid[0] * cell, grid[1] * cell))
        alone, together, _, _ = predict(head, batch, grid, size, int(rng.integers(1, 3)))
        coarse = F.interpolate(together.float(), batch.common.shape[2:], mode="bilinear")
        return {
            "salient": 0.5 * mask_loss(alone, F.avg_pool2d(batch.salient, cell), batch.member, 0.5),
            "common": mask_loss(coarse, batch.common, batch.member),
            "edges": _edge_loss(edges, batch, coarse.detach(), int(rng.integers(3))),
        }

    groups: list[dict[str, object]] = [
        {"params": head.parameters(), "lr": 1e-3, "weight_decay": 0.1},
        {"params": edges.parameters(), "lr": 2e-3, "weight_decay": 0.01},
    ]
    optimise({"saliency-head": head, "edge-net": edges}, groups, losses, steps, out)


def predict(
    head: SaliencyHead, batch: Batch, grid: tuple[int, int], size: int, rounds: int
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Return both steps' logits, the hidden state and the descriptors, for groups of `size`."""
    images = F.interpolate(
        batch.images, (grid[0] * PATCH, grid[1] * PATCH), mode="bilinear", antialias=True
    )
    with half_precision():
        features = backbone(DEFAULT_BACKBONE)(images)
    descriptors = commonness.describe(features, images)
    return *run_head(head, features, descriptors, size, rounds), descriptors


def run_head(
    head: Head, features: Tensor, descriptors: Tensor, size: int, rounds: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Return both steps' logits and the hidden state, for groups of `size`."""
    with half_precision():
        hidden, alone = head.alone(features.to(precision()))
    saliency = belief = alone.detach().float().sigmoid().flatten(1)
    usable = ~torch.eye(size, dtype=torch.bool, device=device()).repeat(len(hidden) // size, 1)
    # One image in five sees few of the others, or none, as in the smallest groups.
    few = torch.rand(len(hidden), 1, device=device()) < 0.2
    usable &= ~few | (torch.rand(usable.shape, device=device()) < 1 / size)
    for left in reversed(range(rounds)):
        summary = commonness.summarise(descriptors, belief)
        references = commonness.Summary(
            *(part.unflatten(0, (-1, size)).repeat_interleave(size, 0) for part in summary)
        )
        cues = commonness.cues(descriptors, saliency, references, usable)
        with half_precision(), torch.set_grad_enabled(torch.is_grad_enabled() and not left):
            together = head.in_group(hidden, saliency, cues)
        belief = F.avg_pool2d(together.detach().float().sigmoid(), DETAIL).flatten(1)
    return alone, together, hidden


def _edge_loss(edges: EdgeNet, batch: Batch, coarse: Tensor, offset: int) -> Tensor:
    """Teach the edge network on a third of a batch, from guesses about as wrong as real ones."""
    images, truth, guess = (x[offset::3] for x in (batch.images, batch.common, coarse.sigmoid()))
    count, _, height, width = truth.shape
    # The head fits its training images better than new ones: bend its guess by a few pixels.
    identity = torch.eye(2, 3, device=device()).expand(count, 2, 3)
    bend = torch.randn(count, 2, height // 32, width // 32, device=device())
    bend = F.interpolate(bend, (height, width), mode="bilinear").movedim(1, 3)
    amount = 0.016 * torch.rand(count, 1, 1, 1, device=device()) ** 2
    grid = F.affine_grid(identity, [count, 1, height, width], align_corners=False) + amount * bend
    guess = F.grid_sample(guess, grid, padding_mode="border", align_corners=False)
    # Some guesses are hard and blocky, as those of superpixels or of a user's own prior.
    blocky = F.interpolate((F.avg_pool2d(guess[::6], 8) > 0.5).float(), (height, width))
    guess[::6] = F.avg_pool2d(blocky, 5, 1, 2, count_include_pad=False)
    # Far from the guessed edge, mistakes are not this network's to mend.
    inside = (F.avg_pool2d(guess, 4) > 0.3).float()
    band = F.max_pool2d(inside, 11, 1, 5) + F.max_pool2d(1 - inside, 11, 1, 5) > 1.5
    target = torch.where(F.interpolate(band.float(), (height, width)) > 0, truth, guess.round())
    channels = torch.randperm(3).tolist() if offset == 0 else [0, 1, 2]
    with half_precision():
        logits = edges(images[:, channels], guess)
    return mask_loss(logits, target, batch.member[offset::3])
