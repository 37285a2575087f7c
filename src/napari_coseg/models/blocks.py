"""The layers that several networks share."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from napari_coseg.models.sizes import DETAIL


def pointwise(inputs: int, outputs: int) -> nn.Conv2d:
    """Return a linear layer for each cell of a map."""
    return nn.Conv2d(inputs, outputs, 1)


class Block(nn.Module):
    """Attention across the image, then a convolution across neighbouring patches."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.attend = nn.Sequential(nn.GroupNorm(1, width), pointwise(width, 3 * 64))
        self.merge = pointwise(64, width)
        self.mix = nn.Sequential(
            nn.GroupNorm(1, width),
            nn.Conv2d(width, width, 3, padding=1, groups=width),
            pointwise(width, 2 * width),
            nn.GELU(),
            pointwise(2 * width, width),
        )

    def forward(self, x: Tensor) -> Tensor:
        batch, _, rows, columns = x.shape
        tokens = self.attend(x).permute(0, 2, 3, 1).reshape(batch, -1, 3, 2, 32)
        seen = F.scaled_dot_product_attention(*tokens.permute(2, 0, 3, 1, 4))
        x = x + self.merge(seen.transpose(1, 2).reshape(batch, rows, columns, 64).movedim(3, 1))
        mixed: Tensor = x + self.mix(x)
        return mixed


def decoder(width: int, blocks: int, outputs: int) -> nn.Sequential:
    """Return layers that map a hidden state to `outputs` maps, DETAIL times as fine."""
    return nn.Sequential(
        *(Block(width) for _ in range(blocks)),
        nn.GroupNorm(1, width),
        pointwise(width, 4 * 48),
        nn.PixelShuffle(2),
        nn.GELU(),
        nn.Conv2d(48, 32, 3, padding=1, padding_mode="replicate"),
        nn.GELU(),
        nn.Conv2d(32, outputs * (DETAIL // 2) ** 2, 3, padding=1, padding_mode="replicate"),
        nn.PixelShuffle(DETAIL // 2),
    )


def doubled(maps: Tensor) -> Tensor:
    """Return maps twice as high and as wide."""
    return F.interpolate(maps, scale_factor=2.0)


def off_centre(maps: Tensor) -> Tensor:
    """Return (1, 2, y, x): how far each cell of (B, C, y, x) maps lies from the middle."""
    steps = (torch.arange(n, device=maps.device) for n in maps.shape[2:])
    y, x = ((2 * step / step[-1] - 1).abs() for step in steps)
    return torch.stack(torch.meshgrid(y, x, indexing="ij"))[None]


def with_saliency(cues: Tensor, saliency: Tensor, like: Tensor) -> Tensor:
    """Lay out (B, patches, C) cues and (B, patches) saliency as maps `like` (B, _, y, x) ones."""
    both = torch.cat([4 * cues, saliency[..., None]], -1)
    return both.unflatten(1, like.shape[2:]).movedim(3, 1)
