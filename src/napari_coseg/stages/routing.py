"""Tell photos from microscopy fields, image by image but with the group's say."""

from collections.abc import Sequence

import cv2
import numpy as np

from napari_coseg.arrays import Array, Bytes, Floats, logit
from napari_coseg.models import runtime
from napari_coseg.models.sizes import PATCH

PHOTO, FIELD, TISSUE = range(3)
"""The router's classes: a scene or a close-up, countable objects, and what only a user can name."""
SIDE = 7 * PATCH
_OUTLIER = 3.0
"""An image leaves its group's kind only if the log odds of both exceed this."""


def thumbnail(image: Bytes) -> Bytes:
    """Return the (SIDE, SIDE, 3) picture that the router sees."""
    return np.asarray(cv2.resize(image, (SIDE, SIDE), interpolation=cv2.INTER_AREA), np.uint8)


def gists(thumbnails: Sequence[Bytes]) -> Floats:
    """Return the router's (N, D) input."""
    return _route(thumbnails)[1]


def classify(images: Sequence[Bytes]) -> Floats:
    """Return (N, 3) probabilities that (Y, X, 3) uint8 images are photos, fields or tissue."""
    return _route([thumbnail(image) for image in images])[0]


def is_photo(own: float, of_sample: Floats) -> bool:
    """Say whether an image is a photo, from its probability and those of a sample of its group."""
    is_majority = np.mean(of_sample) >= 0.5
    majority = of_sample[(of_sample >= 0.5) == is_majority]
    is_clear = np.abs(logit(np.array([own, np.median(majority)]))).min() > _OUTLIER
    is_outlier = is_clear and (own > 0.5) != is_majority
    return bool(is_majority != is_outlier)


def _route(thumbnails: Sequence[Bytes]) -> list[Array]:
    return runtime.run("route", *runtime.run("features", np.stack(thumbnails)))
