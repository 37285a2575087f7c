"""Random textures, and the size of the scenes that they fill."""

import cv2
import numpy as np

from napari_coseg.arrays import Array, Floats

SIDE = 224
"""The height and width of a training field."""
Rng = np.random.Generator


def log_uniform(rng: Rng, low: float, high: float) -> float:
    """Return a number whose logarithm is uniform, so that each octave is as likely."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def sometimes(rng: Rng, chance: float, low: float, high: float) -> float:
    """Return a uniform number with the given chance, and otherwise 0."""
    return float(rng.uniform(low, high)) if rng.random() < chance else 0.0


def blur(image: Array, sigma: float) -> Floats:
    """Return a Gaussian blur. A wide one is made at a quarter of the size, for speed."""
    values = image.astype(np.float32, copy=False)
    if sigma < 6:
        return np.asarray(cv2.GaussianBlur(values, (0, 0), max(sigma, 0.05)), np.float32)
    small = cv2.resize(values, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)
    small = cv2.GaussianBlur(small, (0, 0), sigma / 4)
    return np.asarray(cv2.resize(small, values.shape[1::-1]), np.float32)


def clouds(rng: Rng, size: float) -> Floats:
    """Return (SIDE, SIDE) smooth noise of deviation about 1, with blobs of about `size` pixels."""
    count = int(SIDE / max(size, 0.7) / 1.5) + 2
    cells = rng.standard_normal((count, count), np.float32)
    return np.asarray(cv2.resize(cells, (SIDE, SIDE), interpolation=cv2.INTER_CUBIC), np.float32)


def fibres(rng: Rng, size: float) -> Floats:
    """Return wavy streaks, as of collagen or actin, about `size` pixels apart."""
    y, x = np.mgrid[:SIDE, :SIDE].astype(np.float32)
    turn = float(rng.uniform(0, np.pi))
    cosine, sine = float(np.cos(turn)), float(np.sin(turn))
    along = (cosine * x + sine * y) / (8 * size)
    across = (cosine * y - sine * x + 8 * clouds(rng, 35)) / size
    noise = rng.standard_normal((64, 64), np.float32)
    streaks = cv2.remap(noise, along, across, cv2.INTER_CUBIC, borderMode=cv2.BORDER_WRAP)
    return np.asarray(streaks, np.float32)


def granules(rng: Rng, size: float, threshold: float = 1.3) -> Floats:
    """Return sparse spots in 0..1. The higher the threshold, the fewer."""
    return (2 * (clouds(rng, size) - threshold)).clip(0, 1)
