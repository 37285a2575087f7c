"""Make up a group's wrong masks, the masks that its user wants, and that user's strokes.

Tensors are (groups, images, Y, X). The same regions are added and removed on both sides, so that
nothing but the strokes tells which side is right.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from napari_coseg.models.kmeans import closeness, kmeans

_CLUSTERS = 12


def chance(probability: float | Tensor, like: Tensor, *, each_image: bool = False) -> Tensor:
    """Return a random truth value for each group, or for each image."""
    shape = len(like), like.shape[1] if each_image else 1, 1, 1
    return torch.rand(shape, device=like.device) < probability


def blur(maps: Tensor, width: int) -> Tensor:
    """Average over a square."""
    return F.avg_pool2d(maps, width, 1, width // 2, count_include_pad=False)


def recurring_region(descriptors: Tensor, grid: tuple[int, int], near: Tensor) -> Tensor:
    """Return a part or a material that recurs in each group: a cluster of its patches.

    `descriptors` is (groups, patches of all images, D). Clusters are drawn by how much of `near`
    they hold.
    """
    groups, count, _ = descriptors.shape
    clusters = int(torch.randint(4, _CLUSTERS + 1, ()))
    picks = torch.randint(count, (groups, clusters, 1), device=near.device)
    centres, members = kmeans(descriptors, descriptors.take_along_dim(picks, 1), 5)
    share = (members @ F.adaptive_avg_pool2d(near, grid).flatten(1)[..., None])[..., 0]
    chosen = ((share + 1e-3) * torch.rand_like(share)).argmax(1)
    memberships = (25 * closeness(descriptors, centres)).softmax(2)
    soft = memberships.take_along_dim(chosen[:, None, None], 2)
    region = F.interpolate(soft.view(groups, -1, *grid), near.shape[2:], mode="bilinear")
    return (5 * blur(region, 5) - 2).clamp(0, 1)


def disagree(
    common: Tensor, salient: Tensor, guess: Tensor, region: Tensor
) -> tuple[Tensor, Tensor]:
    """Return a prior and the wanted masks, from the true objects and the saliency head's guess."""
    rival = (salient - common).clamp(min=0)
    kind = torch.rand_like(common[:, :1, :1, :1])
    # Which objects each side holds: the prior may have both, the wrong one, or none.
    wanted = torch.where(chance(0.2, common), salient, common)
    wrong = torch.where(kind < 0.3, salient, torch.where(kind < 0.36, rival, common))
    wrong = torch.where((kind >= 0.36) & (kind < 0.44), 0 * common, wrong)
    wrong = torch.where(kind >= 0.6, wanted, wrong)
    # A recurring region, added or removed, on one side or on both.
    adds, side = chance(0.55, common), torch.rand_like(kind)
    edits = (kind >= 0.6) | chance(0.15, common)

    def edited(masks: Tensor, applies: Tensor) -> Tensor:
        changed = torch.where(adds, masks.maximum(region), masks * (1 - region))
        return torch.where(edits & applies, changed, masks)

    wrong, wanted = edited(wrong, side < 0.6), edited(wanted, side > 0.45)
    redirected = chance(0.06, common)
    wanted = torch.where(redirected, region * (1 - salient), wanted)
    # Some images are right already, and others only half wrong.
    right = chance(0.5 * torch.rand_like(kind), common, each_image=True) & ~redirected
    noise = torch.randn_like(common[:, :, ::12, ::12])
    noise = F.interpolate(noise, common.shape[2:], mode="bicubic")
    partly = torch.sigmoid(2.5 * noise + 2).maximum(chance(0.6, common, each_image=True))
    prior = blur(wanted.lerp(wrong, partly * ~right), 3)
    sharpness = 6 + 10 * torch.rand_like(common[:, :, :1, :1])
    prior = torch.sigmoid(sharpness * (prior - 0.5) + 0.6 * noise)
    prior = torch.where(chance(0.1, common), blur(prior.round(), 3).round(), prior)

    real = chance(0.35, common)
    return torch.where(real, guess, prior), torch.where(real, common, wanted)


def draw_strokes(prior: Tensor, wanted: Tensor) -> tuple[Tensor, Tensor]:
    """Return (groups, images, 2, Y, X) strokes, and the masks that they entitle the user to."""
    inside, truth = prior > 0.5, wanted > 0.5
    strokes, entitled = [], wanted
    eager, touches_up = chance(0.3, prior), chance(0.45, prior)
    rim = (blur(truth.float(), 3) - 0.5).abs() < 0.45
    for error, right, worse in (
        (inside & (wanted < 0.2), ~inside & ~truth, torch.maximum),
        (~inside & (wanted > 0.8), inside & truth, torch.minimum),
    ):
        thick = blur(error.float(), 3) > 0.6
        area = thick.sum((2, 3), keepdim=True) * (0.3 + torch.rand_like(prior[:, :, :1, :1]))
        rank = area.argsort(1, descending=True).argsort(1)
        count = (0.88 + 3 * torch.rand_like(prior[:, :1, :1, :1]) ** 3).floor()
        marked = (rank < count) & (area > 6)
        confirmed = eager & (chance(0.15, prior, each_image=True) | (rank == 0))
        # Users also touch up outlines, which must teach the group next to nothing.
        touched = touches_up & chance(0.2, prior, each_image=True)
        stroke = _curve(error & thick) & marked | _curve(right) & confirmed
        sliver = (error & ~thick) | (right | error) & rim & chance(0.3, prior, each_image=True)
        stroke |= _curve(sliver, longest=6) & touched
        strokes.append(stroke)
        # A kind of mistake that nobody marked stays.
        entitled = torch.where(marked.any(1, keepdim=True), entitled, worse(entitled, prior))
    drawn = torch.stack(strokes, 2)
    accepted = chance(0.08, prior) & chance(0.2, prior, each_image=True)
    whole = torch.stack([wanted < 0.1, wanted > 0.9], 2)
    entitled = torch.where(accepted.any(1, keepdim=True), wanted, entitled)
    return torch.where(accepted[:, :, None], whole, drawn).float(), entitled


def _curve(region: Tensor, longest: int = 28) -> Tensor:
    """Return a random thin curve in each image's region, through one of its thicker places."""
    height, width = region.shape[2:]
    depth = F.avg_pool2d(F.avg_pool2d(region.float(), 9, 1, 4), 9, 1, 4) * region
    place = (depth * (1 + 0.5 * torch.rand_like(depth))).flatten(2).argmax(2)[..., None, None]
    y = torch.arange(height, device=region.device)[:, None] - place // width
    x = torch.arange(width, device=region.device) - place % width
    angle, length, bend, thickness = torch.rand(4, 2, *place.shape, device=region.device)
    cos, sin = torch.cos(torch.pi * angle), torch.sin(torch.pi * angle)
    along, across = cos * x + sin * y, cos * y - sin * x
    off = (across + 0.08 * (bend - 0.5) * along**2).abs()
    curves = (off < 0.6 + thickness**2) & (along.abs() < 1.5 + longest * length**1.2)
    return (curves[0] | curves[1] & chance(0.3, region, each_image=True)) & region
