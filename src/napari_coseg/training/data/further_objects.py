"""The objects of training photos that nobody labelled, as SAM 2.1 outlines them."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from napari_coseg.arrays import Floats, Ints
from napari_coseg.models import sam
from napari_coseg.models.backbones import normalise
from napari_coseg.models.loading import device, half_precision
from napari_coseg.progress import Progress, silent
from napari_coseg.training.data.bank import SIDE, Bank, boxes_of, object_features

MOST_IN_A_PHOTO = 6
POINTS_A_SIDE = 7
_PHOTOS_AT_ONCE = 16
_LEAST_SCORE, _LEAST_STABILITY = 0.75, 0.8
_AREAS = 0.004, 0.25
_MOST_OVERLAP = 0.15
_MOST_BORDER = 0.08
"""What takes up more of the photo's border is ground, wall or sky."""
_MOST_LIKE_BACKGROUND = 0.7
_SHARE_OF_THINGS = 0.35
"""Most of what SAM outlines is a piece of foliage, sky or wall."""


@dataclass(frozen=True)
class FurtherObjects:
    """M objects in the N photos of a bank."""

    bits: Tensor
    """(N, SIDE, SIDE) uint8, with a bit for each object of a photo."""
    sources: Ints
    """(M,) the photo of each."""
    bit: Ints
    """(M,) its value in `bits`."""
    boxes: Floats
    """(M, 4) as in the bank."""
    embeddings: Floats
    """(M, D), which can be compared with the bank's."""


@torch.no_grad()
def find(bank: Bank, progress: Progress = silent) -> FurtherObjects:
    """Prompt SAM with a grid of points, and keep the distinct things beside the labelled object."""
    values = 2 ** torch.arange(MOST_IN_A_PHOTO, device=device())
    bits, kept, boxes, embeddings = [], [], [], []
    for number, photos in enumerate(bank.pixels.split(_PHOTOS_AT_ONCE)):
        progress("Outlining further objects", number * _PHOTOS_AT_ONCE, len(bank.pixels))
        pixels = photos / 255
        masks = F.interpolate(_largest(*_candidates(pixels)), SIDE, mode="bilinear") > 0
        masks &= pixels[:, 3:] < 0.5
        background = ~masks.any(1, keepdim=True) & (pixels[:, 3:] < 0.5)
        features = object_features(pixels[:, :3], torch.cat([masks, background], 1).float())
        likeness = (features[:, :-1] * features[:, -1:]).sum(2)
        is_kept = masks.flatten(2).any(2) & (likeness < _MOST_LIKE_BACKGROUND)
        bits.append((masks * (is_kept * values).byte()[..., None, None]).sum(1, dtype=torch.uint8))
        kept.append(is_kept)
        boxes.append(boxes_of(masks[is_kept]))
        embeddings.append(F.normalize(features[:, :-1][is_kept] - bank.mean_embedding))
    sources, places = np.nonzero(torch.cat(kept).cpu().numpy())
    arrays = (torch.cat(parts).cpu().numpy() for parts in (boxes, embeddings))
    return _things(FurtherObjects(torch.cat(bits), sources, 2**places, *arrays), bank)


def _things(found: FurtherObjects, bank: Bank) -> FurtherObjects:
    """Keep the objects that are most like the subject of some other photo."""
    likeness = found.embeddings @ bank.embeddings.T
    likeness[np.arange(len(likeness)), found.sources] = -1
    ranked = np.argsort(-likeness.max(1))
    kept = np.sort(ranked[: round(_SHARE_OF_THINGS * len(ranked))])
    sources, bit = found.sources[kept], found.bit[kept]
    allowed = np.bincount(sources, bit, len(found.bits)).astype(np.uint8)
    bits = found.bits & torch.from_numpy(allowed).to(device())[:, None, None]
    return FurtherObjects(bits, sources, bit, found.boxes[kept], found.embeddings[kept])


def _candidates(pixels: Tensor) -> tuple[Tensor, Tensor]:
    """Return (B, K, y, x) logits of masks, and (B, K) whether each could be a further object."""
    steps = (torch.arange(POINTS_A_SIDE, device=device()) + 0.5) * sam.SIDE / POINTS_A_SIDE
    points = torch.cartesian_prod(steps, steps)[None, :, None].repeat(len(pixels), 1, 1, 1)
    with half_precision():
        found = sam.network()(
            pixel_values=normalise(F.interpolate(pixels[:, :3], sam.SIDE, mode="bilinear")),
            input_points=points,
            input_labels=torch.ones_like(points[..., 0]).long(),
        )
    logits = found.pred_masks.flatten(1, 2).float()
    masks = (logits > 0).float()
    area = masks.mean((2, 3))
    labelled = F.interpolate(pixels[:, 3:], sam.MASK_SIDE)
    rim = torch.cat([masks[:, :, [1, -2]], masks.mT[:, :, [1, -2]]], 2)
    is_sure = found.iou_scores.flatten(1) > _LEAST_SCORE
    is_stable = (logits > 1).sum((2, 3)) > _LEAST_STABILITY * (logits > -1).sum((2, 3))
    is_apart = (masks * labelled).mean((2, 3)) < _MOST_OVERLAP * area
    is_thing = (area > _AREAS[0]) & (area < _AREAS[1]) & (rim.mean((2, 3)) < _MOST_BORDER)
    return logits, is_sure & is_stable & is_apart & is_thing


def _largest(logits: Tensor, eligible: Tensor) -> Tensor:
    """Return the logits of the largest masks that do not overlap: wholes rather than parts."""
    masks = (logits > 0).flatten(2).float()
    area, rows, chosen = masks.sum(2), torch.arange(len(masks), device=masks.device), []
    for _ in range(MOST_IN_A_PHOTO):
        best = (area * eligible).argmax(1)
        chosen.append(torch.where(eligible.any(1)[:, None, None], logits[rows, best], -1))
        overlap = (masks @ masks[rows, best, :, None])[..., 0]
        eligible = eligible & (overlap < _MOST_OVERLAP * area)
    return torch.stack(chosen, 1)
