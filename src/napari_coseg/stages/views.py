"""Describe superpixels in several views: bags of visual words, and pooled deep features."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch

from napari_coseg.arrays import Array, Bytes, Floats, Ints
from napari_coseg.models.kmeans import closeness, kmeans
from napari_coseg.stages.superpixels import histograms, to_lab

_SAMPLES = 400
"""Descriptors that each image gives to a vocabulary."""


def lab_colours(image: Bytes) -> Floats:
    """Return the CIELAB colour of every second pixel."""
    return to_lab(image)[::2, ::2]


def textons(image: Bytes) -> Floats:
    """Return the 17 filter responses of Winn, Criminisi and Minka (2005), every second pixel."""
    lab = to_lab(image)
    blurred = {sigma: cv2.GaussianBlur(lab, (0, 0), sigma) for sigma in (1, 2, 4, 8)}
    responses: list[Array] = [0.25 * blurred[sigma] for sigma in (1, 2, 4)]
    for sigma, smooth in blurred.items():
        light = np.ascontiguousarray(smooth[..., 0])
        responses.append(sigma**2 * cv2.Laplacian(light, -1))
        if sigma in (2, 4):
            responses += [sigma / 8 * cv2.Sobel(light, -1, dx, 1 - dx) for dx in (0, 1)]
    return np.dstack([response[::2, ::2] for response in responses])


def dense_sift(image: Bytes) -> Floats:
    """Return upright SIFT descriptors, 16 pixels wide, of every fourth pixel."""
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    rows, columns = range(0, grey.shape[0], 4), range(0, grey.shape[1], 4)
    points = [cv2.KeyPoint(x + 2, y + 2, 16 / 6, 0) for y in rows for x in columns]
    _, descriptors = cv2.SIFT.create().compute(grey, points)
    return np.asarray(descriptors, np.float32).reshape(len(rows), len(columns), -1)


def sample(descriptors: Floats) -> Floats:
    """Return the few of an image's (y, x, D) descriptors that go into a vocabulary."""
    flat = descriptors.reshape(-1, descriptors.shape[-1])
    return flat[np.random.default_rng(0).integers(len(flat), size=_SAMPLES)]


def vocabulary(samples: Sequence[Floats], *, words: int = 300) -> Floats:
    """Return at most `words` centres, by k-means on the `sample` of each image of a group."""
    points = np.concatenate(samples)
    centres = np.unique(np.random.default_rng(0).permutation(points)[:words], axis=0)
    moved, _ = kmeans(torch.from_numpy(points)[None], torch.from_numpy(centres)[None], 4)
    return moved[0].numpy()


def bag_of_words(descriptors: Floats, words: Floats, superpixels: Ints) -> Floats:
    """Return (superpixels, words) square roots of word frequencies: rows of length 1."""
    flat = descriptors.reshape(-1, descriptors.shape[-1])
    nearest = _nearest(flat, words).reshape(descriptors.shape[:2])
    return _unit(np.sqrt(histograms(nearest, superpixels, len(words)), dtype=np.float32))


def max_pool(features: Floats, superpixels: Ints) -> Floats:
    """Describe each superpixel by the maxima of the three cells that it overlaps most.

    A cell that it barely touches does not count.

    Parameters
    ----------
    features : (y, x, channels), at any resolution
    superpixels : (Y, X), numbered from 0

    Returns
    -------
    (superpixels, channels), in rows of length 1.

    Examples
    --------
    >>> view = max_pool(features.extract(image)[:, :, -1], superpixels)
    """
    rows, columns, channels = features.shape
    cells = np.arange(rows * columns).reshape(rows, columns)
    overlap = histograms(cells, superpixels, cells.size)
    flat = features.reshape(-1, channels).astype(np.float32)
    each, best = np.arange(len(overlap)), overlap.argmax(1)
    pooled, enough, cell = flat[best], overlap[each, best] / 3, best
    for _ in range(2):
        overlap[each, cell] = 0
        cell = overlap.argmax(1)
        np.maximum(pooled, flat[np.where(overlap[each, cell] >= enough, cell, best)], out=pooled)
    return _unit(pooled)


def _nearest(points: Floats, centres: Floats) -> Ints:
    words = torch.from_numpy(centres)[None]
    blocks = torch.from_numpy(np.ascontiguousarray(points))[None].split(2048, 1)
    return np.concatenate([closeness(block, words)[0].numpy().argmax(1) for block in blocks])


def _unit(rows: Floats) -> Floats:
    lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None]
    unit: Floats = rows / np.maximum(lengths, 1e-12)
    return unit
