"""Describe every pixel in three ways, for a classifier that examples teach.

Each description is a list of (channels, y, x) maps that cover the image at any resolution.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from napari_coseg.arrays import Array, Floats, Shape
from napari_coseg.images.intensity import grey_of
from napari_coseg.models import runtime
from napari_coseg.models.sizes import FIELD_STRIDE

Description = Sequence[Floats]
CHANNELS = {"filters": 32, "network": 342, "deep": 1536}
"""How many channels each description has, over all its maps."""
_SIGMAS = 1, 2, 4, 8
_LEVELS = 3


def filters(normalised: Floats) -> Description:
    """Return the colour, slope, curvature and roughness of a (Y, X, 4) `field.normalise`."""
    colour = np.ascontiguousarray(normalised[..., :3])
    grey = grey_of(colour)
    planes: list[Array] = list(np.moveaxis(normalised, 2, 0))
    for sigma in _SIGMAS:
        smooth = cv2.GaussianBlur(colour, (0, 0), sigma)
        level = grey_of(smooth)  # type: ignore[arg-type]
        down, across = (cv2.Sobel(level, -1, *n, scale=sigma / 8) for n in ((0, 1), (1, 0)))
        yy, xx, xy = (
            cv2.Sobel(level, -1, *n, scale=sigma**2 / 4) for n in ((0, 2), (2, 0), (1, 1))
        )
        curvature, spread = (xx + yy) / 2, cv2.magnitude((xx - yy) / 2, xy)
        roughness = np.sqrt(cv2.GaussianBlur((grey - level) ** 2, (0, 0), sigma))
        planes += [level, smooth[..., 0] - level, smooth[..., 2] - level]
        planes += [cv2.magnitude(down, across), curvature + spread, curvature - spread, roughness]
    return [np.stack(planes)]


def pyramid_shapes(shape: Shape) -> list[Shape]:
    """Return the shapes at which `network` looks at an image, so that no scale has to be picked."""

    def side(length: int, level: int) -> int:
        return FIELD_STRIDE * max(1, round(length / 2**level / FIELD_STRIDE))

    return [(side(shape[0], level), side(shape[1], level)) for level in range(_LEVELS)]


def network(pyramid: Sequence[Floats]) -> Description:
    """Return the field network's answers and hidden layers, given a `field.normalise` a level."""
    unknown_width = np.zeros(1, np.float32)
    levels = (runtime.run("field_layers", level[None], unknown_width) for level in pyramid)
    return [maps[0] for level in levels for maps in level]


def deep(features: Floats) -> Description:
    """Return the (y, x, layers, channels) `features.extract` of DINOv2 as a description."""
    return [np.moveaxis(features.reshape(*features.shape[:2], -1), 2, 0)]
