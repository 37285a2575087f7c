"""Masks by fusion-vgg, the multi-scale fusion network of Li, Liu, Zhang and Zhou (2019).

Its sibling fusion-dino is a head on DINOv2 features, which `saliency.look` takes.
"""

from collections.abc import Iterable

import cv2
import numpy as np
import torch

from napari_coseg.arrays import Bytes, Floats, Shape, resize
from napari_coseg.models.fusion_vgg import SIZE, FusionVGG
from napari_coseg.models.loading import as_batch, as_map, device


@torch.inference_mode()
def encode(image: Bytes, network: FusionVGG) -> Floats:
    """Return the (32, 32, 1280) float16 features of a (Y, X, 3) uint8 image, at every scale."""
    small = cv2.resize(image, (SIZE, SIZE), interpolation=cv2.INTER_AREA)
    encoding = network.encode(as_batch(np.asarray(small, np.uint8)))
    return encoding[0].movedim(0, 2).half().cpu().numpy()


def summarise(encodings: Iterable[Floats]) -> Floats:
    """Return the mean of a group's encodings."""
    return np.mean(list(encodings), axis=0, dtype=np.float32)


@torch.inference_mode()
def predict(encoding: Floats, group: Floats, shape: Shape, network: FusionVGG) -> Floats:
    """Return the probability of the common object, given `encode` and `summarise`."""
    own, shared = (torch.from_numpy(x).to(device()).float()[None] for x in (encoding, group))
    logits = network.decode(own.movedim(3, 1), shared.movedim(3, 1))
    return resize(as_map(logits.sigmoid()), shape)
