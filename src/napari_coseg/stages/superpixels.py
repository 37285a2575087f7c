"""SLIC superpixels, and sums over them."""

import cv2
import numpy as np
from skimage.segmentation import slic

from napari_coseg.arrays import Array, Bytes, Floats, Ints, resize, shape_of


def to_lab(image: Bytes) -> Floats:
    """Return an 8-bit RGB image in CIELAB, lightness from 0 to 100."""
    lab = cv2.cvtColor(image, cv2.COLOR_RGB2LAB).astype(np.float32)
    lab[..., 0] *= 100 / 255
    lab[..., 1:] -= 128
    return lab


def segment(image: Bytes, *, count: int = 330, compactness: float = 12.0) -> Ints:
    """Cut an image into superpixels.

    Parameters
    ----------
    image : (Y, X, 3) uint8
    count : about how many to make
    compactness : high gives squares, and low follows colour edges closely

    Returns
    -------
    (Y, X) labels from 0, without gaps.

    Examples
    --------
    >>> superpixels = segment(image, count=300)
    """
    lab = to_lab(image)
    labels: Ints = slic(
        lab,
        n_segments=count,
        compactness=compactness / max(float(np.ptp(lab)), 1),  # slic rescales to 0..1.
        max_num_iter=4,
        convert2lab=False,
        min_size_factor=0.25,
        start_label=0,
    )
    return labels.astype(np.int32)


def renumber(labels: Array) -> Ints:
    """Return any label image numbered from 0 without gaps."""
    return np.unique(labels, return_inverse=True)[1].reshape(labels.shape).astype(np.int32)


def means(values: Floats, superpixels: Ints) -> Floats:
    """Return each superpixel's mean of a (Y, X) map, which may have another resolution."""
    flat = superpixels.ravel()
    return np.bincount(flat, resize(values, shape_of(superpixels)).ravel()) / np.bincount(flat)


def histograms(words: Ints, superpixels: Ints, size: int) -> Ints:
    """Return (superpixels, size) counts of a (Y, X) map of numbers below `size`."""
    count = int(superpixels.max()) + 1
    pairs = superpixels.astype(np.int64) * size + resize(words, shape_of(superpixels), labels=True)
    return np.bincount(pairs.ravel(), minlength=count * size).reshape(count, size)
