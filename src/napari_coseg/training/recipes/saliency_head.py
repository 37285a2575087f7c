"""Train the saliency head on made-up groups."""

from statistics import fmean

import torch
from torch import Tensor
from torch.nn import functional as F

from napari_coseg.models.saliency_head import SaliencyHead
from napari_coseg.training.data.head_batches import HeadBatches, guess, held_out_batches
from napari_coseg.training.data.textures import Rng
from napari_coseg.training.recipe import Networks, Recipe, Task, batch_iou, mask_loss, trainable


def recipe(task: Task) -> Recipe:
    """It runs the backbone at every step, and so wants a GPU."""
    head = trainable(SaliencyHead(), task.weights)
    batches, held = HeadBatches.of(task.taught, task), held_out_batches(task)

    def losses(_: int, rng: Rng) -> dict[str, Tensor]:
        batch, alone, together = guess(head, batches.draw(rng))
        salient = F.adaptive_avg_pool2d(batch.salient, (alone.shape[2], alone.shape[3]))
        return {
            "salient": 0.5 * mask_loss(alone, salient, batch.member, 0.5),
            "common": mask_loss(together, batch.common, batch.member),
        }

    @torch.no_grad()
    def score(networks: Networks) -> float:
        averaged = networks["head"]
        assert isinstance(averaged, SaliencyHead)
        guesses = (guess(averaged, drawn) for drawn in held)
        return fmean(batch_iou(logits, b.common, b.member) for b, _, logits in guesses)

    groups: list[dict[str, object]] = [
        {"params": head.parameters(), "lr": 1e-3, "weight_decay": 0.1}
    ]
    return Recipe({"head": head}, groups, losses, 5000, score, batches.scenes.bank.digest)
