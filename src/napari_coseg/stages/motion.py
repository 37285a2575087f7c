"""Measure what has moved or changed in an image, against the other frames of its scene.

The head decides from these measures what moves and what merely stands there. It has also learned
that they say nothing where the images are not frames of one scene.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from napari_coseg.arrays import Array, Floats, Shape, resize
from napari_coseg.models import runtime
from napari_coseg.models.sizes import DETAIL
from napari_coseg.stages.saliency import Change, Encoding

_LEAST_ALIKE = 0.88
"""Frames of one scene are far more alike as a whole. Below this, comparing only costs time."""


class Frames(NamedTuple):
    """The sketches of R images that have one shape."""

    places: list[int]
    """Of each, among the images of the group that were given."""
    colours: Floats
    keys: Floats


def frames(encodings: Sequence[Encoding]) -> dict[Shape, Frames]:
    """Return the images that may be frames of one scene, by their grid: frames share a shape."""
    by_grid = {}
    for grid in {encoding.grid for encoding in encodings}:
        places = [place for place, encoding in enumerate(encodings) if encoding.grid == grid]
        colours = np.stack([encodings[place].colours for place in places], 1)
        keys = np.stack([encodings[place].keys for place in places], 1)
        if _look_alike(keys[0]):
            by_grid[grid] = Frames(places, colours, keys)
    return by_grid


def _look_alike(keys: Floats) -> bool:
    gists = keys.mean((1, 2))
    gists /= np.linalg.norm(gists, axis=1, keepdims=True)
    nearest = (gists @ gists.T - np.eye(len(gists))).max(1)
    return bool(np.median(nearest) >= _LEAST_ALIKE)


def compared(encoding: Encoding, by_grid: dict[Shape, Frames], own: int | None = None) -> Encoding:
    """Return an image's encoding with its measures of change.

    Parameters
    ----------
    encoding : from `saliency.look`
    by_grid : the `frames` of up to about `saliency.REFERENCES` images of the group, in any order
    own : this image's place among those, so that it is not compared with itself

    Examples
    --------
    >>> group = frames(encodings)
    >>> encodings = [compared(one, group, place) for place, one in enumerate(encodings)]
    """
    others = by_grid.get(encoding.grid)
    if others is None:
        return encoding
    usable = np.array([[place != own for place in others.places]], np.float32)
    own_parts = encoding.saliency, encoding.colours, encoding.keys
    fine, coarse = runtime.run("compare", *own_parts, others.colours, others.keys, usable)
    return encoding._replace(change=Change(fine, coarse))


def mirrored_window(change: Change, shares: Sequence[Sequence[float]], grid: Shape) -> Change:
    """Return the measures in a window, given by its first and last share of rows and of columns."""

    def cut(maps: Array, shape: Shape) -> Array:
        rows, columns = (
            slice(int(first * side), int(np.ceil(last * side)))
            for (first, last), side in zip(shares, maps.shape[2:], strict=True)
        )
        return np.stack([resize(one[rows, columns], shape)[:, ::-1] for one in maps[0]])[None]

    fine_grid = DETAIL * grid[0], DETAIL * grid[1]
    return Change(cut(change.fine, fine_grid), cut(change.coarse, grid))
