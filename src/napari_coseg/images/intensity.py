"""From an image's raw numbers, of any type and any number of channels, to colours."""

from typing import NamedTuple

import cv2
import numpy as np

from napari_coseg.arrays import Array, Bytes, Floats, resize, shape_of, shrunk
from napari_coseg.errors import UnreadableImageError

_ABOVE_NOISE = 10
"""Contrast is never stretched so far that this many deviations of the noise exceed 1."""


class Levels(NamedTuple):
    """An image's background level for each channel, its contrast, and its noise."""

    background: Floats
    contrast: float
    noise: float


def as_floats(image: Array) -> Floats:
    """Return (Y, X, C) float32. NaN and infinity take the median of their channel."""
    if image.dtype.kind not in "buif":
        raise UnreadableImageError(f"its values are {image.dtype}, not numbers")
    values = image.reshape(*shape_of(image), -1)
    if image.dtype.kind == "f":
        values = values.clip(-1e30, 1e30) if image.dtype.itemsize > 2 else values
        finite = np.isfinite(image).reshape(values.shape)
        if not finite.all():
            channels = zip(np.moveaxis(values, 2, 0), np.moveaxis(finite, 2, 0), strict=True)
            fills = [np.median(c[f].astype(float)) if f.any() else 0 for c, f in channels]
            values = np.where(finite, values, fills)
    return values.astype(np.float32)


def grey_of(image: Floats) -> Floats:
    """Return the mean of a (Y, X, C) image's channels."""
    return image @ np.full(image.shape[2], 1 / image.shape[2], np.float32)


def levels(image: Floats) -> Levels:
    """Measure a (Y, X, C) float image. Neither a hot pixel nor noise counts as contrast."""
    rows = grey_of(image[:: max(1, len(image) // 64)])
    steps = np.abs(rows[:, 2:] - rows[:, :-2]) if rows.shape[1] > 2 else np.zeros(1)
    noise = float(np.quantile(steps, 0.7)) / 1.47
    smooth = cv2.blur(image, (3, 3)).reshape(image.shape)
    small = resize(smooth, shrunk(shape_of(image), 60_000), labels=True)
    background = np.median(small[::2, ::2].reshape(-1, image.shape[2]), axis=0)
    contrast = float(np.quantile(grey_of(np.abs(small - background)), 0.997))
    return Levels(background, max(contrast, _ABOVE_NOISE * noise), noise)


def compose(channels: Array) -> Floats:
    """Return (Y, X, C) channels as (Y, X, 3) floats. Several each get a hue and equal contrast."""
    values = as_floats(channels)
    count = values.shape[2]
    if count == 1:
        return np.repeat(values, 3, 2)
    for channel in range(count):
        one = np.ascontiguousarray(values[..., channel : channel + 1])
        background, contrast, _ = levels(one)
        values[..., channel : channel + 1] = (one - background) / max(contrast, 1e-30)
    turns = np.arange(count)[:, None] / count - np.arange(3) / 3
    return values @ (1 - 3 * np.abs((turns + 0.5) % 1 - 0.5)).clip(0.1, 1).astype(np.float32)


def as_rgb(image: Array) -> Bytes:
    """Return a grey, RGB or RGBA image of any numeric type as 8-bit RGB, over white."""
    image = image.reshape(*shape_of(image), -1)
    colour = _as_bytes(image[..., :3])
    if image.shape[2] == 4 and (alpha := _as_bytes(image[..., 3:])).min() < 255:
        colour = (255 - (255 - colour).astype(np.uint16) * alpha // 255).astype(np.uint8)
    return np.require(np.repeat(colour, 3, 2) if image.shape[2] == 1 else colour, None, ["C", "W"])


def _as_bytes(image: Array) -> Bytes:
    """Keep values that span much of 0..255, scale those that span 0..1, and stretch others."""
    if image.dtype == np.uint8:
        return image
    values = as_floats(image)
    low, high = float(values.min()), float(values.max())
    if low >= 0 and high <= 255 and (low == high or high - low > (0.2 if high <= 1 else 50)):
        low, high = 0, 1 if high <= 1 else 255
    elif low == high:
        return np.full(image.shape, 255 * (high > 0), np.uint8)
    elif (bright := float(np.quantile(values[::2, ::2], 0.999, method="higher"))) > low:
        high = high if high - low < 2 * (bright - low) else bright  # Passes over hot pixels.
    return ((values.clip(low, high) - low) / (high - low) * 255).round().astype(np.uint8)
