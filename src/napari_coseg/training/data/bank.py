"""Training images with their masks, held on the device."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from napari_coseg.arrays import Floats, Ints, digest
from napari_coseg.errors import CosegError
from napari_coseg.models.backbones import backbone
from napari_coseg.models.catalog import DEFAULT_BACKBONE, fetch
from napari_coseg.models.dinov2 import PATCH
from napari_coseg.models.loading import device, shrunk_by_area
from napari_coseg.progress import Progress, silent
from napari_coseg.training.data.examples import UNGROUPED, Example

SIDE = 448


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
    likeness: Floats
    """(N, N) cosine similarity of the objects' mean DINOv2 features."""

    @property
    def digest(self) -> str:
        """A short name for the images and masks."""
        return digest(self.pixels.cpu().numpy())


def load_bank(examples: Sequence[Example], progress: Progress = silent) -> Bank:
    """Read every example whose mask has an object."""
    fetch(DEFAULT_BACKBONE, progress)
    names = list(dict.fromkeys(example.group for example in examples))
    pixels, shapes, boxes, classes, objects = [], [], [], [], []
    for done, example in enumerate(examples):
        progress("Reading images", done, len(examples))
        image, truth = example.read()
        if not truth.any():
            continue
        both = np.dstack([image, truth.astype(np.uint8) * 255])
        square = cv2.resize(both, (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)
        pixels.append(torch.from_numpy(square).to(device()).movedim(2, 0))
        objects.append(_object_features(pixels[-1][None] / 255))
        shapes.append(truth.shape)
        x, y, w, h = cv2.boundingRect(truth.astype(np.uint8))
        boxes.append(np.array([x, y, x + w, y + h]) * 2 / (2 * truth.shape[::-1]) - 1)
        classes.append(-1 if example.group[1] == UNGROUPED else names.index(example.group))
    if not pixels:
        raise CosegError("There is nothing to learn from: every training mask is empty.")
    centred = F.normalize(torch.cat(objects) - torch.cat(objects).mean(0))
    heights, widths = np.transpose(shapes)
    return Bank(
        torch.stack(pixels).contiguous(),
        widths / heights,
        int(np.median(heights * widths)),
        np.array(boxes),
        np.array(classes),
        (centred @ centred.T).cpu().numpy(),
    )


def _object_features(pixels: Tensor) -> Tensor:
    images = shrunk_by_area(pixels[:, :3], 16 * PATCH)
    features = F.normalize(backbone(DEFAULT_BACKBONE)(images)[:, :, :, -1], dim=-1)
    weights = shrunk_by_area(pixels[:, 3:], 16).movedim(1, 3) ** 2
    return F.normalize((features * weights).sum((1, 2)))
