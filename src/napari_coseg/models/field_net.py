"""The network for microscopy fields: cells, nuclei, particles and other countable objects."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from napari_coseg.models.blocks import doubled
from napari_coseg.models.sizes import MIDDLE_WIDTH


def _convolve(inputs: int, outputs: int, stride: int = 1, kernel: int = 3) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(True))


class _Residual(nn.Module):
    """A basic block of ResNet-18, under the names that its published weights have."""

    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.downsample: nn.Module = nn.Identity()
        if stride > 1:
            projection = nn.Conv2d(inputs, outputs, 1, stride, bias=False)
            self.downsample = nn.Sequential(projection, nn.BatchNorm2d(outputs))

    def forward(self, x: Tensor) -> Tensor:
        hidden = self.bn1(self.conv1(x)).relu_()
        return self.bn2(self.conv2(hidden)).add_(self.downsample(x)).relu_()


class _Encoder(nn.Module):
    """The stem of ResNet-18, and the first block of each of its first three layers."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(4, 64, 7, 2, 3, bias=False)
        self.bn1 = nn.BatchNorm2d(64)
        self.layer1 = nn.Sequential(_Residual(64, 64, 1))
        self.layer2 = nn.Sequential(_Residual(64, 128, 2))
        self.layer3 = nn.Sequential(_Residual(128, 256, 2))

    def forward(self, x: Tensor) -> list[Tensor]:
        """Return features at a quarter, an eighth and a sixteenth of the size."""
        stem = F.max_pool2d(self.conv1(x), 3, 2, 1)
        quarter = self.layer1(self.bn1(stem).relu_())
        eighth = self.layer2(quarter)
        return [quarter, eighth, self.layer3(eighth)]


class FieldNet(nn.Module):
    """A U-Net on what `stages.field.normalise` gives.

    Its outputs are the logit of an object, the logit of how deep inside its object a pixel lies,
    the object's width, and the logit that this width is right. Told the typical width, it passes
    over what is of quite another size. It is convolutional, so overlapping tiles join seamlessly.
    """

    def __init__(self) -> None:
        super().__init__()
        self.encoder = _Encoder()
        self.context = nn.Sequential(_convolve(96, 96, stride=2), _convolve(96, 96))
        self.from_sixteenth = _convolve(256, 96, kernel=1)
        self.from_eighth = _convolve(128, 64, kernel=1)
        self.from_quarter = _convolve(64, 48, kernel=1)
        self.from_pixels = _convolve(16, 16)
        self.sixteenth = nn.Sequential(_convolve(96, 96), _convolve(96, 64))
        self.eighth = nn.Sequential(_convolve(64, 64), _convolve(64, 48))
        self.quarter = nn.Sequential(_convolve(48, 48), nn.Conv2d(48, 4 * 16, 1))
        self.half_size = _convolve(16, 16)
        self.logits = nn.Conv2d(16, 4 * 2, 3, padding=1)
        self.width = nn.Conv2d(48, 2, 1)
        self.hint = nn.Sequential(nn.Linear(3, 32), nn.ReLU(), nn.Linear(32, 96 + 64 + 48))

    def start_from(self, resnet18: Mapping[str, Tensor]) -> None:
        """Take the encoder's weights from those of a ResNet-18 trained on ImageNet."""
        colour = resnet18["conv1.weight"]
        detail = 0.5 * colour.sum(1, keepdim=True)
        weights = {**resnet18, "conv1.weight": torch.cat([colour, detail], 1)}
        self.encoder.load_state_dict({name: weights[name] for name in self.encoder.state_dict()})

    def forward(self, x: Tensor, widths: Tensor) -> Tensor:
        """Map (B, 4, Y, X), both sides multiples of FIELD_STRIDE, to (B, 4, Y, X).

        `widths` is (B,): each image's typical object width in pixels, or 0 if that is unknown.
        """
        return self.with_hidden(x, widths)[0]

    def with_hidden(self, x: Tensor, widths: Tensor) -> tuple[Tensor, Tensor]:
        """Return the outputs, and (B, 112, Y / 4, X / 4) features of encoder and decoder."""
        is_known = (widths > 0).float()
        octaves = is_known * (widths.clamp(min=1) / MIDDLE_WIDTH).log2()
        hints = self.hint(torch.stack([is_known, octaves, octaves.abs()], 1))[..., None, None]
        coarse_hint, middle_hint, fine_hint = hints.split([96, 64, 48], 1)
        x = x.contiguous(memory_format=torch.channels_last)
        quarter, eighth, sixteenth = self.encoder(x)
        hidden = self.from_sixteenth(sixteenth) + coarse_hint
        hidden = self.sixteenth(doubled(self.context(hidden)).add_(hidden))
        coarse = self.eighth(doubled(hidden + middle_hint).add_(self.from_eighth(eighth)))
        fine = self.quarter[0](doubled(coarse + fine_hint).add_(self.from_quarter(quarter)))
        pixels = self.from_pixels(F.pixel_unshuffle(x, 2))
        hidden = self.half_size(F.pixel_shuffle(self.quarter[1](fine), 2).add_(pixels))
        width = F.interpolate(self.width(coarse), scale_factor=8.0, mode="bilinear")
        outputs = torch.cat([F.pixel_shuffle(self.logits(hidden), 2), width], 1)
        return outputs, torch.cat([quarter, fine], 1)
