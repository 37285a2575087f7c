"""What the numbers in strokes, masks and class maps mean. Every other module takes them from here.

========== ============= ========== ====== ===============
Map        0             1          2      3 and up
========== ============= ========== ====== ===============
strokes    nothing       background object further classes
mask       background    object            further classes
class map  background               object further classes
========== ============= ========== ====== ===============
"""

from collections.abc import Mapping

import numpy as np

from napari_coseg.arrays import Array, Bools, Bytes, Floats

UNMARKED, BACKGROUND, OBJECT = 0, 1, 2
"""The values of strokes, and of side information."""
LAST_CLASS = 20
IN_MASK = 1
"""The object's value in a mask, as a labels layer shows it."""


def default_name(number: int) -> str:
    """Return what a class is called until the user names it."""
    return "object" if number == OBJECT else f"class {number}"


def mask_of(values: Array) -> Bytes:
    """Return a mask in which any value but 0 has become the object."""
    return (values != 0).view(np.uint8)


def mask_with_classes(inside: Bools, classes: Array) -> Bytes:
    """Return a mask that holds the further classes of a class map or of strokes."""
    return np.where(classes > OBJECT, classes, IN_MASK).astype(np.uint8) * inside


def as_classes(mask: Bytes) -> Bytes:
    """Return a mask as a class map."""
    return mask + (mask == IN_MASK).view(np.uint8)


def as_strokes(mask: Bytes) -> Bytes:
    """Return a mask as strokes that cover every pixel."""
    return np.where(mask == 0, BACKGROUND, as_classes(mask)).astype(np.uint8)


def as_black_and_white(mask: Array) -> Bytes:
    """Return 255 for any label but 0, as mask files hold."""
    return mask_of(mask) * np.uint8(255)


def further_classes(values: Array) -> frozenset[int]:
    """Return the classes besides the object that a mask or some strokes hold."""
    return frozenset(np.unique(values[values > OBJECT]).tolist())


def of_any_class(by_class: Mapping[int, Floats]) -> Floats:
    """Return the probability that a pixel has any class, given that of each."""
    return np.sum(list(by_class.values()), axis=0)
