"""Frozen pretrained networks that turn images into maps of features."""

import math
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from napari_coseg.models import catalog
from napari_coseg.models.loading import load

PATCH = 14
BLOCKS = (2, 5, 8, 11)
"""The DINOv2 blocks whose output is kept, counted from 0."""


def grid_for(height: int, width: int, patches: int) -> tuple[int, int]:
    """Return the rows and columns of patches for an image, keeping its aspect up to 12:1."""
    aspect = min(max(height / width, 1 / 12), 12)
    rows = round(math.sqrt(patches * aspect))
    return rows, round(patches / rows)


def normalise(images: Tensor) -> Tensor:
    """Give (B, 3, Y, X) images in 0..1 the ImageNet statistics that the backbones expect."""
    mean, deviation = images.new_tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])
    return (images - mean[:, None, None]) / deviation[:, None, None]


class Backbone(nn.Module):
    """Maps (B, 3, Y, X) images in 0..1 to (B, y, x, layers, channels) features, deepest last."""

    def __init__(self, name: str, path: Path) -> None:
        super().__init__()
        self.is_transformer = name.startswith("dinov2")
        self.stride = PATCH if self.is_transformer else 16 if name == "vgg16" else 32
        self.network: Any = load(partial(self._build, name), path)

    def _build(self, name: str) -> nn.Module:
        import timm

        create = partial(timm.create_model, catalog.BACKBONES[name].timm_name, num_classes=0)
        if self.is_transformer:
            return create(dynamic_img_size=True)
        network: Any = create()
        if name == "vgg16":  # Up to the last convolution, without the 500 MB classifier.
            return nn.ModuleDict({"features": network.features[:-1]})
        return network

    def forward(self, images: Tensor) -> Tensor:
        images = normalise(images)
        if self.is_transformer:
            maps = self.network.forward_intermediates(
                images, indices=BLOCKS, norm=True, intermediates_only=True, output_fmt="NLC"
            )
            grid = [side // PATCH for side in images.shape[2:]]
            features: Tensor = torch.stack(maps, 2).unflatten(1, grid)
            return features
        is_vgg = isinstance(self.network, nn.ModuleDict)
        last: Tensor = (self.network.features if is_vgg else self.network.forward_features)(images)
        return last.permute(0, 2, 3, 1)[:, :, :, None]


@cache
def backbone(name: str) -> Backbone:
    """Return a backbone by its name in the catalogue, loading it once."""
    return Backbone(name, catalog.fetch(name))
