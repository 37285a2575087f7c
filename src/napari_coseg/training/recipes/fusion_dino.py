"""Train or fine-tune fusion-dino."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from napari_coseg.models import catalog
from napari_coseg.models.edge_net import EdgeNet
from napari_coseg.models.fusion_dino import FusionDino
from napari_coseg.models.loading import half_precision, under
from napari_coseg.models.network_files import DETAIL as DETAIL_NETWORK
from napari_coseg.models.network_files import read_model
from napari_coseg.models.sizes import DETAIL
from napari_coseg.training.data.bank import load_bank
from napari_coseg.training.data.feature_scenes import Dealt, FeatureScenes
from napari_coseg.training.data.head_batches import Seen, guess
from napari_coseg.training.data.scenes import Scenes
from napari_coseg.training.recipe import Recipe, Task, mask_loss, trainable
from napari_coseg.training.recipes.fusion_score import FusionScore

FEWEST_SCENES = 160
_CROP = 192


def recipe(task: Task) -> Recipe:
    """Train from scratch, or fine-tune together with a copy of the edge network."""
    network = trainable(FusionDino(not task.choices.alone), task.weights)
    networks: dict[str, nn.Module] = {"fusion": network}
    detail = None
    if task.weights:
        tuned = under(f"{DETAIL_NETWORK}.", task.weights)
        shipped = read_model(catalog.weights_file("edge-net")).weights
        detail = networks[DETAIL_NETWORK] = trainable(EdgeNet(), tuned or shipped)
    scenes = Scenes(load_bank(task.taught, task.progress), task.choices.seed)
    images, scenes.clutter = len(scenes.bank.classes), 1.2
    count = max(FEWEST_SCENES, images, min(5 * images, 1500 if detail else 7000))
    dealer = FeatureScenes(scenes, count, task.progress, pixels=detail is not None)
    # Otherwise it learns which kinds of thing are objects in the training set, and less to compare.
    network.blinding = 0.0 if detail else 0.15

    def losses(_step: int, rng: np.random.Generator) -> dict[str, Tensor]:
        scenes.rng = rng
        size = 4 if detail else int(rng.choice([4, 8, 8, 16]))
        dealt = dealer.deal(1 if detail else 16 // size, size)
        rounds = 1 + int(rng.random() < 0.25)
        alone, together, *_ = guess(network, Seen(dealt.features, dealt.descriptors, size, rounds))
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
    if detail:
        groups.append({"params": detail.parameters(), "lr": 1e-3, "weight_decay": 0.01})
    steps = min(4000, 450 + 10 * images) if detail else 2400
    return Recipe(networks, groups, losses, steps, FusionScore(task), scenes.bank.digest)


def _detail_loss(detail: EdgeNet, dealt: Dealt, logits: Tensor, rng: np.random.Generator) -> Tensor:
    assert dealt.pixels is not None
    height, width = dealt.pixels.shape[2:]
    draft = F.interpolate(logits, (height, width), mode="bilinear").sigmoid()
    top, left = (int(rng.integers(max(1, side - _CROP))) for side in (height, width))
    crops = torch.cat([dealt.pixels, draft], 1)[:, :, top : top + _CROP, left : left + _CROP]
    with half_precision():
        refined = detail(crops[:, :3], crops[:, 4:])
    return mask_loss(refined, crops[:, 3:4], dealt.member)
