"""The saliency head and fusion-dino as one head. They err differently, so their mean errs less."""

from functools import cache

import torch
from torch import Tensor

from napari_coseg.models.catalog import network_file
from napari_coseg.models.fusion_dino import FusionDino
from napari_coseg.models.loading import shipped
from napari_coseg.models.network_files import network
from napari_coseg.models.saliency_head import WIDTH, Head, SaliencyHead


class _Ensemble:
    """Its hidden state starts with the saliency head's, which the stroke head reads."""

    def __init__(self) -> None:
        fusion = network(network_file("fusion-dino")).fusion
        assert isinstance(fusion, FusionDino)
        self._first, self._second = default_head(False), fusion

    def alone(self, features: Tensor) -> tuple[Tensor, Tensor]:
        hidden, logits = zip(self._first.alone(features), self._second.alone(features), strict=True)
        return torch.cat(hidden, 1), (logits[0] + logits[1]) / 2

    def in_group(self, hidden: Tensor, saliency: Tensor, cues: Tensor) -> Tensor:
        first = self._first.in_group(hidden[:, :WIDTH], saliency, cues)
        second = self._second.in_group(hidden[:, WIDTH:], saliency, cues)
        return (first.float() + second.float()) / 2


@cache
def default_head(both: bool = True) -> Head:
    """Return the ensemble or, without `both`, the saliency head alone."""
    return _Ensemble() if both else shipped(SaliencyHead, "saliency-head")
