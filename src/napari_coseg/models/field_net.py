"""Networks for fields of many small objects, as in microscopy."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

STRIDE = 16
REACH = 160
"""No output depends on a pixel further away than this."""


def _convolve(inputs: int, outputs: int, stride: int = 1, dilation: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, 3, stride, dilation, dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(True))


class FieldNet(nn.Module):
    """A U-Net. It maps what `stages.field.normalise` gives to logits of objects and their cores.

    It is convolutional throughout, so tiles that overlap by REACH join without a seam.
    """

    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList(
            [
                nn.Sequential(_convolve(16, 32)),
                nn.Sequential(_convolve(32, 32, 2), _convolve(32, 32)),
                nn.Sequential(_convolve(32, 64, 2), _convolve(64, 64)),
                nn.Sequential(_convolve(64, 64, 2), _convolve(64, 64), _convolve(64, 64, 1, 2)),
            ]
        )
        self.up = nn.ModuleList(
            [
                nn.Sequential(_convolve(64, 64), _convolve(64, 32)),
                nn.Sequential(_convolve(32, 32), _convolve(32, 32)),
                nn.Sequential(_convolve(32, 16)),
            ]
        )
        self.logits = nn.Conv2d(16, 8, 3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        """Map (B, 4, Y, X), both sides multiples of STRIDE, to (B, 2, Y, X)."""
        x, skips = F.pixel_unshuffle(x, 2).contiguous(memory_format=torch.channels_last), []
        for level in self.down:
            skips.append(x := level(x))
        for level, skip in zip(self.up, skips[-2::-1], strict=True):
            x = level(F.interpolate(x, scale_factor=2.0).add_(skip))
        return F.pixel_shuffle(self.logits(x), 2)


class FieldDetector(nn.Linear):
    """Maps `gist` of DINOv2-small features to the logit that an image is a field, not a photo."""

    def __init__(self) -> None:
        super().__init__(2 * 384, 1)

    @staticmethod
    def gist(features: Tensor) -> Tensor:
        """Return the (B, 768) mean direction of the last two kept layers."""
        return F.normalize(features[:, :, :, -2:].float().mean((1, 2)), dim=2).flatten(1)
