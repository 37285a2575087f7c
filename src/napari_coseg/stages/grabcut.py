"""GrabCut with colour models that several images share (Li, Liu, Zhang and Zhou, 2019)."""

from collections.abc import Sequence

import cv2
import numpy as np

from napari_coseg.arrays import Bytes, Floats

PARTNERS = 3
_BAND = 12
"""Only pixels this near the outline can change sides."""
_SAMPLES = 1500
_BINS = 6


def palette(image: Bytes, probability: Floats) -> Bytes:
    """Return (2, N, 3) colours drawn from an image's background, and from its object."""
    rng, colours, chance = np.random.default_rng(0), image[::3, ::3], probability[::3, ::3]
    sides = colours[chance <= max(0.2, chance.min())], colours[chance >= min(0.8, chance.max())]
    return np.stack([side[rng.integers(len(side), size=_SAMPLES)] for side in sides])


def choose_partners(own: Bytes, others: Sequence[Bytes]) -> list[Bytes]:
    """Return the three palettes that are most like an image's own."""

    def histogram(colours: Bytes) -> Floats:
        bins = (colours.astype(int) * _BINS // 256) @ _BINS ** np.arange(3) + [[0], [_BINS**3]]
        return np.sqrt(np.bincount(bins.ravel(), minlength=2 * _BINS**3))

    mine = histogram(own)
    return sorted(others, key=lambda other: -(histogram(other) @ mine))[:PARTNERS]


def cut(image: Bytes, probability: Floats, partners: Sequence[Bytes] = ()) -> Floats:
    """Cut a (Y, X, 3) uint8 image along its mask's outline, with the `palette` of each partner."""
    inside = (probability >= 0.5).view(np.uint8)
    depth, distance = (cv2.distanceTransform(side, cv2.DIST_L2, 3) for side in (inside, 1 - inside))
    labels = np.where(inside, cv2.GC_PR_FGD, cv2.GC_PR_BGD).astype(np.uint8)
    labels[distance > _BAND] = cv2.GC_BGD
    labels[(depth > min(_BAND, 0.5 * depth.max())) | ((probability > 0.98) & (depth > 2))] = (
        cv2.GC_FGD
    )
    left, top, width, height = cv2.boundingRect((distance <= _BAND + 2).view(np.uint8))
    around = np.s_[top : top + height, left : left + width]

    # The palettes go in rows below the image, fixed to their sides. The image's own is among them,
    # so neither side is ever without pixels, on which OpenCV would raise an error.
    pixels, marks = [image[around]], [labels[around]]
    colours = np.concatenate([palette(image, probability), *partners], axis=1)
    rows = -(-colours.shape[1] // width)
    for side, mark in zip(colours, (cv2.GC_BGD, cv2.GC_FGD), strict=True):
        pixels.append(np.resize(side, (rows, width, 3)))
        marks.append(np.full((rows, width), mark, np.uint8))
    pixels.insert(1, pixels[0][-1:])  # A fixed row keeps the palettes from pulling on the image.
    marks.insert(1, marks[0][-1:] & np.uint8(1))
    result = np.vstack(marks)
    cv2.setRNGSeed(0)
    models = np.zeros((1, 65)), np.zeros((1, 65))
    cv2.grabCut(np.vstack(pixels), result, (0, 0, 1, 1), *models, 2, cv2.GC_INIT_WITH_MASK)
    refined = np.zeros_like(probability)
    refined[around] = result[:height] & 1
    return refined
