"""Train the edge network on the shipped saliency head's guesses."""

from statistics import fmean

import torch
from torch import Tensor
from torch.nn import functional as F

from napari_coseg.models.edge_net import EdgeNet
from napari_coseg.models.loading import device, half_precision, shipped
from napari_coseg.models.saliency_head import SaliencyHead
from napari_coseg.training.data import head_batches
from napari_coseg.training.data.scenes import Batch
from napari_coseg.training.data.textures import Rng
from napari_coseg.training.recipe import Networks, Recipe, Task, batch_iou, mask_loss, trainable


def recipe(task: Task) -> Recipe:
    """It runs the backbone at every step, and so wants a GPU."""
    edges, head = trainable(EdgeNet(), task.weights), shipped(SaliencyHead, "saliency-head")
    batches = head_batches.HeadBatches.of(task.taught, task)
    with torch.no_grad():
        held = [head_batches.guess(head, drawn) for drawn in head_batches.held_out_batches(task)]

    def losses(_: int, rng: Rng) -> dict[str, Tensor]:
        with torch.no_grad():
            batch, _alone, coarse = head_batches.guess(head, batches.draw(rng))
        return {"edges": _edge_loss(edges, batch, coarse, int(rng.integers(3)))}

    def score(networks: Networks) -> float:
        return fmean(
            batch_iou(networks["edges"](batch.images, coarse.sigmoid()), batch.common, batch.member)
            for batch, _, coarse in held
        )

    groups: list[dict[str, object]] = [
        {"params": edges.parameters(), "lr": 2e-3, "weight_decay": 0.01}
    ]
    return Recipe({"edges": edges}, groups, losses, 5000, score, batches.scenes.bank.digest)


def _edge_loss(edges: EdgeNet, batch: Batch, coarse: Tensor, offset: int) -> Tensor:
    """Teach the edge network on a third of a batch, from guesses about as wrong as real ones."""
    images, truth, guess = (x[offset::3] for x in (batch.images, batch.common, coarse.sigmoid()))
    count, _, height, width = truth.shape
    # The head fits its training images better than new ones: bend its guess by a few pixels.
    identity = torch.eye(2, 3, device=device()).expand(count, 2, 3)
    bend = torch.randn(count, 2, height // 32, width // 32, device=device())
    bend = F.interpolate(bend, (height, width), mode="bilinear").movedim(1, 3)
    amount = 0.016 * torch.rand(count, 1, 1, 1, device=device()) ** 2
    grid = F.affine_grid(identity, [count, 1, height, width], align_corners=False) + amount * bend
    guess = F.grid_sample(guess, grid, padding_mode="border", align_corners=False)
    # Some guesses are hard and blocky, as those of superpixels or of a user's own prior.
    blocky = F.interpolate((F.avg_pool2d(guess[::6], 8) > 0.5).float(), (height, width))
    guess[::6] = F.avg_pool2d(blocky, 5, 1, 2, count_include_pad=False)
    # Far from the guessed edge, mistakes are not this network's to mend.
    inside = (F.avg_pool2d(guess, 4) > 0.3).float()
    band = F.max_pool2d(inside, 11, 1, 5) + F.max_pool2d(1 - inside, 11, 1, 5) > 1.5
    target = torch.where(F.interpolate(band.float(), (height, width)) > 0, truth, guess.round())
    channels = torch.randperm(3).tolist() if offset == 0 else [0, 1, 2]
    with half_precision():
        logits = edges(images[:, channels], guess)
    return mask_loss(logits, target, batch.member[offset::3])
