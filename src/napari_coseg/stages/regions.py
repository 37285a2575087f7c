"""Cut labelled objects out of their planes, one plane at a time, so that no stack is held whole."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from napari_coseg.arrays import Bools, Ints

Window = tuple[slice, slice]
_MOST_DENSE_LABEL = 2_000_000


class Region(NamedTuple):
    """One object."""

    label: int
    corner: tuple[int, int, int]
    """The z, y and x of its box."""
    pixels: Bools
    """(Z, Y, X), within that box."""

    @property
    def window(self) -> Window:
        """The rows and columns of its box."""
        _, top, left = self.corner
        return slice(top, top + self.pixels.shape[1]), slice(left, left + self.pixels.shape[2])


def windows_of(labels: Ints) -> Iterator[tuple[int, Window]]:
    """Yield each label of a (Y, X) image with its bounding box."""
    names = None
    if labels.max(initial=0) > _MOST_DENSE_LABEL:  # SciPy makes a list as long as the largest.
        names = np.union1d(labels, [0])
        labels = np.searchsorted(names, labels)
    for number, window in enumerate(ndimage.find_objects(labels), 1):
        if window is not None:
            yield number if names is None else int(names[number]), window


def regions_of(planes: Mapping[int, Callable[[], Ints]]) -> list[Region]:
    """Return the objects of (Y, X) label planes, given by z, in the order of their labels."""
    sections: dict[int, list[Region]] = {}
    for z, read in sorted(planes.items()):
        plane = read()
        for label, (rows, columns) in windows_of(plane):
            pixels = plane[None, rows, columns] == label
            sections.setdefault(label, []).append(
                Region(label, (z, rows.start, columns.start), pixels)
            )
    return [_stacked(parts) for _, parts in sorted(sections.items())]


def _stacked(sections: list[Region]) -> Region:
    if len(sections) == 1:
        return sections[0]
    corners = np.array([section.corner for section in sections])
    start = corners.min(0)
    ends = corners + [section.pixels.shape for section in sections]
    pixels = np.zeros(ends.max(0) - start, bool)
    for section, low, high in zip(sections, corners - start, ends - start, strict=True):
        pixels[tuple(map(slice, low, high))] = section.pixels
    z, y, x = start.tolist()
    return Region(sections[0].label, (z, y, x), pixels)
