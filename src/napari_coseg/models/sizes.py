"""Sizes that the networks share with the stages, which know them without importing torch."""

import math

PATCH = 14
"""The pixels along the side of one of DINOv2's patches."""
EMBEDDING = 384
"""A descriptor is this many DINOv2 channels, then a colour histogram. Each part has length 1."""
DETAIL = 4
"""A head's mask has this many cells along a patch's side."""
KEY = 128
"""The channels by which patches are matched between frames."""
FINE_CHANGES, COARSE_CHANGES = 7, 13
"""How many measures of change there are for each cell of a patch, and for the patch as a whole."""
COLOUR_SAMPLES = 3
"""A patch's colour histogram is of this many pixels along its side."""
FIELD_STRIDE = 32
"""The sides of the field network's input are multiples of this."""
FIELD_REACH = 224
"""Pixels further away than this have no measurable effect on its outputs."""
MIDDLE_WIDTH = 16.0
"""Its third output is the base-2 logarithm of an object's width over this many pixels."""


def grid_for(height: int, width: int, patches: int) -> tuple[int, int]:
    """Return the rows and columns of patches for an image, keeping its aspect up to 12:1."""
    aspect = min(max(height / width, 1 / 12), 12)
    rows = round(math.sqrt(patches * aspect))
    return rows, round(patches / rows)
