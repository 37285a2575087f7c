"""A small U-Net that moves a coarse mask onto the edges of the image."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from napari_coseg.models.blocks import doubled

_COLOURS = 16


def _convolve(inputs: int, outputs: int, stride: int = 1, dilation: int = 1) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, dilation, dilation), nn.ReLU(True))


class EdgeNet(nn.Module):
    """Maps (B, 3, Y, X) images and (B, 1, Y, X) probabilities, both in 0..1, to logits."""

    def __init__(self) -> None:
        super().__init__()
        self.palette = nn.Conv2d(3, _COLOURS, 1)
        self.half_in = _convolve(12 + 4, 16)
        self.quarter_in = nn.Sequential(_convolve(16, 48, stride=2), _convolve(48, 48))
        self.eighth = nn.Sequential(
            _convolve(48, 64, stride=2),
            _convolve(64, 64, dilation=2),
            _convolve(64, 64, dilation=4),
            nn.Conv2d(64, 48, 3, padding=1),
        )
        self.quarter_out = nn.Sequential(_convolve(48, 48), nn.Conv2d(48, 16, 3, padding=1))
        self.half_out = nn.Sequential(
            _convolve(16, 32), _convolve(32, 16), nn.Conv2d(16, 4, 3, padding=1)
        )
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d) and not layer.weight.is_meta:  # That takes a second.
                nn.init.kaiming_normal_(layer.weight, a=0.5)
        nn.init.zeros_(self.half_out[-1].get_parameter("weight"))

    def forward(self, images: Tensor, probability: Tensor) -> Tensor:
        height, width = images.shape[2:]
        padding = (0, -width % 16, 0, -height % 16)
        images = F.pad(4 * images - 2, padding, mode="replicate")
        probability = F.pad(probability, padding, mode="replicate")
        coarse = F.avg_pool2d(probability, 2)
        votes = self._colour_votes(F.avg_pool2d(images, 2), coarse)
        x = torch.cat([F.pixel_unshuffle(images, 2), 2 * coarse - 1, *votes], 1)
        half = self.half_in(x.contiguous(memory_format=torch.channels_last))
        quarter = self.quarter_in(half)
        quarter = self.quarter_out(doubled(self.eighth(quarter)).add_(quarter))
        change = F.pixel_shuffle(self.half_out(doubled(quarter).add_(half)), 2)
        return (probability.logit(0.02) + 2 * change)[..., :height, :width]

    def _colour_votes(self, images: Tensor, probability: Tensor) -> list[Tensor]:
        """How much of each pixel's colour is object: close by, further off, and anywhere."""
        centred = images - images.mean((2, 3), keepdim=True)
        centred = centred.contiguous(memory_format=torch.channels_last)
        # A softmax. Written out, it takes ONNX Runtime a tenth of the time over so few channels.
        scores = 3 * self.palette(centred).float()
        weights = (scores - scores.amax(1, keepdim=True).detach()).exp()
        colours = weights / weights.sum(1, keepdim=True)
        # Two histograms a cell, of every pixel and of the object's.
        counts = torch.cat([F.avg_pool2d(colours, 8), F.avg_pool2d(colours * probability, 8)], 1)
        near = F.avg_pool2d(counts, 3, 1, 1)
        windows = near, F.avg_pool2d(near, 5, 1, 2), counts.mean((2, 3), keepdim=True)
        halves = (window.chunk(2, 1) for window in windows)
        *local, anywhere = ((4 * inside - 2 * every) / (every + 1e-3) for every, inside in halves)
        spread = (F.interpolate(lean, scale_factor=8.0, mode="bilinear") for lean in local)
        return [(lean * colours).sum(1, keepdim=True) for lean in (*spread, anywhere)]
