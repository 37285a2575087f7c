"""How sure a probability map is, as a whole and pixel by pixel."""

import cv2
import numpy as np

from napari_coseg.arrays import Floats, resize, shape_of, sigmoid

_FIELD_WEIGHTS = (-5.69, 2.57, 4.73)
"""A logistic fit of the IoU on kinds that were left out of training: benchmarks/confidence.py."""


def expected_iou(probability: Floats) -> float:
    """Return the IoU that a mask would score if its probabilities were exact."""
    inside = probability >= 0.5
    expected = probability.sum(where=inside)
    return float(expected / max(inside.sum() + probability.sum() - expected, 1e-6))


def agreement(one: Floats, other: Floats) -> float:
    """Return the IoU of two probability maps' masks, at the resolution of the second."""
    first, second = resize(one, shape_of(other)) >= 0.5, other >= 0.5
    union = np.count_nonzero(first | second)
    return np.count_nonzero(first & second) / union if union else 1.0


def of_field(probability: Floats, scales_agree: float) -> float:
    """Return the IoU to expect of the field network's mask, on a kind that it has not seen."""
    if not (probability >= 0.5).any():
        return float(1 - probability.max())
    return float(sigmoid(np.dot(_FIELD_WEIGHTS, [1, expected_iou(probability), scales_agree])))


def doubt(probability: Floats) -> Floats:
    """Return how unsure each pixel is, in 0..1, without the thin doubt along every outline."""
    unsure = 4 * probability * (1 - probability)
    wide = cv2.morphologyEx(
        unsure, cv2.MORPH_OPEN, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (9, 9))
    )
    return np.asarray(cv2.blur(wide, (5, 5)), np.float32).clip(0, 1)
