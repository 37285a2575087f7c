"""Partial labels for superpixels, from saliency (Tao et al. 2019, Eq. 1)."""

import numpy as np

from napari_coseg.arrays import Bytes, Floats, Ints, shape_of
from napari_coseg.document.labels import BACKGROUND, OBJECT
from napari_coseg.stages.superpixels import means

_FLAT = 0.05
"""A map whose superpixels differ by less than this shows nothing but noise."""


def adaptive_thresholds(saliency: Floats, scores: Floats) -> tuple[float, float]:
    """Return the map's mean μ, and μ + δ where δ is its deviation.

    Once a crisp object fills half of the image, μ + δ lies above every superpixel's score, so
    it is capped at 0.8 of the way from μ to the highest. A flat map is cut at one half.
    """
    if np.ptp(scores) < _FLAT:
        return 0.5, 0.5
    mean = float(saliency.mean())
    return mean, mean + min(float(saliency.std()), 0.8 * (float(scores.max()) - mean))


def label(
    saliency: Floats, superpixels: Ints, *, thresholds: tuple[float, float] | None = (0.3, 0.6)
) -> Bytes:
    """Label each superpixel UNMARKED, BACKGROUND or OBJECT.

    Parameters
    ----------
    saliency : (Y, X) in 0..1
    superpixels : (y, x) numbered from 0
    thresholds : background at most the first, foreground at least the second; None is adaptive

    Returns
    -------
    (N,) uint8, a label for each superpixel.

    Examples
    --------
    >>> as_image = label(saliency, superpixels)[superpixels]
    """
    scores = means(saliency, superpixels)
    low, high = thresholds or adaptive_thresholds(saliency, scores)
    return np.select([scores <= low, scores >= high], [BACKGROUND, OBJECT]).astype(np.uint8)


def overrule(side: Bytes, superpixels: Ints, paint: Bytes) -> Bytes:
    """Give each superpixel that has paint the label painted most in it.

    `paint` is (Y, X) at any resolution: 0 where there is none, or else a label plus 1.
    """
    rows, columns = np.nonzero(paint)
    (height, width), (small_height, small_width) = shape_of(paint), shape_of(superpixels)
    under = superpixels[
        ((rows + 0.5) * small_height / height).astype(int),
        ((columns + 0.5) * small_width / width).astype(int),
    ]
    labels = np.minimum(paint[rows, columns] - 1, OBJECT)
    votes = np.bincount(under * 3 + labels, minlength=3 * len(side)).reshape(-1, 3)
    return np.where(votes.any(1), votes.argmax(1), side).astype(np.uint8)
