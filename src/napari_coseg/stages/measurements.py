"""Measure labelled objects in physical units, with scikit-image's region properties."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from skimage.measure import regionprops

from napari_coseg.arrays import Array, Packed
from napari_coseg.errors import CosegWarning
from napari_coseg.images.group import Member

Row = dict[str, object]


@dataclass
class _Sums:
    """Over one object's pixels in the planes so far, so that no stack is held whole."""

    pixels: int
    position: Array
    """Of z, y and x."""
    intensity: Array
    finite: Array
    """How many of each channel's values are numbers."""


def measure(planes: Mapping[int, tuple[Member, Packed]], frame: int) -> list[Row]:
    """Return a row for each object of one frame.

    Parameters
    ----------
    planes : each z plane's image and (Y, X) labels, by its z; a flat frame has only z = 0
    frame : the frame's number
    """
    member = next(iter(planes.values()))[0]
    volume = member.volume
    name = volume.name if volume and (member.place or volume.series is not None) else member.name
    axes = "ZYX" if volume and "Z" in volume.lead_axes else "YX"
    steps, unit = _calibration(member, axes, name)
    shared: Row = {"image": name, "frame": frame}
    if volume and volume.series is not None:
        shared["series"] = volume.series
    if volume and "T" in volume.lead_axes and volume.steps.get("T"):
        shared["time_s"] = frame * volume.steps["T"]
    size = f"volume_{unit}3" if "Z" in axes else f"area_{unit}2"
    rows = []
    for label, sums in sorted(_sums(planes).items()):
        row = shared | {"label": label, size: float(sums.pixels * math.prod(steps))}
        centroid = sums.position[-len(axes) :] / sums.pixels * steps
        for axis, position in zip(axes.lower(), centroid.tolist(), strict=True):
            row[f"centroid_{axis}_{unit}"] = position
        channels = volume.channels if volume and volume.channels else range(len(sums.intensity))
        for channel, total, count in zip(channels, sums.intensity, sums.finite, strict=True):
            row[f"mean_c{channel}"] = float(total / count) if count else math.nan
        rows.append(row)
    return rows


def _sums(planes: Mapping[int, tuple[Member, Packed]]) -> dict[int, _Sums]:
    found: dict[int, _Sums] = {}
    for z, (member, labels) in planes.items():
        raw = member.raw()
        channels = raw.shape[2]
        for region in regionprops(labels.unpack()):
            values = raw[region.slice][region.image].astype(float)
            finite = np.isfinite(values)
            empty = _Sums(0, np.zeros(3), np.zeros(channels), np.zeros(channels))
            sums = found.setdefault(region.label, empty)
            sums.pixels += len(values)
            sums.position += len(values) * np.array([z, *region.centroid])
            sums.intensity += values.sum(0, where=finite)
            sums.finite += finite.sum(0)
    return found


def _calibration(member: Member, axes: str, name: str) -> tuple[list[float], str]:
    """Return the step along each axis and their unit, or pixels unless all are known."""
    volume = member.volume
    if volume and volume.unit and volume.steps.keys() >= set(axes):
        return [volume.steps[axis] for axis in axes], volume.unit.replace("µ", "u")
    if volume and "X" in volume.steps and "Z" in axes:
        message = f"{name} gives no distance between its z planes, so it is measured in pixels."
        warnings.warn(message, CosegWarning, stacklevel=1)
    return [1.0] * len(axes), "px"
