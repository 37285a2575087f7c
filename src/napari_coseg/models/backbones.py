"""Frozen pretrained networks that turn images into maps of features."""

from functools import cache, partial
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from napari_coseg.models import catalog
from napari_coseg.models.dinov2 import Dinov2
from napari_coseg.models.loading import load, precision
from napari_coseg.models.sizes import PATCH
from napari_coseg.models.triton_guard import isolate_triton

_WIDTHS = {"dinov2-small": 384, "dinov2-base": 768}


def normalise(images: Tensor) -> Tensor:
    """Give (B, 3, Y, X) images in 0..1 the ImageNet statistics that the backbones expect."""
    mean, deviation = images.new_tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])
    return (images - mean[:, None, None]) / deviation[:, None, None]


class Backbone(nn.Module):
    """Maps (B, 3, Y, X) images in 0..1 to (B, y, x, layers, channels) features, deepest last."""

    def __init__(self, name: str, path: Path) -> None:
        super().__init__()
        self.stride = PATCH if name in _WIDTHS else 16 if name == "vgg16" else 32
        self.network: Any
        if name in _WIDTHS:
            self.network = load(partial(Dinov2, _WIDTHS[name]), path)
            self.network.compute_in(precision())
        else:
            self.network = load(partial(_convolutional, name), path)

    def forward(self, images: Tensor) -> Tensor:
        images = normalise(images)
        if isinstance(self.network, Dinov2):
            features: Tensor = self.network(images)
            return features
        is_vgg = isinstance(self.network, nn.ModuleDict)
        last: Tensor = (self.network.features if is_vgg else self.network.forward_features)(images)
        return last.permute(0, 2, 3, 1)[:, :, :, None]


def _convolutional(name: str) -> nn.Module:
    isolate_triton()
    import timm

    timm_name = catalog.BACKBONES[name].repository.removeprefix("timm/")
    network: Any = timm.create_model(timm_name, num_classes=0)
    if name == "vgg16":  # Up to the last convolution, without the 500 MB classifier.
        return nn.ModuleDict({"features": network.features[:-1]})
    return network


@cache
def backbone(name: str) -> Backbone:
    """Return a backbone by its name in the catalogue, loading it once."""
    return Backbone(name, catalog.fetch(name))
