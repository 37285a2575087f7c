"""Train the saliency head on made-up groups and sequences."""

from collections.abc import Sequence
from statistics import fmean

import torch
from torch import Tensor
from torch.nn import functional as F

from napari_coseg.models.loading import shrunk_by_area
from napari_coseg.models.saliency_head import SaliencyHead
from napari_coseg.training.data import further_objects
from napari_coseg.training.data.bank import load_bank
from napari_coseg.training.data.examples import Example
from napari_coseg.training.data.head_batches import HeadBatches, guess
from napari_coseg.training.data.head_scenes import HeadScenes
from napari_coseg.training.data.rendering import FURTHER_SALIENCY
from napari_coseg.training.data.textures import Rng
from napari_coseg.training.recipe import Networks, Recipe, Task, batch_iou, mask_loss, trainable

_FEWEST_TO_TELL = 3
"""With fewer other images, nobody can tell the stranger from the members."""


def recipe(task: Task) -> Recipe:
    """It runs SAM on every image and the backbone at every step, and so wants a GPU."""
    head, batches = trainable(SaliencyHead(), task.weights), _batches(task.taught, task)
    held = _batches(task.held, task).for_scoring() if task.held else []

    def losses(_: int, rng: Rng) -> dict[str, Tensor]:
        batch, seen = batches.draw(rng)
        found = guess(head, seen)
        salient = shrunk_by_area(batch.salient, found.salient.shape[2:])
        subjects = ((batch.salient - FURTHER_SALIENCY) / (1 - FURTHER_SALIENCY)).clamp(min=0)
        is_alone = found.references == 0
        wanted = torch.where(is_alone[:, None, None, None], subjects, batch.common)
        can_tell = (found.references >= _FEWEST_TO_TELL).float()
        return {
            "salient": F.binary_cross_entropy_with_logits(found.salient.float(), salient),
            "common": mask_loss(found.by_pixel(batch), wanted, batch.member),
            "stranger": 0.3
            * F.binary_cross_entropy_with_logits(found.stranger, batch.stranger, can_tell),
        }

    def score(networks: Networks) -> float:
        averaged = networks["head"]
        assert isinstance(averaged, SaliencyHead)
        return fmean(
            batch_iou(guess(averaged, seen).by_pixel(batch), batch.common, batch.member)
            for batch, seen in held
        )

    groups: list[dict[str, object]] = [
        {"params": head.parameters(), "lr": 1.5e-3, "weight_decay": 0.1}
    ]
    return Recipe({"head": head}, groups, losses, 8000, score, batches.scenes.bank.digest)


def _batches(examples: Sequence[Example], task: Task) -> HeadBatches:
    bank = load_bank(examples, task.progress)
    further = further_objects.find(bank, task.progress)
    return HeadBatches(HeadScenes(bank, further, task.choices.seed))
