"""Training images with their masks, held on the device."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from napari_coseg.arrays import Bytes, Floats, Ints, Shape, digest, shape_of
from napari_coseg.errors import CosegError
from napari_coseg.models.backbones import backbone
from napari_coseg.models.catalog import DEFAULT_BACKBONE, fetch
from napari_coseg.models.loading import device, half_precision, shrunk_by_area
from napari_coseg.models.sizes import PATCH
from napari_coseg.progress import Progress, silent
from napari_coseg.training.data.examples import UNGROUPED, Example

SIDE = 448
_GRID = 16
_AT_ONCE = 32


@dataclass(frozen=True)
class Bank:
    """Images stretched to squares, with what the sampler must know about them."""

    pixels: Tensor
    """(N, 4, SIDE, SIDE) uint8: red, green, blue and mask."""
    aspect: Floats
    """(N,) width over height before stretching."""
    area: int
    """The median number of pixels before stretching."""
    boxes: Floats
    """(N, 4) the object's left, top, right and bottom, in -1..1."""
    classes: Ints
    """(N,) the group's number, or -1 for an ungrouped image."""
    datasets: Ints
    """(N,) the data set's number."""
    embeddings: Floats
    """(N, D) each object's mean DINOv2 features less the `mean_embedding`, of length 1."""
    mean_embedding: Tensor

    @cached_property
    def likeness(self) -> Floats:
        """(N, N) cosine similarity of the objects."""
        return self.embeddings @ self.embeddings.T

    @property
    def digest(self) -> str:
        """A short name for the images and masks."""
        return digest(self.pixels.cpu().numpy())


@torch.no_grad()
def load_bank(examples: Sequence[Example], progress: Progress = silent) -> Bank:
    """Read every example whose mask has an object."""
    fetch(DEFAULT_BACKBONE, progress)
    squares, shapes, groups = [], [], []
    with ThreadPoolExecutor() as threads:
        for done, (square, shape) in enumerate(threads.map(_square, examples)):
            progress("Reading images", done, len(examples))
            if square[..., 3].any():
                squares.append(torch.from_numpy(square).to(device()).movedim(2, 0))
                shapes.append(shape)
                groups.append(examples[done].group)
    if not squares:
        raise CosegError("There is nothing to learn from: every training mask is empty.")
    pixels = torch.stack(squares).contiguous()
    parts = pixels.split(_AT_ONCE)
    objects = torch.cat([object_features(p[:, :3] / 255, p[:, 3:] / 255)[:, 0] for p in parts])
    numbers = {group: number for number, group in enumerate(dict.fromkeys(groups))}
    heights, widths = np.transpose(shapes)
    return Bank(
        pixels,
        widths / heights,
        int(np.median(heights * widths)),
        torch.cat([boxes_of(part[:, 3] > 0) for part in parts]).cpu().numpy(),
        np.array([-1 if group[1] == UNGROUPED else numbers[group] for group in groups]),
        np.array([dataset for dataset, _ in groups]),
        F.normalize(objects - objects.mean(0)).cpu().numpy(),
        objects.mean(0),
    )


def object_features(images: Tensor, masks: Tensor) -> Tensor:
    """Return the (B, K, D) mean DINOv2 features, of length 1, under (B, K, Y, X) masks."""
    with half_precision():
        features = backbone(DEFAULT_BACKBONE)(shrunk_by_area(images, _GRID * PATCH))
    directions = F.normalize(features[:, :, :, -1].float(), dim=-1).flatten(1, 2)
    return F.normalize(shrunk_by_area(masks, _GRID).flatten(2) ** 2 @ directions, dim=-1)


def boxes_of(masks: Tensor) -> Tensor:
    """Return the left, top, right and bottom of (B, SIDE, SIDE) masks, in -1..1."""
    covered = torch.stack([masks.any(1), masks.any(2)], 1).byte()
    return torch.cat([covered.argmax(2), SIDE - covered.flip(2).argmax(2)], 1) * 2 / SIDE - 1


def _square(example: Example) -> tuple[Bytes, Shape]:
    image, truth = example.read()
    both = np.dstack([image, truth.astype(np.uint8) * 255])
    square = cv2.resize(both, (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)
    return np.asarray(square, np.uint8), shape_of(truth)
