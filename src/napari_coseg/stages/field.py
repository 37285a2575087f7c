"""The prior for microscopy fields of countable objects: nuclei, cells, bacteria, particles."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np

from napari_coseg.arrays import Bytes, Floats, Shape, overlapping_spans, resize, shape_of
from napari_coseg.images.intensity import Levels, grey_of, levels
from napari_coseg.models import runtime
from napari_coseg.models.sizes import FIELD_REACH, FIELD_STRIDE

if TYPE_CHECKING:
    from napari_coseg.models.field_net import FieldNet

TILE = 1024
LARGEST_SCALE = 2.0
_SEEN_WIDTHS = {4: 8, 8: 8, 11: 11, 22: 17, 90: 30}
"""For some widths of object, how wide the network should see them, in pixels.

Seen wider, they have finer outlines. But it takes longer, and enlarging also enlarges the noise.
"""


class FieldMaps(NamedTuple):
    """The network's (Y, X) outputs."""

    objects: Floats
    """The probability of an object."""
    depth: Floats
    """How deep inside its own object a pixel lies: 0 at the edge, 1 along the middle."""
    width: Floats
    """Of a pixel's object, in pixels."""
    trust: Floats
    """The probability that there is an object of that width."""


def normalise(image: Floats, least_contrast: float = 0.0) -> Floats:
    """Return the network's input: colour against the background, and detail against the noise.

    Each image is scaled by its own contrast, which follows bleaching and changes of gain.

    Parameters
    ----------
    image : (Y, X, 3) float32, in any range
    least_contrast : from the rest of the group; it keeps an empty field from being stretched

    Returns
    -------
    (Y, X, 4) float32.

    Examples
    --------
    >>> mask = predict(normalise(image), object_width=20).objects > 0.5
    """
    background, contrast, noise = levels(image)
    return normalise_by(image, Levels(background, max(contrast, least_contrast), noise))


def normalise_by(image: Floats, measured: Levels) -> Floats:
    """Return what `normalise` does, given an image's levels."""
    contrast = max(measured.contrast, 1e-30)
    colour = (image - measured.background) / np.float32(contrast)
    grey = grey_of(colour)
    surroundings = cv2.blur(cv2.blur(grey, (31, 31)), (31, 31))
    detail = (grey - surroundings) / max(measured.noise / contrast, 0.004)
    return np.dstack([np.arcsinh(2 * colour), 0.4 * np.arcsinh(0.5 * detail)]).astype(np.float32)


def for_display(normalised: Floats) -> Bytes:
    """Return a normalised field as 8-bit RGB, its background mid-grey."""
    return cv2.convertScaleAbs(np.maximum(normalised[..., :3], -2), alpha=63, beta=127)  # type: ignore[return-value]


def predict(
    normalised: Floats, object_width: float = 0.0, network: "FieldNet | None" = None
) -> FieldMaps:
    """Run the network on a field, in tiles if it is large.

    Parameters
    ----------
    normalised : (Y, X, 4), from `normalise`
    object_width : of a typical object, in this image's pixels; 0 if it is not known
    network : by default the shipped one
    """
    height, width = shape_of(normalised)
    pixels = np.pad(
        normalised, [(0, -height % FIELD_STRIDE), (0, -width % FIELD_STRIDE), (0, 0)], "edge"
    )
    hint = np.array([object_width], np.float32)
    maps = np.empty((len(FieldMaps._fields), *shape_of(pixels)), np.float32)
    for rows, kept_rows in overlapping_spans(pixels.shape[0], TILE, FIELD_REACH):
        for columns, kept_columns in overlapping_spans(pixels.shape[1], TILE, FIELD_REACH):
            (tile,) = runtime.run("field", pixels[None, rows, columns], hint, network=network)
            kept = np.s_[:, kept_rows, kept_columns]
            maps[:, rows, columns][kept] = tile[0][kept]
    return FieldMaps(*(one[:height, :width].copy() for one in maps))


def scales_for(object_width: float) -> dict[float, float]:
    """Return the two powers of two at which objects are nearest their best width, with weights.

    The larger comes first. The weights change smoothly with the width, and so do joined masks.
    """
    true_widths, seen_widths = np.log2(list(_SEEN_WIDTHS.items())).T
    seen = np.interp(math.log2(object_width), true_widths, seen_widths)
    octave = min(round(float(seen) - math.log2(object_width), 6), math.log2(LARGEST_SCALE))
    above = math.ceil(octave)
    weights = {2.0**above: 1 - (above - octave), 2.0 ** (above - 1): above - octave}
    return {scale: weight for scale, weight in weights.items() if weight > 0}


def join(maps: Sequence[Floats], weights: Sequence[float], shape: Shape) -> Floats:
    """Return the weighted mean of maps of several resolutions, in one shape."""
    total = np.zeros(shape, np.float32)
    for one, weight in zip(maps, weights, strict=True):
        total += np.float32(weight) * resize(one, shape)
    return total


def scaled(shape: Shape, scale: float) -> Shape:
    """Return an image's shape at a scale."""
    return max(1, round(shape[0] * scale)), max(1, round(shape[1] * scale))
