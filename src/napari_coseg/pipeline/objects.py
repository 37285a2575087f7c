"""A group's objects: joined across Z, followed across T, and measured in physical units."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import count

from napari_coseg import stages
from napari_coseg.arrays import Packed
from napari_coseg.images.group import ImageGroup
from napari_coseg.io.tables import encode_table
from napari_coseg.stages.measurements import Row, measure


@dataclass(frozen=True)
class Objects:
    """Label images by index, and a row of measurements for each object in each frame."""

    labels: dict[int, Packed]
    rows: list[Row]

    @property
    def columns(self) -> dict[str, list[object]]:
        """The rows as columns. A measurement that an image lacks is NaN."""
        names = dict.fromkeys(["image", "frame", "label", *(n for row in self.rows for n in row)])
        return {name: [row.get(name, math.nan) for row in self.rows] for name in names}

    def as_csv(self) -> bytes:
        """Return the table as a file."""
        columns = self.columns
        return encode_table(list(columns), zip(*columns.values(), strict=True))


def gather(group: ImageGroup, planes: Mapping[int, Packed]) -> Objects:
    """Join and measure the objects that `stages.instances.split` found in each image."""
    labels: dict[int, Packed] = {}
    rows: list[Row] = []
    for frames in _sequences(group, planes):
        fresh = count(1)
        earlier: dict[int, Packed] = {}
        for frame, layers in sorted(frames.items()):
            joined = _join({z: planes[index] for z, index in sorted(layers.items())})
            names = _continued(earlier, joined)
            joined = {z: _renamed(packed, names, fresh) for z, packed in joined.items()}
            labels |= {layers[z]: packed for z, packed in joined.items()}
            rows += measure({z: (group[layers[z]], packed) for z, packed in joined.items()}, frame)
            earlier = joined if names else earlier  # Labels outlast an empty frame.
    return Objects(labels, rows)


def _sequences(
    group: ImageGroup, planes: Mapping[int, Packed]
) -> Iterator[dict[int, dict[int, int]]]:
    """Yield {frame: {z: index}} for each set of images that share their objects."""
    found: dict[object, dict[int, dict[int, int]]] = {}
    for index in sorted(planes):
        member = group[index]
        along = list(
            zip(member.volume.lead_axes if member.volume else "", member.place, strict=True)
        )
        at = dict(along)
        key = (member.volume, *(n for axis, n in along if axis == "I")) if along else index
        frame = at.get("T", at.get("I", 0) if along else index)
        found.setdefault(key, {}).setdefault(frame, {})[at.get("Z", 0)] = index
    yield from found.values()


def _renamed(packed: Packed, names: dict[int, int], fresh: Iterator[int]) -> Packed:
    """Relabel a plane. Labels without a new name get fresh ones, which are added to `names`."""
    plane = packed.unpack()
    present = {
        n: names.get(n) or names.setdefault(n, next(fresh)) for n in stages.instances.areas(plane)
    }
    return Packed.of(stages.instances.relabel(plane, present))


def _join(planes: dict[int, Packed]) -> dict[int, Packed]:
    """Give an object the same label in each z plane."""
    joined: dict[int, Packed] = {}
    fresh = count(1)
    for z, packed in planes.items():
        below = {0: joined[z - 1]} if z - 1 in joined else {}
        joined[z] = _renamed(packed, _continued(below, {0: packed}), fresh)
    return joined


def _continued(earlier: dict[int, Packed], later: dict[int, Packed]) -> dict[int, int]:
    shared: Counter[tuple[int, int]] = Counter()
    sizes: tuple[Counter[int], Counter[int]] = Counter(), Counter()
    for z in earlier.keys() & later.keys():
        pair = earlier[z].unpack(), later[z].unpack()
        shared.update(stages.instances.overlaps(*pair))
        for total, plane in zip(sizes, pair, strict=True):
            total.update(stages.instances.areas(plane))
    return stages.instances.match(shared, *sizes)
