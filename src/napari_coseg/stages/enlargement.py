"""Carry an outline from the working size to the full size, following the image's edges."""

from collections.abc import Iterator

import cv2
import numpy as np

from napari_coseg.arrays import Bools, Bytes, Floats, logit, shape_of, sigmoid
from napari_coseg.models import runtime
from napari_coseg.stages.second_look import Window

FINEST_PIXELS = 3_000_000
"""An outline is followed at up to this size, four times as fine as the working size."""
_BAND = 11
"""The width, in pixels, within which the outline may move."""
_STRIP, _MARGIN = 48, 16
_SURE = 6
"""Logits are clipped to this, so that an interpolated outline runs midway between two pixels."""


def enlarge(probability: Floats, image: Bytes) -> Floats:
    """Enlarge a probability, and let the edge network look again, but only along its outline.

    Parameters
    ----------
    probability : (y, x) in 0..1, from `refinement.refine`
    image : (Y, X, 3) uint8, up to about four times as high and as wide

    Returns
    -------
    (Y, X) float32 in 0..1.
    """
    logits = logit(probability).clip(-_SURE, _SURE)
    smooth = sigmoid(
        np.asarray(cv2.resize(logits, shape_of(image)[::-1], interpolation=cv2.INTER_CUBIC))
    )
    inside = (smooth > 0.5).view(np.uint8)
    band = cv2.morphologyEx(inside, cv2.MORPH_GRADIENT, np.ones((_BAND, _BAND), np.uint8)) > 0
    refined = smooth.copy()
    for rows, columns in _strips(band):
        top, left = max(0, rows.start - _MARGIN), max(0, columns.start - _MARGIN)
        around = np.s_[top : rows.stop + _MARGIN, left : columns.stop + _MARGIN]
        (found,) = runtime.run("edges", image[around][None], smooth[around][None])
        kept = found[
            0, rows.start - top : rows.stop - top, columns.start - left : columns.stop - left
        ]
        np.copyto(refined[rows, columns], sigmoid(kept), where=band[rows, columns])
    return refined


def _strips(band: Bools) -> Iterator[Window]:
    """Cover a band with strips of one height, each as wide as it need be."""
    for top in range(0, len(band), _STRIP):
        rows = slice(top, top + _STRIP)
        columns = np.flatnonzero(band[rows].any(0))
        for run in np.split(columns, np.flatnonzero(np.diff(columns) > 2 * _MARGIN) + 1):
            if len(run):
                yield rows, slice(int(run[0]), int(run[-1]) + 1)
