"""The trained head: what is salient in one image, then what of it the group shares."""

from typing import NamedTuple, Protocol

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from napari_coseg.models.blocks import Block, decoder, off_centre, pointwise, with_saliency
from napari_coseg.models.change import Change
from napari_coseg.models.commonness import AGREEMENTS, CUES
from napari_coseg.models.dinov2 import BLOCKS
from napari_coseg.models.sizes import COARSE_CHANGES, DETAIL, EMBEDDING, FINE_CHANGES

WIDTH = 128
_BLINDED = 0.12
"""The share of training images of which the second step gets only the evidence.

Otherwise the head learns which kinds of thing are objects in its data, and less to compare.
"""


class Evidence(NamedTuple):
    """What the other images of a group say about an image."""

    cues: Tensor
    """From `commonness.cues`."""
    agreement: Tensor
    """From `commonness.agreement`."""
    change: Change | None


class Head(Protocol):
    """Two steps on DINOv2-small features: each image alone, then in its group."""

    def alone(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Return the hidden state and (B, 1, y, x) saliency logits for backbone features."""

    def in_group(
        self, hidden: Tensor, saliency: Tensor, evidence: Evidence
    ) -> tuple[Tensor, Tensor]:
        """Return logits: (B, 1, DETAIL y, DETAIL x) of the common object, and (B,) of a stranger.

        `saliency` is (B, patches) in 0..1.
        """


class SaliencyHead(nn.Module):
    """A `Head` of attention blocks."""

    def __init__(self) -> None:
        super().__init__()
        changes = FINE_CHANGES * DETAIL**2 + COARSE_CHANGES
        self.embed = nn.Sequential(nn.Dropout2d(0.15), pointwise(EMBEDDING * len(BLOCKS), WIDTH))
        self.place = pointwise(2, WIDTH)
        self.trunk = nn.Sequential(*(Block(WIDTH) for _ in range(3)))
        self.salient = pointwise(WIDTH, 1)
        self.cues = _perceptron(CUES + 1, WIDTH)
        self.agreement = _perceptron(AGREEMENTS, WIDTH)
        self.change = _perceptron(changes, WIDTH)
        self.together = nn.Sequential(*(Block(WIDTH) for _ in range(4)))
        self.common = decoder(WIDTH, blocks=0, outputs=1)
        self.stranger = _perceptron(2 * WIDTH + AGREEMENTS, 1)

    def alone(self, features: Tensor) -> tuple[Tensor, Tensor]:
        embedded = self.embed(features.flatten(3).movedim(3, 1))
        hidden = self.trunk(embedded + self.place(off_centre(embedded)))
        return hidden, self.salient(hidden)

    def in_group(
        self, hidden: Tensor, saliency: Tensor, evidence: Evidence
    ) -> tuple[Tensor, Tensor]:
        assert evidence.change is not None
        fine, coarse = evidence.change
        change = torch.cat([2 * F.pixel_unshuffle(fine, DETAIL), 4 * coarse], 1)
        agreement = 4 * evidence.agreement[..., None, None]
        if self.training:
            is_blind = torch.rand(len(hidden), device=hidden.device) < _BLINDED
            hidden = hidden * ~(is_blind & evidence.cues.flatten(1).any(1))[:, None, None, None]
        x = hidden + self.cues(with_saliency(evidence.cues, saliency, hidden))
        x = self.together(x + self.change(change) + self.agreement(agreement))
        scaled = F.group_norm(x, 1)
        pooled = torch.cat([scaled.mean((2, 3), True), scaled.amax((2, 3), True), agreement], 1)
        return self.common(x), self.stranger(pooled).flatten() - 3


def _perceptron(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(pointwise(inputs, 96), nn.GELU(), pointwise(96, outputs))
