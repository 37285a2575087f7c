"""A linear classifier that tells what kind of image it sees, from DINOv2 on a thumbnail."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from napari_coseg.models.sizes import EMBEDDING


class Router(nn.Linear):
    """Maps a `gist` to a logit for each class."""

    def __init__(self) -> None:
        super().__init__(3 * EMBEDDING, 3)


def gist(features: Tensor) -> Tensor:
    """Summarise (B, y, x, layers, channels) features: two means, and how the middle differs."""
    directions = F.normalize(features[:, :, :, -2:].float(), dim=-1)
    means = directions.mean((1, 2))
    rows, columns = (side // 3 for side in features.shape[1:3])
    middle = directions[:, rows:-rows, columns:-columns, -1].mean((1, 2))
    return torch.cat([means.flatten(1), middle - means[:, -1]], 1)
