"""The network that decides what a click or a stroke means, given SAM's guesses and the mask."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

INPUTS = 22
_WIDTHS = 24, 40, 64, 64


def _convolve(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(True))


class ClickNet(nn.Module):
    """A U-Net from `stages.selection.evidence` to the logit that a pixel is meant."""

    def __init__(self) -> None:
        super().__init__()
        finer = (INPUTS, *_WIDTHS[:-1])
        self.down = nn.ModuleList(
            nn.Sequential(_convolve(before, width, stride=2), _convolve(width, width))
            for before, width in zip(finer, _WIDTHS, strict=True)
        )
        self.whole = nn.Linear(2 * _WIDTHS[-1], _WIDTHS[-1])
        self.up = nn.ModuleList(_convolve(width, before) for before, width in pairwise(_WIDTHS))
        self.gates = nn.Conv2d(_WIDTHS[0], INPUTS + 1, 3, padding=1)

    def forward(self, evidence: Tensor) -> Tensor:
        """Map (B, INPUTS, Y, X) to (B, 1, Y, X): a mixture of the inputs, varying by place."""
        hidden, skips = evidence.contiguous(memory_format=torch.channels_last), []
        for stage in self.down:
            hidden = stage(hidden)
            skips.append(hidden)
        summary = torch.cat([hidden.mean((2, 3)), hidden.amax((2, 3))], 1)
        hidden = hidden + self.whole(summary)[..., None, None]
        for stage, skip in zip(reversed(self.up), reversed(skips[:-1]), strict=True):
            hidden = F.interpolate(stage(hidden), scale_factor=2.0, mode="bilinear") + skip
        gates = F.interpolate(self.gates(hidden), scale_factor=2.0, mode="bilinear")
        return (gates[:, :-1] * evidence).sum(1, keepdim=True) + gates[:, -1:]
