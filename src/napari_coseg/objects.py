"""A group's objects: joined across Z, followed across T, and measured in physical units."""

import math
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import count

import numpy as np

from napari_coseg import stages
from napari_coseg.arrays import Packed
from napari_coseg.errors import CosegWarning
from napari_coseg.group import ImageGroup, Member

Row = dict[str, object]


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
            rows += _measure({z: (group[layers[z]], packed) for z, packed in joined.items()}, frame)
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


def _measure(planes: dict[int, tuple[Member, Packed]], frame: int) -> list[Row]:
    """Return a row for each object of one frame, which may have several z planes."""
    labels, values = [], []
    for z, (member, packed) in planes.items():
        plane = packed.unpack()
        y, x = np.nonzero(plane)
        present, inverse = np.unique(plane[y, x], return_inverse=True)
        raw = member.raw()[y, x].astype(float)
        finite = np.isfinite(raw)
        terms = [np.ones(len(y)), np.full(len(y), z), y, x, *np.where(finite, raw, 0).T, *finite.T]
        labels.append(present)
        values.append(np.column_stack([np.bincount(inverse, s, len(present)) for s in terms]))
    present, inverse = np.unique(np.concatenate(labels), return_inverse=True)
    totals = np.zeros((len(present), values[0].shape[1]))
    np.add.at(totals, inverse, np.concatenate(values))

    volume, channels = member.volume, raw.shape[1]
    name = volume.name if volume and (member.place or volume.series is not None) else member.name
    steps = volume.steps if volume else {}
    axes = "ZYX" if volume and "Z" in volume.lead_axes else "YX"
    unit = (volume.unit.replace("µ", "u") if volume else "") or "px"
    if "X" in steps and "Z" in axes and "Z" not in steps:
        message = f"{name} gives no distance between its z planes, so it is measured in pixels."
        warnings.warn(message, CosegWarning, stacklevel=1)
    unit, steps = (unit, steps) if steps.keys() >= set(axes) else ("px", {"T": steps.get("T", 0)})
    size = f"volume_{unit}3" if "Z" in axes else f"area_{unit}2"
    numbers = volume.channels if volume and volume.channels else range(channels)
    shared: Row = {"image": name, "frame": frame}
    if volume and volume.series is not None:
        shared["series"] = volume.series
    if volume and "T" in volume.lead_axes and steps.get("T"):
        shared["time_s"] = frame * steps["T"]
    rows = []
    for label, (pixels, *rest) in zip(present.tolist(), totals.tolist(), strict=True):
        centre, sums, counts = (
            dict(zip("ZYX", rest, strict=False)),
            rest[3 : 3 + channels],
            rest[3 + channels :],
        )
        rows.append(
            shared
            | {"label": label, size: pixels * math.prod(steps.get(axis, 1) for axis in axes)}
            | {f"centroid_{a.lower()}_{unit}": centre[a] / pixels * steps.get(a, 1) for a in axes}
            | {
                f"mean_c{n}": s / c if c else math.nan
                for n, s, c in zip(numbers, sums, counts, strict=True)
            }
        )
    return rows
