"""What the field network is taught to predict, from an image of labels."""

from typing import NamedTuple

import cv2
import numpy as np

from napari_coseg.arrays import Bools, Floats, Ints

_NEIGHBOURS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))


class Geometry(NamedTuple):
    """(Y, X) maps of labelled objects. Each is 0 on the background."""

    distance: Floats
    """To the edge of a pixel's own object."""
    depth: Floats
    """That distance over the largest in the object."""
    width: Floats
    """Twice that largest distance."""
    seams: Bools
    """Where two objects touch."""


def geometry(labels: Ints) -> Geometry:
    """Measure each object of a (Y, X) label image."""
    inside = labels > 0
    values = labels.astype(np.float32)
    highest = cv2.dilate(values, _NEIGHBOURS)
    interior = inside & (cv2.erode(values, _NEIGHBOURS) == highest)
    distance = cv2.distanceTransform(interior.view(np.uint8), cv2.DIST_L2, 5)
    distance = (np.minimum(distance, max(labels.shape)) + 0.5) * inside
    largest = np.zeros(labels.max() + 1, np.float32)
    np.maximum.at(largest, labels[inside], distance[inside])
    radius = largest[labels]

    around = np.ones((5, 5), np.uint8)
    lowest = cv2.erode(np.where(inside, values, np.float32(1e9)), around)
    seams = cv2.dilate(values, around) > lowest
    return Geometry(distance, distance / np.maximum(radius, 0.5), 2 * radius, seams)


def typical_width(labels: Ints) -> float:
    """Return the median width, over all pixels of objects, of the object that each lies in."""
    widths = geometry(labels).width[labels > 0]
    return float(np.median(widths)) if len(widths) else 0.0
