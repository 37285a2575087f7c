"""Apply a learned file of version 1 to a field.

Such a file holds a correction to the prior's logit that is linear in filter responses and deep
features.
"""

from collections.abc import Iterator, Mapping

import cv2
import numpy as np
from scipy.special import expit

from napari_coseg.arrays import Array, Floats, Shape, logit, resize, shape_of
from napari_coseg.document.labels import OBJECT
from napari_coseg.images.intensity import grey_of

SIZE = 29 + 384
"""How many weights a class has."""
_DEEP_LENGTH = 10.0


def patches_for(shape: Shape, width: float) -> int:
    """Return how many patches the deep features should have, for objects of this width."""
    wanted = shape[0] * shape[1] / (2.5 * max(width, 1)) ** 2
    return 432 if wanted < 700 else 972 if wanted < 1300 else 1600


def correct(
    normalised: Floats, deep: Floats, prior: Floats, weights: Mapping[int, Floats]
) -> dict[int, Floats]:
    """Return each class's probability, from a `field.normalise` and (y, x, channels) features."""
    table, shape = np.array(list(weights.values())), shape_of(prior)
    changes: Array = np.zeros(1, np.float32)
    for count, plane in enumerate(_filters(normalised, prior), 1):
        changes = changes + table[:, count - 1, None, None] * plane
    deep = np.moveaxis(_of_fixed_length(deep) @ table[:, count:].T, 2, 0)
    return {
        number: expit(_offset(prior, number) + resize(fine, shape) + resize(coarse, shape))
        for number, fine, coarse in zip(weights, changes, deep, strict=True)
    }


def _offset(prior: Floats, number: int) -> Floats:
    """The prior knows only the object; a further class starts from nothing."""
    return logit(prior if number == OBJECT else np.zeros_like(prior), 0.01)


def _of_fixed_length(deep: Floats) -> Floats:
    values = deep.astype(np.float32)
    return _DEEP_LENGTH * values / (np.linalg.norm(values, axis=2, keepdims=True) + 1e-6)


def _filters(normalised: Floats, prior: Floats) -> Iterator[Floats]:
    """Yield responses at half resolution, one at a time so as to need little memory."""
    half = (len(prior) + 1) // 2, (prior.shape[1] + 1) // 2
    colour, prior = resize(normalised[..., :3], half), resize(prior, half)
    grey = grey_of(colour)

    def blurred(values: Array, sigma: float) -> Floats:
        return np.asarray(cv2.GaussianBlur(values, (0, 0), sigma), np.float32)

    yield from (np.full(half, 2, np.float32), logit(prior, 0.01), 3 * prior)
    edges: Array = np.hypot(cv2.Sobel(grey, -1, 1, 0), cv2.Sobel(grey, -1, 0, 1)) / 2
    for sigma in (1, 3, 8):
        smooth = blurred(colour, sigma)
        level = grey_of(smooth)
        yield from (2 * level, level**2, 2 * blurred(edges, sigma), 2 * blurred(prior, sigma))
        yield 3 * np.sqrt(np.maximum(blurred(grey**2, sigma) - level**2, 0))
        yield np.asarray(2 * sigma**2 * cv2.Laplacian(level, -1), np.float32)
        yield from (4 * (smooth[..., channel] - level) for channel in (0, 2))
    yield from (2 * grey, grey**2)
