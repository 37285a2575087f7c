"""How common each patch of an image is among the other images of its group.

An image is summarised by a few prototypes, each with its saliency. A patch is then compared with
the salient and the other prototypes of each reference image. Only similarities leave this module,
so what the head learns from them holds for any kind of object.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from napari_coseg.models.kmeans import kmeans
from napari_coseg.models.sizes import COLOUR_SAMPLES, EMBEDDING

PROTOTYPES = 24
CUES = 20
AGREEMENTS = 12
_COLOUR_SHARE = 0.3


class Summary(NamedTuple):
    """Prototypes of images: descriptors (..., P, D), mean saliency and area (..., P)."""

    descriptors: Tensor
    saliency: Tensor
    area: Tensor


def describe(features: Tensor, images: Tensor) -> Tensor:
    """Return (B, patches, D) descriptors from backbone features and (B, 3, Y, X) images."""
    rows, columns = features.shape[1:3]
    grid = rows * COLOUR_SAMPLES, columns * COLOUR_SAMPLES
    red, green, blue = F.interpolate(images, grid, mode="nearest-exact").unbind(1)
    light = (red + green + blue) / 3
    axes = torch.stack([light, (red - green) / (light + 0.3), (light - blue) / (light + 0.3)], -1)
    centres = images.new_tensor([[0.1, 0.45, 0.85], [-0.25, 0, 0.45], [-0.3, 0, 0.3]])
    widths = images.new_tensor([[0.22], [0.17], [0.15]])
    a, b, c = (-(((axes[..., None] - centres) / widths) ** 2)).softmax(-1).unbind(-2)
    bins = a[..., :, None, None] * b[..., None, :, None] * c[..., None, None, :]
    colour = bins.reshape(-1, rows, COLOUR_SAMPLES, columns, COLOUR_SAMPLES, 27).mean((2, 4)).sqrt()
    return torch.cat([F.normalize(features[:, :, :, -1].float(), dim=-1), colour], -1).flatten(1, 2)


def summarise(descriptors: Tensor, saliency: Tensor) -> Summary:
    """Cluster each image's (B, patches, D) descriptors, given their (B, patches) saliency."""
    # Starting from evenly spaced saliency ranks, and from the top ones, a small object gets
    # prototypes of its own.
    order = saliency.argsort(dim=1, descending=True)
    ranks = torch.linspace(0, 1, PROTOTYPES, device=order.device) ** 2 * (order.shape[1] - 1)
    points = torch.cat([descriptors, 0.5 * saliency[..., None]], -1)
    seeds = order[:, ranks.long(), None].expand(-1, -1, points.shape[2])
    centres, members = kmeans(points, points.gather(1, seeds), 3)
    areas = members.sum(-1) / order.shape[1]
    return Summary(_unit(centres[..., :-1]), 2 * centres[..., -1], areas)


def cues(descriptors: Tensor, saliency: Tensor, references: Summary, usable: Tensor) -> Tensor:
    """Return (B, patches, CUES) measures of commonness; all zero for an image without references.

    `references` holds (B, R, ...) summaries, and `usable` (B, R) says which of them count.
    """
    prototypes = references.descriptors.flatten(1, 2)
    meaning = prototypes[..., :EMBEDDING] @ descriptors[..., :EMBEDDING].mT
    colours = prototypes[..., EMBEDDING:], descriptors[..., EMBEDDING:].mT
    look = torch.baddbmm(meaning, *colours, beta=1 - _COLOUR_SHARE, alpha=_COLOUR_SHARE)
    # The most salient prototype of an image always counts as salient.
    salient = references.saliency / references.saliency.amax(-1, keepdim=True).clamp(min=1e-3)
    penalties = (2 * salient - 1.2).clamp(max=0), (0.8 - 2 * salient).clamp(max=0)
    best = []
    for similarity in (meaning, look):
        by_image = similarity.unflatten(1, salient.shape[1:])
        inside, outside = ((by_image + penalty[..., None]).amax(2) for penalty in penalties)
        best += [inside, inside - outside]
    matches = torch.stack(best, 1).movedim(3, 1)  # (B, patches, 4, R)

    weights = (usable / usable.sum(1, keepdim=True).clamp(min=1))[:, None, None]
    mean = (matches * weights).sum(-1)
    upper = weights * (matches >= mean[..., None])
    upper_mean = (matches * upper).sum(-1) / upper.sum(-1).clamp(min=1e-6)

    mass = salient * references.area
    mass = (mass / mass.sum(-1, keepdim=True).clamp(min=1e-6) * usable[..., None]).flatten(1)
    typical = _unit(mass[:, None] @ prototypes) * descriptors
    likeness = [typical[..., :EMBEDDING].sum(-1), typical[..., EMBEDDING:].sum(-1)]

    absolute = torch.cat([mean, torch.stack(likeness, -1)], -1)
    # How each patch compares with the best salient patch, and how well the group agrees at all.
    peak = (absolute + 2 * (saliency / saliency.amax(1, True).clamp(min=1e-3) - 1)[..., None]).amax(
        1, keepdim=True
    )
    count = usable.sum(1)[:, None, None].to(mean.dtype)
    whole = torch.cat([peak[..., [0, 2, 5]], count.clamp(min=1, max=12).rsqrt()], -1)
    parts = [absolute, upper_mean, absolute - peak, whole.expand(-1, mean.shape[1], -1)]
    return torch.cat(parts, -1) * (count > 0)


def agreement(descriptors: Tensor, saliency: Tensor, references: Summary, usable: Tensor) -> Tensor:
    """Return (B, AGREEMENTS): how like the references' objects an image's own subject is, and how
    like each other those are. The arguments are those of `cues`.
    """
    usable = usable.to(saliency.dtype)
    mass = (references.saliency**2 * references.area)[..., None]
    objects = F.normalize((mass * references.descriptors[..., :EMBEDDING]).sum(2) + 1e-9, dim=-1)
    own = F.normalize(saliency[:, None] ** 2 @ descriptors[..., :EMBEDDING] + 1e-9, dim=-1)
    of_own = _profile(own @ objects.mT, usable[:, None])[:, 0]
    places = torch.arange(usable.shape[1], device=usable.device)
    of_each = _profile(objects @ objects.mT, usable[:, None] * (places[:, None] != places))
    shares = usable / usable.sum(1, keepdim=True).clamp(min=1)
    return torch.cat([of_own, (shares[..., None] * of_each).sum(1)], 1)


def _profile(likeness: Tensor, usable: Tensor) -> Tensor:
    """Describe the last axis: its mean and peak, and the shares and counts that are alike."""
    count = usable.sum(-1).clamp(min=1)
    alike = [(torch.sigmoid(15 * (likeness - level)) * usable).sum(-1) for level in (0.35, 0.6)]
    summaries = [(likeness * usable).sum(-1) / count, (likeness * usable).amax(-1)]
    summaries += [number / count for number in alike] + [number / (number + 2) for number in alike]
    return torch.stack(summaries, -1)


def _unit(descriptors: Tensor) -> Tensor:
    parts = descriptors[..., :EMBEDDING], descriptors[..., EMBEDDING:]
    return torch.cat([F.normalize(part, dim=-1) for part in parts], -1)
