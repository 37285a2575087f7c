"""Training images with their masks, held on the device."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from napari_coseg.arrays import Floats, Ints
from napari_coseg.evaluation.datasets import find_groups, read_truth
from napari_coseg.io.decoding import read_image
from napari_coseg.models.backbones import PATCH, backbone
from napari_coseg.models.catalog import DEFAULT_BACKBONE
from napari_coseg.models.loading import device

SIDE = 448
UNGROUPED = "ungrouped"
"""A group of this name holds unrelated images, each with its own salient object."""


@dataclass(frozen=True)
class Bank:
    """Images stretched to squares, with what the sampler must know about them."""

    pixels: Tensor
    """(N, 4, SIDE, SIDE) uint8: red, green, blue and mask."""
    aspect: Floats
    """(N,) width over height before stretching."""
    boxes: Floats
    """(N, 4) the object's left, top, right and bottom, in -1..1."""
    classes: Ints
    """(N,) the group's number, or -1 for an ungrouped image."""
    likeness: Floats
    """(N, N) cosine similarity of the objects' mean DINOv2 features."""


def load_bank(datasets: Sequence[Path]) -> Bank:
    """Read every image that has an object in the given data sets."""
    pixels, aspect, boxes, classes = [], [], [], []
    for number, group in enumerate(g for dataset in datasets for g in find_groups(dataset)):
        for image_path, truth_path in zip(group.images, group.truths, strict=True):
            image, truth = read_image(image_path), read_truth(truth_path)
            if not truth.any():
                continue
            both = np.dstack([image, truth.astype(np.uint8) * 255])
            pixels.append(cv2.resize(both, (SIDE, SIDE), interpolation=cv2.INTER_CUBIC))
            height, width = truth.shape
            x, y, w, h = cv2.boundingRect(truth.astype(np.uint8))
            boxes.append(np.array([x, y, x + w, y + h]) * 2 / [width, height, width, height] - 1)
            aspect.append(width / height)
            classes.append(-1 if group.name == UNGROUPED else number)
    stack = torch.from_numpy(np.stack(pixels)).to(device()).movedim(3, 1).contiguous()
    objects = torch.cat([_object_features(part / 255) for part in stack.split(32)])
    objects = F.normalize(objects - objects.mean(0))
    likeness = (objects @ objects.T).cpu().numpy()
    return Bank(stack, np.array(aspect), np.array(boxes), np.array(classes), likeness)


def _object_features(pixels: Tensor) -> Tensor:
    images = F.interpolate(pixels[:, :3], 16 * PATCH, mode="area")
    features = F.normalize(backbone(DEFAULT_BACKBONE)(images)[:, :, :, -1], dim=-1)
    weights = F.interpolate(pixels[:, 3:], 16, mode="area").movedim(1, 3) ** 2
    return F.normalize((features * weights).sum((1, 2)))
