"""Train or fine-tune fusion-dino."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from napari_coseg.models.edge_net import EdgeNet
from napari_coseg.models.fusion_dino import FusionDino
from napari_coseg.models.loading import half_precision
from napari_coseg.models.saliency_head import DETAIL
from napari_coseg.progress import Progress
from napari_coseg.training.default_recipe import run_head
from napari_coseg.training.feature_scenes import Dealt, FeatureScenes
from napari_coseg.training.loop import Recipe, mask_loss
from napari_coseg.training.scenes import Scenes

FEWEST_SCENES = 160
_CROP = 192


def recipe(
    network: FusionDino, detail: EdgeNet | None, scenes: Scenes, progress: Progress
) -> Recipe:
    """Train from scratch or, given the `detail` network that is to follow it, fine-tune both."""
    images, scenes.clutter = len(scenes.bank.classes), 1.2
    count = max(FEWEST_SCENES, images, min(5 * images, 1500 if detail else 7000))
    dealer = FeatureScenes(scenes, count, progress, pixels=detail is not None)
    # Otherwise it learns which kinds of thing are objects in the training set, and less to compare.
    network.blinding = 0.0 if detail else 0.15

    def losses() -> dict[str, Tensor]:
        rng = scenes.rng
        size = 4 if detail else int(rng.choice([4, 8, 8, 16]))
        dealt = dealer.deal(1 if detail else 16 // size, size)
        rounds = 1 + int(rng.random() < 0.25)
        alone, together, _ = run_head(network, dealt.features, dealt.descriptors, size, rounds)
        salient = F.avg_pool2d(dealt.salient, DETAIL)
        found = {
            "salient": 0.5 * mask_loss(alone, salient, dealt.member, 0.5),
            "common": mask_loss(together, dealt.common, dealt.member),
        }
        if detail:
            found["detail"] = _detail_loss(detail, dealt, together.detach().float(), rng)
        return found

    groups: list[dict[str, object]] = [
        {"params": network.parameters(), "lr": 1e-3 if detail else 2e-3, "weight_decay": 0.1}
    ]
    if detail is None:
        return Recipe(groups, losses, 2400)
    groups.append({"params": detail.parameters(), "lr": 1e-3, "weight_decay": 0.01})
    return Recipe(groups, losses, min(4000, 450 + 10 * images))


def _detail_loss(detail: EdgeNet, dealt: Dealt, logits: Tensor, rng: np.random.Generator) -> Tensor:
    assert dealt.pixels is not None
    height, width = dealt.pixels.shape[2:]
    guess = F.interpolate(logits, (height, width), mode="bilinear").sigmoid()
    top, left = (int(rng.integers(max(1, side - _CROP))) for side in (height, width))
    crops = torch.cat([dealt.pixels, guess], 1)[:, :, top : top + _CROP, left : left + _CROP]
    with half_precision():
        refined = detail(crops[:, :3], crops[:, 4:])
    return mask_loss(refined, crops[:, 3:4], dealt.member)
