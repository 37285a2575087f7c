"""The multi-scale feature fusion network of Li, Liu, Zhang and Zhou (2019), Tables I to III."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from napari_coseg.models.backbones import normalise

SIZE = 128
DILATIONS = (2, 4, 8, 16)
_TAPS = (64, 128, 256, 256, 256)


def _convolve(inputs: int, outputs: int, kernel: int = 3, dilation: int = 1) -> list[nn.Module]:
    padding = dilation * (kernel // 2)
    return [nn.Conv2d(inputs, outputs, kernel, padding=padding, dilation=dilation), nn.ReLU(True)]


def _upsample(inputs: int, outputs: int) -> list[nn.Module]:
    return [nn.ConvTranspose2d(inputs, outputs, 2, stride=2), nn.ReLU(True)]


def _stage(pool: nn.Module, inputs: int, outputs: int, dilations: tuple[int, ...]) -> nn.Module:
    layers = [pool]
    for dilation in dilations:
        layers += _convolve(inputs, outputs, dilation=dilation)
        inputs = outputs
    return nn.Sequential(*layers)


class _Scale(nn.Module):
    """One column of Table II."""

    def __init__(self, dilation: int) -> None:
        super().__init__()
        self.taps = nn.ModuleList(nn.Sequential(*_convolve(n, 64, 3, dilation)) for n in _TAPS)
        self.intra = nn.Sequential(*_convolve(64 * len(_TAPS), 256, 1))
        self.inter = nn.Sequential(*_convolve(64 * len(_TAPS), 256, 1))
        self.fuse = nn.Sequential(
            *_convolve(512, 256, 1), *_convolve(256, 256), *_upsample(256, 256)
        )

    def forward(self, own: Tensor, group: Tensor) -> Tensor:
        return self.fuse(torch.cat([self.intra(own), self.inter(group)], 1))


class FusionVGG(nn.Module):
    """`encode` each image, average the encodings over the group, then `decode` each image.

    The paper's 1 x 1 convolution over five stacked images is tied across them here, which makes it
    a convolution of their mean: the group may have any size and any order.
    """

    def __init__(self) -> None:
        super().__init__()
        self.vgg = nn.ModuleList(
            [
                _stage(nn.Identity(), 3, 64, (1, 1)),
                _stage(nn.MaxPool2d(2), 64, 128, (1, 1)),
                _stage(nn.MaxPool2d(2), 128, 256, (1, 1, 1)),
                _stage(nn.MaxPool2d(3, 1, 1), 256, 256, (1, 1, 1)),
                _stage(nn.MaxPool2d(3, 1, 1), 256, 256, (1, 2, 5)),
            ]
        )
        self.scales = nn.ModuleList(_Scale(dilation) for dilation in DILATIONS)
        self.predict = nn.Sequential(
            *_convolve(256, 128),
            *_upsample(128, 128),
            *_convolve(128, 64),
            *_convolve(64, 32),
            nn.Conv2d(32, 2, 3, padding=1),
        )

    def encode(self, images: Tensor) -> Tensor:
        """Map (B, 3, SIZE, SIZE) images in 0..1 to (B, 4 scales x 320, 32, 32) features."""
        x, taps = normalise(images), []
        for stage in self.vgg:
            x = stage(x)
            taps.append(F.avg_pool2d(x, x.shape[-1] // (SIZE // 4)))
        return torch.cat(
            [
                dilated(tap)
                for scale in self.scales
                for dilated, tap in zip(scale.get_submodule("taps").children(), taps, strict=True)
            ],
            1,
        )

    def decode(self, own: Tensor, group: Tensor) -> Tensor:
        """Map encodings and their groups' means to (B, 1, SIZE, SIZE) logits of the object."""
        parts = (encoding.chunk(len(DILATIONS), 1) for encoding in (own, group))
        fused = sum(scale(*both) for scale, *both in zip(self.scales, *parts, strict=True))
        background, foreground = self.predict(fused).chunk(2, 1)
        logits: Tensor = foreground - background
        return logits
