"""Made-up groups of photos, and a head's two steps on them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from napari_coseg.models import change, commonness
from napari_coseg.models.backbones import backbone
from napari_coseg.models.catalog import DEFAULT_BACKBONE
from napari_coseg.models.loading import device, half_precision, shrunk_by_area
from napari_coseg.models.saliency_head import Evidence, Head
from napari_coseg.models.sizes import DETAIL, PATCH, grid_for
from napari_coseg.training.data.rendering import Batch
from napari_coseg.training.data.scenes import Scenes
from napari_coseg.training.data.textures import Rng

IMAGES_A_STEP = 120
SCORED_BATCHES = 2
ASPECTS = [(3, 4), (3, 4), (2, 3), (2, 3), (9, 16), (4, 3), (1, 1)]
_SIZES = (3, 5, 6, 8, 8, 12, 12, 20)
_SCALES = [
    (80, 16),
    (140, 20),
    (192, 28),
    (192, 16),
    (320, 20),
    (432, 16),
    (432, 16),
    (432, 20),
    (768, 16),
]
"""Patches in an image, and pixels along a patch's side."""


class Seen(NamedTuple):
    """What a head is shown of a batch."""

    features: Tensor
    descriptors: Tensor
    size: int
    """Of each group."""
    rounds: int
    sketch: change.Sketch | None = None


class Guess(NamedTuple):
    """A head's logits for a batch."""

    salient: Tensor
    """(B, 1, y, x)"""
    common: Tensor
    """(B, 1, DETAIL y, DETAIL x)"""
    stranger: Tensor
    """(B,)"""
    hidden: Tensor
    references: Tensor
    """(B,) how many other images each was compared with."""

    def by_pixel(self, batch: Batch) -> Tensor:
        """Return the logits of the common object at the size of the batch's images."""
        return F.interpolate(self.common.float(), batch.common.shape[2:], mode="bilinear")


@dataclass(frozen=True)
class HeadBatches:
    """Draws groups of several sizes, shapes and resolutions."""

    scenes: Scenes

    def draw(self, rng: Rng) -> tuple[Batch, Seen]:
        """Return IMAGES_A_STEP images."""
        self.scenes.rng = rng
        size = min(IMAGES_A_STEP, int(rng.choice(_SIZES)))
        patches, cell = _SCALES[rng.integers(len(_SCALES))]
        grid = grid_for(*ASPECTS[rng.integers(len(ASPECTS))], patches)
        batch = self.scenes.batch(IMAGES_A_STEP // size, size, (grid[0] * cell, grid[1] * cell))
        return batch, see(batch, grid, size, int(rng.choice([1, 2, 2, 3])))

    def for_scoring(self) -> list[tuple[Batch, Seen]]:
        """Return the same few batches every time."""
        return [self.draw(np.random.default_rng(number)) for number in range(SCORED_BATCHES)]


@torch.no_grad()
def see(batch: Batch, grid: tuple[int, int], size: int, rounds: int) -> Seen:
    """Run the backbone on a batch of groups of `size`."""
    pixels = grid[0] * PATCH, grid[1] * PATCH
    images = F.interpolate(batch.images, pixels, mode="bilinear", antialias=True)
    with half_precision():
        features = backbone(DEFAULT_BACKBONE)(images)
    colours = shrunk_by_area(batch.images, (grid[0] * DETAIL, grid[1] * DETAIL))
    descriptors = commonness.describe(features, batch.images)
    return Seen(features, descriptors, size, rounds, change.sketch(features, colours))


def guess(head: Head, seen: Seen) -> Guess:
    """Run both steps of a head, with gradients through the last round."""
    features, descriptors, size, rounds, sketch = seen
    with half_precision():
        hidden, salient = head.alone(features.float())
    saliency = belief = salient.detach().float().sigmoid().flatten(1)
    usable = ~torch.eye(size, dtype=torch.bool, device=device()).repeat(len(hidden) // size, 1)
    # Some images see few of the others, or none, as in the smallest groups.
    usable &= _by_chance(0.88, len(usable), 1) | _by_chance(1 / size, *usable.shape)
    changed = None
    if sketch:
        frames = change.Sketch(*(_with_group(part, size) for part in sketch))
        # Only images of one shape can be frames of one scene, so some have no frames.
        changed = change.measure(
            sketch, saliency, frames, usable * _by_chance(0.95, len(usable), 1).float()
        )
    for left in reversed(range(rounds)):
        summary = commonness.summarise(descriptors, belief)
        references = commonness.Summary(*(_with_group(part, size) for part in summary))
        compared = descriptors, saliency, references, usable
        evidence = Evidence(commonness.cues(*compared), commonness.agreement(*compared), changed)
        with half_precision(), torch.set_grad_enabled(torch.is_grad_enabled() and not left):
            common, stranger = head.in_group(hidden, saliency, evidence)
        belief = F.avg_pool2d(common.detach().float().sigmoid(), DETAIL).flatten(1)
    return Guess(salient, common, stranger.float(), hidden, usable.sum(1))


def _with_group(values: Tensor, size: int) -> Tensor:
    """Turn (B, ...) values into (B, size, ...): for each image, those of its whole group."""
    return values.unflatten(0, (-1, size)).repeat_interleave(size, 0)


def _by_chance(probability: float, *shape: int) -> Tensor:
    return torch.rand(shape, device=device()) < probability
