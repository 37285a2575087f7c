"""Train the field network on nuclei and made-up fields, and the detector that chooses it.

Usage: python -m napari_coseg.training.field_recipe {network,detector} NUCLEI [PHOTOS...] -o OUT
"""

from pathlib import Path
from typing import Annotated, Literal

import cv2
import numpy as np
import torch
import typer
from torch import Tensor
from torch.nn import functional as F

from napari_coseg.arrays import Bytes, Floats, Ints
from napari_coseg.evaluation.datasets import find_groups
from napari_coseg.intensity import as_rgb
from napari_coseg.io.decoding import read_image, read_values
from napari_coseg.models.field_net import FieldDetector, FieldNet
from napari_coseg.models.loading import device
from napari_coseg.stages import features, field
from napari_coseg.training import fields
from napari_coseg.training.loop import mask_loss, optimise

_CROP, _BATCH, _POOL = 144, 8, 600
_REAL_SHARE = 0.36
Labelled = list[tuple[Bytes, Ints]]


def _real(rng: fields.Rng, nuclei: Labelled) -> tuple[Floats, Ints]:
    """A real image at another scale, perhaps in other colours or inverted."""
    pixels, labels = nuclei[rng.integers(len(nuclei))]
    zoom = np.exp(rng.uniform(np.log(0.7), np.log(2.3)))
    warp = cv2.getRotationMatrix2D((0, 0), rng.uniform(0, 360), zoom)
    warp[:, 2] = fields.SIDE / 2 - warp[:, :2] @ (rng.uniform(0.3, 0.7, 2) * labels.shape[::-1])
    size, mirror = (fields.SIDE,) * 2, cv2.BORDER_REFLECT
    image = cv2.warpAffine(pixels / np.float32(255), warp, size, None, cv2.INTER_CUBIC, mirror)
    moved = cv2.warpAffine(labels.astype(np.float32), warp, size, None, cv2.INTER_NEAREST, mirror)
    image = image.clip(0, 1) ** rng.uniform(0.75, 1.3)
    image = image[..., rng.permutation(3)] if rng.random() < 0.3 else image
    image = np.dstack([image.mean(2)] * 3) if rng.random() < 0.2 else image
    return (1 - image if rng.random() < 0.15 else image).astype(np.float32), moved.astype(np.int32)


def _scene(rng: fields.Rng, nuclei: Labelled) -> tuple[Floats, Ints]:
    if rng.random() > _REAL_SHARE:
        return fields.photograph(rng, *fields.generate(rng))
    scene = _real(rng, nuclei)
    return fields.photograph(rng, *scene) if rng.random() < 0.35 else scene


def train_network(nuclei: Labelled, rng: fields.Rng, steps: int, out: Path) -> None:
    """Write field-net.safetensors. Each step replaces one scene of a pool, and crops from it."""
    network = FieldNet().to(device(), memory_format=torch.channels_last)  # type: ignore[call-overload]

    def prepared() -> Tensor:
        image, labels = _scene(rng, nuclei)
        thick = fields.interiors(labels, 7).sum() > 0.3 * np.count_nonzero(labels)
        truth = labels > 0, fields.interiors(labels, 5 if thick else 3)
        return torch.from_numpy(np.dstack([field.normalise(image), *truth])).half()

    def crop(scene: Tensor) -> Tensor:
        top, left = rng.integers(fields.SIDE - _CROP + 1, size=2)
        part = scene[top : top + _CROP, left : left + _CROP].rot90(int(rng.integers(4)))
        return part.flip(0) if rng.random() < 0.5 else part

    pool = [prepared() for _ in range(min(_POOL, 2 * steps))]

    def losses() -> dict[str, Tensor]:
        pool[rng.integers(len(pool))] = prepared()
        batch = torch.stack([crop(pool[i]) for i in rng.integers(len(pool), size=_BATCH)])
        batch = batch.to(device()).float().movedim(3, 1)
        with torch.autocast(device().type, torch.bfloat16):
            logits = network(batch[:, :4])
        inside, core = batch[:, 4:5], batch[:, 5:]
        # The seams between touching objects are few, and decide how they are split.
        seams = 1 + 4 * inside * (1 - core) * (F.avg_pool2d(inside, 5, 1, 2) > 0.95)
        entropy = F.binary_cross_entropy_with_logits(logits[:, 1:].float(), core, seams)
        return {
            "objects": mask_loss(logits[:, :1], inside, torch.ones(_BATCH).to(core), 0.5),
            "cores": entropy,
        }

    parameters = [{"params": network.parameters(), "lr": 3e-3, "weight_decay": 0.02}]
    optimise({"field-net": network}, parameters, losses, steps, out)


def train_detector(nuclei: Labelled, photos: list[Path], rng: fields.Rng, out: Path) -> None:
    """Write field-detector.safetensors: a logistic regression on 250 images of each kind."""
    scenes = [as_rgb(300 * _scene(rng, nuclei)[0] - 9) for _ in range(170)]
    scenes += [nuclei[index][0] for index in rng.choice(len(nuclei), 80)]
    pictures = [read_image(photos[index]) for index in rng.choice(len(photos), 250)]
    pictures[::4] = [as_rgb(picture.mean(2)) for picture in pictures[::4]]
    extracted = (torch.from_numpy(features.extract(image))[None] for image in scenes + pictures)
    gists = torch.cat([FieldDetector.gist(one) for one in extracted]).to(device())
    truth = (torch.arange(len(gists), device=device()) < len(scenes)).float()[:, None]
    detector = FieldDetector().to(device())

    def losses() -> dict[str, Tensor]:
        entropy = F.binary_cross_entropy_with_logits(detector(gists), truth)
        return {"entropy": entropy, "size": 2e-4 * detector.weight.square().sum()}

    parameters = [{"params": detector.parameters(), "lr": 0.03, "weight_decay": 0}]
    optimise({"field-detector": detector}, parameters, losses, 1000, out)


def main(
    part: Literal["network", "detector"],
    nuclei: Annotated[Path, typer.Argument(help="Groups with images/, masks/ and instances/.")],
    out: Annotated[Path, typer.Option("--out", "-o")],
    photos: Annotated[list[Path] | None, typer.Argument(help="Data sets of photos.")] = None,
    steps: int = 17_000,
    seed: int = 0,
) -> None:
    """Train one of the two."""
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    labelled = [
        (read_image(path), read_values(next(path.parents[1].glob(f"instances/{path.stem}.*"))))
        for group in find_groups(nuclei)
        for path in group.images * max(1, 160 // len(group.images))  # The groups count alike.
    ]
    if part == "network":
        train_network(labelled, rng, steps, out)
    else:
        paths = [path for folder in photos or () for g in find_groups(folder) for path in g.images]
        train_detector(labelled, paths, rng, out)


if __name__ == "__main__":
    typer.run(main)
