"""Leave out of a z plane the haze of bright objects that lie in the planes beside it."""

from collections.abc import Sequence

import cv2
import numpy as np

from napari_coseg.arrays import Floats
from napari_coseg.images.intensity import grey_of

_HAZE = 0.35, 0.5
"""An object ends along Z where its light has fallen to about this share."""


def light(image: Floats) -> Floats:
    """Return how far each pixel of a (Y, X, 3) image lies above the background, smoothed."""
    smooth = cv2.GaussianBlur(grey_of(image), (0, 0), 1.5)
    return np.asarray(smooth - np.median(smooth[::4, ::4]), np.float32)


def without_haze(probability: Floats, own: Floats, beside: Sequence[Floats]) -> Floats:
    """Doubt what is far dimmer than in a plane beside it, given each plane's `light`.

    Only fluorescence fades out of focus. Objects that are not all brighter than their background
    are left as they are.
    """
    inside = probability >= 0.5
    if not beside or not inside.any() or np.mean(own[inside] > 0) < 0.9:
        return probability
    share = own / np.maximum(np.max([own, *beside], axis=0), 1e-30)
    return probability * np.interp(share, _HAZE, (0.2, 1)).astype(np.float32)
