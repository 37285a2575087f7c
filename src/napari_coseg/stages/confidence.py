"""How sure a probability map is, as a whole and pixel by pixel."""

import cv2
import numpy as np

from napari_coseg.arrays import Floats


def sureness(probability: Floats) -> float:
    """Return the IoU that a mask would score if its probabilities were exact."""
    inside = probability >= 0.5
    expected = probability.sum(where=inside)
    return float(expected / max(inside.sum() + probability.sum() - expected, 1e-6))


def doubt(probability: Floats) -> Floats:
    """Return how unsure each pixel is, in 0..1, without the thin doubt along every outline."""
    unsure = 4 * probability * (1 - probability)
    wide = cv2.morphologyEx(
        unsure, cv2.MORPH_OPEN, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (9, 9))
    )
    return np.asarray(cv2.blur(wide, (5, 5)), np.float32).clip(0, 1)
