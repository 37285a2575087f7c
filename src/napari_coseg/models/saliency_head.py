"""The trained head: what is salient in one image, then what of it the group shares."""

from typing import Protocol

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from napari_coseg.models.commonness import CUES
from napari_coseg.models.dinov2 import BLOCKS

WIDTH = 128
DETAIL = 4
"""The output has this many cells along a patch's side."""


def _pointwise(inputs: int, outputs: int) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 1)


class _Block(nn.Module):
    """Attention across the image, then a convolution across neighbouring patches."""

    def __init__(self) -> None:
        super().__init__()
        self.attend = nn.Sequential(nn.GroupNorm(1, WIDTH), _pointwise(WIDTH, 3 * 64))
        self.merge = _pointwise(64, WIDTH)
        self.mix = nn.Sequential(
            nn.GroupNorm(1, WIDTH),
            nn.Conv2d(WIDTH, WIDTH, 3, padding=1, groups=WIDTH),
            _pointwise(WIDTH, 2 * WIDTH),
            nn.GELU(),
            _pointwise(2 * WIDTH, WIDTH),
        )

    def forward(self, x: Tensor) -> Tensor:
        batch, _, rows, columns = x.shape
        tokens = self.attend(x).permute(0, 2, 3, 1).reshape(batch, -1, 3, 2, 32)
        seen = F.scaled_dot_product_attention(*tokens.permute(2, 0, 3, 1, 4))
        x = x + self.merge(seen.transpose(1, 2).reshape(batch, rows, columns, 64).movedim(3, 1))
        mixed: Tensor = x + self.mix(x)
        return mixed


def decoder(blocks: int, outputs: int) -> nn.Sequential:
    """Return layers that map a hidden state to `outputs` maps, DETAIL times as fine."""
    return nn.Sequential(
        *(_Block() for _ in range(blocks)),
        nn.GroupNorm(1, WIDTH),
        _pointwise(WIDTH, 4 * 48),
        nn.PixelShuffle(2),
        nn.GELU(),
        nn.Conv2d(48, 32, 3, padding=1, padding_mode="replicate"),
        nn.GELU(),
        nn.Conv2d(32, outputs * (DETAIL // 2) ** 2, 3, padding=1, padding_mode="replicate"),
        nn.PixelShuffle(DETAIL // 2),
    )


def off_centre(maps: Tensor) -> Tensor:
    """Return (1, 2, y, x): how far each cell of (B, C, y, x) maps lies from the middle."""
    y, x = (torch.linspace(-1, 1, n, device=maps.device).abs() for n in maps.shape[2:])
    return torch.stack(torch.meshgrid(y, x, indexing="ij"))[None]


def evidence(hidden: Tensor, saliency: Tensor, cues: Tensor) -> Tensor:
    """Lay out each patch's cues and saliency as (B, CUES + 1, y, x) maps."""
    both = torch.cat([4 * cues, saliency[..., None]], -1)
    return both.unflatten(1, hidden.shape[2:]).movedim(3, 1)


class Head(Protocol):
    """Two steps on DINOv2-small features: each image alone, then in its group."""

    def alone(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Return the hidden state and (B, 1, y, x) saliency logits for backbone features."""

    def in_group(self, hidden: Tensor, saliency: Tensor, cues: Tensor) -> Tensor:
        """Return (B, 1, DETAIL y, DETAIL x) logits of the common object.

        `saliency` is (B, patches) in 0..1 and `cues` is what `commonness.cues` gives.
        """


class SaliencyHead(nn.Module):
    """A `Head` of attention blocks."""

    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Sequential(nn.Dropout2d(0.1), _pointwise(384 * len(BLOCKS), WIDTH))
        self.place = _pointwise(2, WIDTH)
        self.trunk = nn.Sequential(_Block(), _Block())
        self.salient = _pointwise(WIDTH, 1)
        self.cues = nn.Sequential(_pointwise(CUES + 1, 64), nn.GELU(), _pointwise(64, WIDTH))
        self.common = decoder(blocks=2, outputs=1)

    def alone(self, features: Tensor) -> tuple[Tensor, Tensor]:
        embedded = self.embed(features.flatten(3).movedim(3, 1))
        hidden = self.trunk(embedded + self.place(off_centre(embedded)))
        return hidden, self.salient(hidden)

    def in_group(self, hidden: Tensor, saliency: Tensor, cues: Tensor) -> Tensor:
        logits: Tensor = self.common(hidden + self.cues(evidence(hidden, saliency, cues)))
        return logits
