"""k-means, for prototypes, visual words and made-up mistakes alike."""

import torch
from torch import Tensor
from torch.nn import functional as F


def closeness(points: Tensor, centres: Tensor) -> Tensor:
    """Return (B, N, K) scores of (B, N, D) points that are highest for the nearest centre."""
    return points @ centres.mT - 0.5 * centres.square().sum(-1)[:, None]


def kmeans(points: Tensor, centres: Tensor, rounds: int) -> tuple[Tensor, Tensor]:
    """Move (B, K, D) centres by Lloyd's algorithm. One that has no points stays where it is.

    Returns the centres, and the (B, K, N) matrix that is 1 where a point belongs to one.
    """
    for _ in range(rounds):
        nearest = closeness(points, centres).argmax(-1)
        members = F.one_hot(nearest, centres.shape[1]).to(points.dtype).mT
        counts = members.sum(-1, keepdim=True)
        centres = torch.where(counts > 0, members @ points / counts.clamp(min=1), centres)
    return centres, members
