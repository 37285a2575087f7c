"""Give an object one label through the planes of a stack: along Z, and from frame to frame."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import count

import numpy as np
from scipy import ndimage
from skimage.morphology import h_maxima
from skimage.segmentation import watershed

from napari_coseg.arrays import Bools, Ints, Packed
from napari_coseg.stages import instances
from napari_coseg.stages.regions import Region, regions_of

Planes = Mapping[int, Packed]
"""(Y, X) labels, by z."""
_NECK = 0.8
"""Two bodies are apart if what joins them is less than this share as thick as the thinner."""
_FEWEST_PLANES = 5
_MOST_VOXELS = 2_000_000


def in_three_dimensions(planes: Planes, voxel: Sequence[float] = (1, 1, 1)) -> dict[int, Packed]:
    """Join the objects of single planes into bodies, and part bodies that touch along Z.

    `voxel` is the distance between neighbours along Z, Y and X.
    """
    joined: dict[int, Packed] = {}
    fresh = count(1)
    for z, packed in sorted(planes.items()):
        below = {0: joined[z - 1]} if z - 1 in joined else {}
        joined[z] = _renamed(packed, _continued(below, {0: packed}), fresh)
    if len(planes) < _FEWEST_PLANES:
        return joined
    parts = []
    for region in regions_of({z: packed.unpack for z, packed in joined.items()}):
        bodies = _bodies(region.pixels, voxel)
        for number in range(2, bodies.max() + 1):
            parts.append(Region(next(fresh), region.corner, bodies == number))
    for z in joined:
        within = [part for part in parts if 0 <= z - part.corner[0] < len(part.pixels)]
        if within:
            plane = joined[z].unpack()
            for part in within:
                plane[part.window][part.pixels[z - part.corner[0]]] = part.label
            joined[z] = Packed.of(plane)
    return joined


def through_time(frames: Sequence[Planes]) -> Iterator[dict[int, Packed]]:
    """Yield each frame with the labels of the one before. Labels outlast an empty frame."""
    fresh = count(1)
    earlier: Planes = {}
    for planes in frames:
        names = _continued(earlier, planes)
        renamed = {z: _renamed(packed, names, fresh) for z, packed in planes.items()}
        yield renamed
        earlier = renamed if names else earlier


def _bodies(pixels: Bools, voxel: Sequence[float]) -> Ints:
    """Number the bodies of one (Z, Y, X) object. Its planes are split already, so those are few."""
    if len(pixels) < _FEWEST_PLANES or pixels.size > _MOST_VOXELS:
        return pixels.astype(np.uint8)
    thickness = ndimage.distance_transform_edt(np.pad(pixels, 1), voxel)[1:-1, 1:-1, 1:-1]
    smooth = ndimage.gaussian_filter(thickness, 0.1 * thickness.max() / np.array(voxel))
    peaks = h_maxima(np.log(np.maximum(smooth, 0.05 * smooth.max())), -np.log(_NECK)) > 0
    markers, found = ndimage.label(peaks & (smooth > 0.5 * smooth.max()), np.ones((3, 3, 3)))
    heights = np.ravel(ndimage.center_of_mass(peaks, markers, range(1, found + 1)))[::3]
    if found < 2 or np.ptp(heights) * voxel[0] < thickness.max():  # They lie side by side.
        return pixels.astype(np.uint8)
    return watershed(-smooth, markers, mask=pixels)


def _renamed(packed: Packed, names: dict[int, int], fresh: Iterator[int]) -> Packed:
    """Relabel a plane. Labels without a new name get fresh ones, which are added to `names`."""
    plane = packed.unpack()
    present = instances.areas(plane)
    names |= {label: next(fresh) for label in present if label not in names}
    return Packed.of(instances.relabel(plane, {label: names[label] for label in present}))


def _continued(earlier: Planes, later: Planes) -> dict[int, int]:
    shared: Counter[tuple[int, int]] = Counter()
    sizes: tuple[Counter[int], Counter[int]] = Counter(), Counter()
    for z in earlier.keys() & later.keys():
        pair = earlier[z].unpack(), later[z].unpack()
        shared.update(instances.overlaps(*pair))
        for size, plane in zip(sizes, pair, strict=True):
            size.update(instances.areas(plane))
    return instances.match(shared, *sizes)
