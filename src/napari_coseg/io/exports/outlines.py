"""An object's outline, along the corners of its pixels, so that it fills exactly those again."""

import numpy as np
import shapely

from napari_coseg.io.exports.labelled import Thing


def polygons(thing: Thing) -> list[shapely.Polygon]:
    """Return a polygon in (x, y) for each piece of an object, with its holes."""
    rows, edges = np.nonzero(np.diff(thing.pixels, axis=1, prepend=False, append=False))
    top, columns = thing.top + rows[::2], thing.left + edges
    runs = shapely.box(columns[::2], top, columns[1::2], top + 1)
    return list(shapely.get_parts(shapely.union_all(runs).simplify(0)))
