"""The table of one stack's or one image's objects."""

import math
import warnings
from collections.abc import Hashable, Mapping
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from cachetools import LRUCache

from napari_coseg import stages
from napari_coseg.arrays import Array, Bytes
from napari_coseg.document.annotations import Maps
from napari_coseg.document.labels import OBJECT, default_name
from napari_coseg.document.objects import Objects, Place, Row, summarise
from napari_coseg.errors import CosegWarning
from napari_coseg.images.group import Frames, Member
from napari_coseg.images.units import IN_METRES
from napari_coseg.pipeline.context import Context

if TYPE_CHECKING:
    from napari_coseg.stages.measurements import Scale
    from napari_coseg.stages.regions import Region

_REMEMBERED_OBJECTS = 50_000


def scale_of(context: Context, index: int) -> "Scale":
    """Return the size of an image's pixels or voxels: as typed in, as its file says, or else 1."""
    member, typed = context.group[index], context.settings.objects
    volume = member.volume
    axes = "ZYX" if volume and volume.size_of("Z") > 1 else "YX"
    steps, unit = (dict(volume.steps), volume.unit) if volume else ({}, "")
    if typed.pixel_size or typed.plane_distance:
        steps = {axis: step * IN_METRES.get(unit, 0) * 1e6 for axis, step in steps.items()}
        given = {"Z": typed.plane_distance, "Y": typed.pixel_size, "X": typed.pixel_size}
        steps, unit = steps | {axis: step for axis, step in given.items() if step}, "µm"
    if unit and all(steps.get(axis) for axis in axes):
        return stages.measurements.Scale(tuple(steps[a] for a in axes), unit.replace("µ", "u"))
    if steps.get("X") and "Z" in axes:
        warnings.warn(
            f"{_name(member)} gives no distance between its z planes, so it is measured in pixels. "
            "Give one as objects.plane_distance.",
            CosegWarning,
            stacklevel=1,
        )
    return stages.measurements.Scale((1.0,) * len(axes))


def measure(context: Context, frames: Frames, masks: Maps, labels: Maps) -> Objects:
    """Return the rows and the summary of one sequence of frames."""
    found = Objects(labels)
    names = {OBJECT: default_name(OBJECT), **context.class_names}
    for frame, layers in frames.items():
        first = next(iter(layers.values()))
        member, scale = context.group[first], scale_of(context, first)
        regions = stages.regions.regions_of({z: labels[i].unpack for z, i in layers.items()})
        classes = _classes(regions, {z: masks[index] for z, index in layers.items()})
        place, channels, rows = _place(member, frame), _channel_names(member), []
        measured = _measured(context, layers, regions, scale)
        for region, number, row in zip(regions, classes, measured, strict=True):
            name = names.setdefault(number, default_name(number))
            rows.append({**place, "label": region.label, **row, "class": name, **channels})
            found.places.append(_middle(region, row, scale, layers))
        found.rows.extend(rows)
        size = f"area_{scale.unit}2" if len(scale.steps) == 2 else f"volume_{scale.unit}3"
        whole = math.prod(member.shape) * len(layers) * math.prod(scale.steps)
        found.summary.append(place | summarise(rows, size, whole, names.values()))
    return found


def _measured(
    context: Context, layers: Mapping[int, int], regions: list["Region"], scale: "Scale"
) -> list[Row]:
    """Measure only those objects that an edit has changed."""
    known: LRUCache[Hashable, Row] = context.memo.get(
        "measured objects", lambda: LRUCache(_REMEMBERED_OBJECTS), of_group=True
    )
    contents = [context.survey().readable[index].content for index in layers.values()]
    source = hash((*contents, scale, context.group[next(iter(layers.values()))].volume))
    names = [(source, one.corner, one.pixels.shape, hash(one.pixels.tobytes())) for one in regions]
    with context.memo.lock:
        rows = [known.get(name) for name in names]
    missing = [position for position, row in enumerate(rows) if row is None]
    planes = {z: partial(_values, context, index) for z, index in layers.items()}
    fresh = stages.measurements.measure([regions[n] for n in missing], planes, scale)
    with context.memo.lock:
        for position, row in zip(missing, fresh, strict=True):
            rows[position] = known[names[position]] = row
    return [row for row in rows if row is not None]


def _values(context: Context, index: int) -> Array:
    member = context.group[index]
    return context.memo.get(("values", member), member.all_channels)


def _classes(regions: list["Region"], masks: Maps) -> list[int]:
    """Return the class that most of each object has, in the plane through its middle."""
    classes = [OBJECT] * len(regions)
    for z, packed in masks.items():
        mask: Bytes = packed.unpack()
        for position, region in enumerate(regions) if mask.max() > OBJECT else ():
            middle = int(region.pixels.sum((1, 2)).argmax())
            if region.corner[0] + middle == z:
                counts = np.bincount(mask[region.window][region.pixels[middle]], minlength=2)
                classes[position] = max(OBJECT, int(counts[1:].argmax()) + 1)
    return classes


def _middle(region: "Region", row: Row, scale: "Scale", layers: Mapping[int, int]) -> Place:
    image = layers.get(region.corner[0] + len(region.pixels) // 2) or layers[region.corner[0]]
    y = row[f"centroid_y_{scale.unit}"] / scale.steps[-2]
    x = row[f"centroid_x_{scale.unit}"] / scale.steps[-1]
    return Place(image, y, x, max(region.pixels.shape[1:]))


def _name(member: Member) -> str:
    volume = member.volume
    return volume.name if volume and (member.place or volume.series is not None) else member.name


def _place(member: Member, frame: int) -> Row:
    volume = member.volume
    place: Row = {"image": _name(member), "frame": frame}
    if volume and volume.series is not None:
        place["series"] = volume.series
    if volume and volume.position:
        place["position"] = volume.position
    if volume and "T" in volume.lead_axes and volume.steps.get("T"):
        has_times = len(volume.times) == volume.size_of("T")
        place["time_s"] = volume.times[frame] if has_times else frame * volume.steps["T"]
    return place


def _channel_names(member: Member) -> Row:
    names = member.volume.channel_names if member.volume else ()
    return {f"name_c{channel}": name for channel, name in enumerate(names) if name}
