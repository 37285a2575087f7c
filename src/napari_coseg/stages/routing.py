"""Tell photos from microscopy fields, image by image but with the group's say."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from scipy.special import logit

from napari_coseg.arrays import Bytes, Floats
from napari_coseg.models import backbones, router
from napari_coseg.models.catalog import DEFAULT_BACKBONE
from napari_coseg.models.dinov2 import PATCH
from napari_coseg.models.loading import as_batch, device, shipped

PHOTO, TISSUE = router.PHOTO, router.TISSUE
SIDE = 7 * PATCH
_OUTLIER = 3.0
"""An image leaves its group's kind only if the log odds of both exceed this."""


def thumbnail(image: Bytes) -> Bytes:
    """Return the (SIDE, SIDE, 3) picture that the router sees."""
    return np.asarray(cv2.resize(image, (SIDE, SIDE), interpolation=cv2.INTER_AREA), np.uint8)


@torch.no_grad()
def gists(thumbnails: Sequence[Bytes]) -> Floats:
    """Return the router's (N, D) input."""
    batch = torch.cat([as_batch(one) for one in thumbnails])
    return router.gist(backbones.backbone(DEFAULT_BACKBONE)(batch)).cpu().numpy()


@torch.inference_mode()
def classify(images: Sequence[Bytes]) -> Floats:
    """Return (N, 3) probabilities that (Y, X, 3) uint8 images are photos, fields or tissue."""
    inputs = torch.from_numpy(gists([thumbnail(image) for image in images])).to(device())
    return shipped(router.Router, "router")(inputs).softmax(1).cpu().numpy()


def is_photo(own: float, of_sample: Floats) -> bool:
    """Say whether an image is a photo, from its probability and those of a sample of its group."""
    is_majority = np.mean(of_sample) >= 0.5
    majority = of_sample[(of_sample >= 0.5) == is_majority]
    is_clear = min(abs(logit(own)), abs(logit(np.median(majority)))) > _OUTLIER
    is_outlier = is_clear and (own > 0.5) != is_majority
    return bool(is_majority != is_outlier)
