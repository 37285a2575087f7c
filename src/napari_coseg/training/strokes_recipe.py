"""Train the stroke head on top of the shipped saliency head."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from napari_coseg.models import stroke_head
from napari_coseg.models.backbones import grid_for
from napari_coseg.models.dinov2 import PATCH
from napari_coseg.models.loading import device, half_precision, shipped
from napari_coseg.models.saliency_head import DETAIL, SaliencyHead
from napari_coseg.training import mistakes
from napari_coseg.training.default_recipe import ASPECTS, predict
from napari_coseg.training.loop import mask_loss, optimise
from napari_coseg.training.scenes import Scenes

_GROUP = 6
_REUSES = 2
"""How many sets of mistakes are made up for each batch of images, which costs more than they do."""


class _Example(NamedTuple):
    hidden: Tensor
    descriptors: Tensor
    prior: Tensor
    strokes: Tensor
    wanted: Tensor
    member: Tensor


def train(scenes: Scenes, steps: int, images: int, out: Path) -> None:
    """Write stroke-head.safetensors to `out`."""
    torch.backends.cuda.matmul.allow_tf32 = True
    network = stroke_head.StrokeHead().to(device())
    examples = _examples(scenes, max(1, images // _GROUP))

    def losses() -> dict[str, Tensor]:
        hidden, descriptors, prior, strokes, wanted, member = next(examples)
        pooled = _by_group(descriptors)
        usual = stroke_head.spread(pooled, _by_group(F.avg_pool2d(prior, DETAIL).flatten(1)))
        roles = stroke_head.roles(strokes, prior)
        each = stroke_head.Spread(*(part.repeat_interleave(_GROUP, 0) for part in usual))
        own = stroke_head.cues(descriptors, stroke_head.learn(descriptors, roles, each))
        with half_precision():
            first = stroke_head.correct(prior, network(hidden, prior, strokes, own, None))
        is_marked = strokes.amax((1, 2, 3))
        grown = stroke_head.roles(stroke_head.grow(strokes, first.detach()), prior)
        both = roles, grown * is_marked[:, None, None]
        taught = torch.cat([_taught(pooled, _by_group(marks), usual) for marks in both], 1)
        with half_precision():
            second = stroke_head.correct(prior, network(hidden, prior, strokes, own, taught))
        return {
            "own": 0.4 * mask_loss(first.logit(1e-4), wanted, member * is_marked),
            "taught": mask_loss(second.logit(1e-4), wanted, member),
        }

    parameters = [{"params": network.parameters(), "lr": 1.5e-3, "weight_decay": 0.05}]
    optimise({"stroke-head": network}, parameters, losses, steps, out)


def _by_group(patches: Tensor) -> Tensor:
    return patches.unflatten(0, (-1, _GROUP)).flatten(1, 2)


def _taught(descriptors: Tensor, roles: Tensor, usual: stroke_head.Spread) -> Tensor:
    """Return each image's cues from its group's marked patches, the wrong ones kept first."""
    worth = (roles.amax(2) > 0.1) * (1 + torch.rand_like(roles[..., 0])) + roles[..., :2].amax(2)
    kept = worth.topk(768).indices[..., None]
    lesson = stroke_head.learn(
        descriptors.take_along_dim(kept, 1), roles.take_along_dim(kept, 1), usual
    )
    cues = stroke_head.cues(descriptors, lesson)
    return cues.unflatten(2, (_GROUP, -1)).transpose(1, 2).flatten(0, 1)


@torch.no_grad()
def _examples(scenes: Scenes, groups: int) -> Iterator[_Example]:
    head = shipped(SaliencyHead, "saliency-head")
    while True:
        grid = grid_for(*ASPECTS[scenes.rng.integers(len(ASPECTS))], 432)
        batch = scenes.batch(groups, _GROUP, (grid[0] * PATCH, grid[1] * PATCH))
        _, logits, hidden, descriptors = predict(head, batch, grid, _GROUP, 1)
        fine = grid[0] * DETAIL, grid[1] * DETAIL
        common, salient, guess = (
            F.interpolate(maps, fine, mode="area").view(groups, _GROUP, *fine)
            for maps in (batch.common, batch.salient, logits.float().sigmoid())
        )
        near = mistakes.blur(salient, 15) + 0.03
        for _ in range(_REUSES):
            region = mistakes.recurring_region(_by_group(descriptors), grid, near)
            prior, wanted = mistakes.disagree(common, salient, guess, region)
            strokes, wanted = mistakes.draw_strokes(prior, wanted)
            prior, wanted = (maps.reshape(-1, 1, *fine) for maps in (prior, wanted))
            strokes = strokes.flatten(0, 1)
            yield _Example(hidden.float(), descriptors, prior, strokes, wanted, batch.member)
