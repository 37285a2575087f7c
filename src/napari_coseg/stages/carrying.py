"""Carry a correction from one plane of a stack to a neighbour, along the optical flow."""

import cv2
import numpy as np

from napari_coseg.arrays import Bytes, Floats, resize, shape_of, shrunk
from napari_coseg.document.labels import OBJECT, UNMARKED

REACH = 5
"""How many planes away an example still counts."""
_FLOW_PIXELS = 260_000
_TOLERANCE = 25.0
"""In grey levels. Where the planes differ by more than this, they show different things."""


def mistakes(labels: Bytes, probability: Floats) -> Bytes:
    """Return an example's labels where the group's answer contradicts them, but for slivers."""
    wrong = (labels != UNMARKED) & ((labels >= OBJECT) != (probability >= 0.5))
    thick = cv2.morphologyEx(wrong.view(np.uint8), cv2.MORPH_OPEN, np.ones((5, 5), np.uint8))
    return labels * (cv2.dilate(thick, np.ones((7, 7), np.uint8)) > 0)


def carry(source: Bytes, labels: Bytes, image: Bytes, probability: Floats, distance: int) -> Floats:
    """Return an image's probability, moved towards labels of a plane that is `distance` away.

    Parameters
    ----------
    source, image : the (Y, X, 3) uint8 planes
    labels : (Y, X) on the source, as in strokes
    probability : (Y, X) on the image
    distance : from 1 to REACH
    """
    shape = shape_of(image)
    theirs, ours = (cv2.cvtColor(one, cv2.COLOR_RGB2GRAY) for one in (source, image))
    small = max(32, shrunk(shape, _FLOW_PIXELS)[0]), max(32, shrunk(shape, _FLOW_PIXELS)[1])
    estimator = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    flow = estimator.calc(resize(ours, small), resize(theirs, small), None)  # type: ignore[call-overload]
    moves = resize(flow, shape) * (np.array(shape) / small)[::-1]
    places = (np.moveaxis(np.indices(shape)[::-1], 0, 2) + moves).astype(np.float32, order="C")
    moved = cv2.remap(labels, places, None, cv2.INTER_NEAREST)  # type: ignore[call-overload]
    expected = cv2.remap(theirs, places, None, cv2.INTER_LINEAR)  # type: ignore[call-overload]
    difference = cv2.GaussianBlur(np.float32(expected) - ours, (0, 0), 1.5)  # type: ignore[call-overload]
    weight = (moved != UNMARKED) * np.exp(-((difference / _TOLERANCE) ** 2))
    weight *= 1 - 0.4 * distance / REACH
    return (probability + weight * ((moved >= OBJECT) - probability)).astype(np.float32)
