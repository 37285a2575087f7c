"""Train the router on three data sets, in this order: photos, fields, and tissue."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby
from statistics import fmean

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from napari_coseg.arrays import Bytes, Floats, digest, resize, shape_of, shrunk
from napari_coseg.errors import CosegError
from napari_coseg.images.intensity import as_rgb
from napari_coseg.models.loading import device
from napari_coseg.models.router import Router
from napari_coseg.stages import routing
from napari_coseg.stages.routing import FIELD, PHOTO, TISSUE
from napari_coseg.training.data import field_optics
from napari_coseg.training.data.examples import Example
from napari_coseg.training.data.field_blemishes import blemish
from napari_coseg.training.data.field_scenes import FieldScenes, Kind
from napari_coseg.training.data.textures import SIDE, Rng, clouds, log_uniform
from napari_coseg.training.recipe import Networks, Recipe, Task

SCENES = 500
"""Of each source. There are eight."""
_BATCH = 50
_RIDGE = 1e-4


def recipe(task: Task) -> Recipe:
    """A logistic regression. Close-ups of one cell count as photos, whose prior suits them."""
    by_class = [[one for one in task.taught if one.group[0] == n] for n in (PHOTO, FIELD, TISSUE)]
    if not all(by_class):
        raise CosegError("The router takes three data sets: photos, fields, and tissue.")
    photos, fields, tissue = by_class
    rng = np.random.default_rng(task.choices.seed)
    kinds = [Kind.read(list(group)) for _, group in groupby(fields, lambda one: one.group)]
    sources: list[tuple[int, Callable[[Rng], Bytes]]] = [
        *2 * [(PHOTO, partial(_view, photos))],
        (PHOTO, partial(_on_plain_ground, photos)),
        (PHOTO, _close_up),
        (FIELD, partial(_view, fields)),
        *2 * [(FIELD, partial(_field, FieldScenes(kinds)))],
        (TISSUE, partial(_view, tissue)),
    ]
    gists, classes = [], []
    for done, (number, draw) in enumerate(sources):
        task.progress("Making scenes", done, len(sources))
        gists.append(_gists([routing.thumbnail(draw(rng)) for _ in range(SCENES)]))
        classes += [number] * SCENES
    inputs, truth = torch.cat(gists), torch.tensor(classes, device=device())
    held = [routing.thumbnail(one.member.photo()) for one in task.held]
    held_inputs = _gists(held) if held else inputs[:0]
    network = Router().to(device())
    if task.weights:
        network.load_state_dict(task.weights)

    def losses(_step: int, _rng: Rng) -> dict[str, Tensor]:
        entropy = F.cross_entropy(network(inputs), truth)
        return {"entropy": entropy, "size": _RIDGE * network.weight.square().sum()}

    def score(networks: Networks) -> float:
        """Return the share of images that get their class, in place of an IoU."""
        found = networks["router"](held_inputs).argmax(1).tolist()
        return 100 * fmean(n == one.group[0] for n, one in zip(found, task.held, strict=True))

    groups: list[dict[str, object]] = [
        {"params": network.parameters(), "lr": 0.05, "weight_decay": 0}
    ]
    data = digest(np.array([one.member.source_digest() for one in task.taught]))
    return Recipe({"router": network}, groups, losses, 1500, score, data)


def _gists(thumbnails: Sequence[Bytes]) -> Tensor:
    starts = range(0, len(thumbnails), _BATCH)
    parts = [routing.gists(thumbnails[start : start + _BATCH]) for start in starts]
    return torch.from_numpy(np.concatenate(parts)).to(device())


def _view(examples: Sequence[Example], rng: Rng) -> Bytes:
    """Return most of an image of a random group, perhaps in grey."""
    groups = [list(group) for _, group in groupby(examples, lambda one: one.group)]
    shares = np.sqrt([len(group) for group in groups])
    group = groups[rng.choice(len(groups), p=shares / shares.sum())]
    image = group[rng.integers(len(group))].member.photo()
    size = (np.array(shape_of(image)) * rng.uniform(0.55, 1.2)).astype(int).clip(1, shape_of(image))
    top, left = rng.integers(np.array(shape_of(image)) - size + 1)
    image = image[top : top + size[0], left : left + size[1]][:, :: rng.choice([-1, 1])]
    return as_rgb(image.mean(2).astype(np.uint8) if rng.random() < 0.25 else image)


def _on_plain_ground(examples: Sequence[Example], rng: Rng) -> Bytes:
    """Return a few small things cut from a photo, as against a sky, a lawn or a studio's wall."""
    image, mask = examples[int(rng.integers(len(examples)))].read()
    corners = image[:: len(image) // 3 + 1, :: image.shape[1] // 3 + 1][:2, :2].astype(np.float32)
    ground = resize(corners, (SIDE, SIDE)) + rng.uniform(0, 8) * clouds(rng, 30)[..., None]
    if rng.random() < 0.4:
        ground = 0.2 * ground + 0.8 * rng.uniform([60, 110, 170], [200, 220, 255])
    for _ in range(rng.integers(1, 6)):
        size = shrunk(shape_of(image), int((SIDE * rng.uniform(0.15, 0.55)) ** 2))
        size = min(size[0], SIDE), min(size[1], SIDE)
        top, left = rng.integers(SIDE - np.array(size) + 1)
        window = ground[top : top + size[0], left : left + size[1]]
        window += (resize(image, size) - window) * resize(mask.astype(np.float32), size)[..., None]
    return ground.clip(0, 255).astype(np.uint8)


def _field(scenes: FieldScenes, rng: Rng) -> Bytes:
    image, _, _ = scenes.scene(rng, log_uniform(rng, 2, 50))
    return _as_saved(image, rng)


def _close_up(rng: Rng) -> Bytes:
    image, labels = field_optics.close_up(rng)
    if rng.random() < 0.5:
        image, _ = blemish(rng, image, labels, is_real=True)
    small = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return as_rgb((255 * small).clip(0, 255).astype(np.uint8))


def _as_saved(image: Floats, rng: Rng) -> Bytes:
    """Return a scene as an 8-bit file holds it, or stretched as a deeper one is."""
    if rng.random() < 0.5:
        return as_rgb((255 * image).clip(0, 255).astype(np.uint8))
    return as_rgb(1000 * image + 300)
