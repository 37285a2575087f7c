"""Where to look again, more closely, and how to take in what that shows."""

import cv2
import numpy as np

from napari_coseg.arrays import Floats, logit, sigmoid

Window = tuple[slice, slice]
_SHARE = 0.6
"""How much say the second look has."""


def window(probability: Floats) -> Window | None:
    """Return the rows and columns around the object, with some context; None without an object."""
    left, top, width, height = cv2.boundingRect((probability > 0.3).view(np.uint8))
    if not width:
        return None
    rows, columns = probability.shape
    margin = 0.12 * max(width, height)

    def around(start: int, length: int, side: int) -> slice:
        size = min(side, round(max(length + 2 * margin, 0.35 * side)))
        first = int(np.clip(start + (length - size) // 2, 0, side - size))
        return slice(first, first + size)

    return around(top, height, rows), around(left, width, columns)


def blend(first: Floats, second: Floats, at: Window) -> Floats:
    """Return the `first` probability, changed within a window by the `second`."""
    near, nearer = logit(first[at]), logit(second)
    blended = first.copy()
    blended[at] = sigmoid(near + _SHARE * (nearer - near))
    return blended
