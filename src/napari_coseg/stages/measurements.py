"""Measure labelled objects in physical units: their size, shape and intensity."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from scipy.spatial.distance import pdist
from skimage.measure import perimeter, regionprops

from napari_coseg.arrays import Array, Bools
from napari_coseg.stages.regions import Region

Row = dict[str, object]
_STATISTICS = "mean", "sum", "min", "max", "std"
_EDGE_MIDDLES = np.array([[0.5, 0], [-0.5, 0], [0, 0.5], [0, -0.5]])


class Scale(NamedTuple):
    """The size of a pixel or a voxel."""

    steps: tuple[float, ...]
    """Along Y and X, or along Z, Y and X."""
    unit: str = "px"


def measure(
    regions: Sequence[Region], planes: Mapping[int, Callable[[], Array]], scale: Scale
) -> list[Row]:
    """Return a row for each object.

    Parameters
    ----------
    regions : from `regions.regions_of`
    planes : a reader of each z plane's (Y, X, C) raw values; a flat image has only z = 0
    scale : with two steps the objects get areas and outlines, and with three they get volumes

    Examples
    --------
    >>> regions = regions_of({0: lambda: labels})
    >>> measure(regions, {0: lambda: image}, Scale((0.5, 0.5), "um"))[0]["area_um2"]
    84.25
    """
    values: list[list[Array]] = [[] for _ in regions]
    for z, read in sorted(planes.items()) if regions else ():
        raw = read()
        for region, found in zip(regions, values, strict=True):
            if 0 <= z - region.corner[0] < len(region.pixels):
                found.append(raw[region.window][region.pixels[z - region.corner[0]]])
    rows = []
    for region, found in zip(regions, values, strict=True):
        place, shape = _geometry(region, scale)
        means, others = _intensities(np.concatenate(found).astype(float))
        rows.append(place | means | shape | others)
    return rows


def _geometry(region: Region, scale: Scale) -> tuple[Row, Row]:
    """Return the columns of size and position, and those of shape."""
    steps, unit = scale
    is_flat = len(steps) == 2
    pixels = region.pixels[0] if is_flat else region.pixels
    (properties,) = regionprops(pixels.view(np.uint8), spacing=steps)
    size = float(np.count_nonzero(pixels) * math.prod(steps))
    place: Row = {f"area_{unit}2" if is_flat else f"volume_{unit}3": size}
    centroid = np.multiply(region.corner[-len(steps) :], steps) + properties.centroid
    for axis, position in zip("zyx"[-len(steps) :], centroid.tolist(), strict=True):
        place[f"centroid_{axis}_{unit}"] = position
    # The axes are those of the ellipse, or the ellipsoid, that has the object's second moments.
    inertia = np.array(properties.inertia_tensor_eigvals)
    variances = (inertia.sum() / (len(steps) - 1) - inertia).clip(0)
    axes = 2 * np.sqrt((len(steps) + 2) * variances)
    shape: Row = {f"major_axis_{unit}": float(axes.max()), f"minor_axis_{unit}": float(axes.min())}
    return place, shape | (_outline(pixels, size, scale) if is_flat else {})


def _outline(pixels: Bools, area: float, scale: Scale) -> Row:
    steps, unit = scale
    length = float(perimeter(pixels)) * math.sqrt(math.prod(steps))
    hull = cv2.convexHull(cv2.findNonZero(pixels.view(np.uint8)))
    convex = cv2.fillConvexPoly(pixels.astype(np.uint8), hull, 1)
    outermost = (np.reshape(hull, (-1, 1, 2)) + _EDGE_MIDDLES).reshape(-1, 2) * steps[::-1]
    return {
        f"perimeter_{unit}": length,
        "circularity": min(1.0, 4 * math.pi * area / length**2) if length else 1.0,
        "solidity": float(np.count_nonzero(pixels) / np.count_nonzero(convex)),
        f"feret_{unit}": float(pdist(outermost).max()),
    }


def _intensities(values: Array) -> tuple[Row, Row]:
    """Return the means of (N, C) values, and their other statistics. NaN is passed over."""
    means: Row = {}
    others: Row = {}
    for channel, everything in enumerate(values.T):
        finite = everything[np.isfinite(everything)]
        for name in _STATISTICS:
            found = float(getattr(finite, name)()) if len(finite) else math.nan
            (means if name == "mean" else others)[f"{name}_c{channel}"] = found
    return means, others
