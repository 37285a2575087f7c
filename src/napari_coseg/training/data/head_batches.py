"""Made-up groups of photos, and a head's two steps on them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from napari_coseg.models import commonness
from napari_coseg.models.backbones import backbone, grid_for
from napari_coseg.models.catalog import DEFAULT_BACKBONE
from napari_coseg.models.dinov2 import PATCH
from napari_coseg.models.loading import device, half_precision, precision
from napari_coseg.models.saliency_head import DETAIL, Head, SaliencyHead
from napari_coseg.training.data.bank import load_bank
from napari_coseg.training.data.examples import Example
from napari_coseg.training.data.scenes import Batch, Scenes
from napari_coseg.training.data.textures import Rng
from napari_coseg.training.recipe import Task

IMAGES_A_STEP = 64
SCORED_BATCHES = 2
ASPECTS = [(3, 4), (3, 4), (2, 3), (2, 3), (4, 3), (1, 1)]
_SCALES = [(192, 28), (432, 16), (432, 20), (432, 16), (432, 20), (768, 16)]
"""Patches in an image, and pixels along a patch's side."""


class Drawn(NamedTuple):
    """A batch, and how a head is to see it."""

    batch: Batch
    grid: tuple[int, int]
    size: int
    """Of each group."""
    rounds: int


@dataclass(frozen=True)
class HeadBatches:
    """Draws groups of several sizes, shapes and resolutions."""

    scenes: Scenes

    @classmethod
    def of(cls, examples: Sequence[Example], task: Task) -> "HeadBatches":
        """Read the examples."""
        return cls(Scenes(load_bank(examples, task.progress), task.choices.seed))

    def draw(self, rng: Rng) -> Drawn:
        """Return IMAGES_A_STEP images."""
        self.scenes.rng = rng
        size = min(IMAGES_A_STEP, int(rng.choice([4, 8, 8, 16])))
        patches, cell = _SCALES[rng.integers(len(_SCALES))]
        grid = grid_for(*ASPECTS[rng.integers(len(ASPECTS))], patches)
        batch = self.scenes.batch(IMAGES_A_STEP // size, size, (grid[0] * cell, grid[1] * cell))
        return Drawn(batch, grid, size, int(rng.integers(1, 3)))


def held_out_batches(task: Task) -> list[Drawn]:
    """Return the batches on which every checkpoint is scored."""
    if not task.held:
        return []
    batches = HeadBatches.of(task.held, task)
    return [batches.draw(np.random.default_rng(number)) for number in range(SCORED_BATCHES)]


def guess(head: SaliencyHead, drawn: Drawn) -> tuple[Batch, Tensor, Tensor]:
    """Return the batch, its logits of saliency by patch, and those of the object by pixel."""
    alone, together, _, _ = predict(head, *drawn)
    size = drawn.batch.common.shape[2:]
    return drawn.batch, alone, F.interpolate(together.float(), size, mode="bilinear")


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
