"""Train or fine-tune fusion-vgg."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from napari_coseg.models.backbones import backbone, normalise
from napari_coseg.models.fusion_vgg import SIZE, FusionVGG
from napari_coseg.models.loading import device, half_precision
from napari_coseg.training.data.bank import load_bank
from napari_coseg.training.data.scenes import Scenes
from napari_coseg.training.data.textures import Rng
from napari_coseg.training.recipe import Recipe, Task, mask_loss, trainable
from napari_coseg.training.recipes.fusion_score import FusionScore

_GROUP = 5


def recipe(task: Task) -> Recipe:
    """Train from ImageNet weights, which wants a GPU, or fine-tune in small steps."""
    network, from_scratch = trainable(FusionVGG(), task.weights), not task.weights
    scenes = Scenes(load_bank(task.taught, task.progress), task.choices.seed, clutter=0.3)
    groups = 8 if from_scratch else 1

    def draw() -> tuple[Tensor, Tensor, Tensor]:
        shape = [(192, 256), (256, 192), (176, 256)][scenes.rng.integers(3)]
        batch = scenes.batch(groups, _GROUP, shape)
        both = torch.cat([batch.images, batch.common], 1)
        both = F.interpolate(both, (SIZE, SIZE), mode="bilinear", antialias=True)
        return both[:, :3].contiguous(memory_format=torch.channels_last), both[:, 3:], batch.member

    if from_scratch:
        _start_from_imagenet(network, draw()[0])

    def losses(_step: int, rng: Rng) -> dict[str, Tensor]:
        scenes.rng = rng
        pixels, truth, member = draw()
        with half_precision():
            own = network.encode(pixels)
            by_group = own.movedim(1, 3).unflatten(0, (groups, _GROUP))
            shared = by_group.mean(1, keepdim=True).expand_as(by_group).flatten(0, 1)
            return {"common": mask_loss(network.decode(own, shared.movedim(3, 1)), truth, member)}

    early, late = network.vgg[:3], network.vgg[3:]
    parameters: list[dict[str, object]] = [
        {"params": early.parameters(), "lr": 4e-5},
        {"params": late.parameters(), "lr": 1.5e-4},
        {"params": [*network.scales.parameters(), *network.predict.parameters()], "lr": 3e-4},
    ]
    steps = 7000 if from_scratch else 200
    score = FusionScore(task)
    return Recipe({"fusion": network}, parameters, losses, steps, score, scenes.bank.digest)


@torch.no_grad()
def _start_from_imagenet(network: FusionVGG, pixels: Tensor) -> None:
    """Copy VGG-16 in, keeping the 256 liveliest channels where it has 512.

    Each layer is then scaled to give activations of about 1 on `pixels`: the network has no
    normalisation layers, and trains poorly from the raw magnitudes.
    """
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d):
            nn.init.kaiming_normal_(layer.weight)
            nn.init.zeros_(layer.get_parameter("bias"))

    sources = [m for m in backbone("vgg16").modules() if isinstance(m, nn.Conv2d)]
    x, kept, gain = normalise(pixels), torch.arange(3, device=device()), 1.0
    for layer in (layer for stage in network.vgg for layer in stage.children()):
        if isinstance(layer, nn.Conv2d):
            source = sources.pop(0)
            weight, bias = source.weight[:, kept] / gain, source.get_parameter("bias")
            output = F.conv2d(x, weight, bias, 1, layer.padding, layer.dilation).relu()
            kept = output.std((0, 2, 3)).topk(layer.out_channels).indices.sort().values
            gain = 1 / float(output[:, kept].square().mean().sqrt())
            layer.weight.copy_(weight[kept] * gain)
            layer.get_parameter("bias").copy_(bias[kept] * gain)
        x = layer(x)
