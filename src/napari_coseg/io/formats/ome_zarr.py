"""OME-Zarr: one image, a plate of wells, or the series that bioformats2raw writes."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from natsort import natsorted

from napari_coseg.errors import UnreadableImageError
from napari_coseg.images.units import calibrate
from napari_coseg.images.volume import Volume
from napari_coseg.io.formats.lazy import known, numbered

_TYPES = {"time": "T", "channel": "C"}


def open_zarr(path: Path) -> list[Volume]:
    """Open every image in a folder."""
    images = list(_images(zarr.open_group(path, mode="r"), ""))
    if not images:
        raise UnreadableImageError("it holds no OME-Zarr image")
    return numbered([_volume(path, group, place) for group, place in images])


def _about(group: Any) -> Any:
    return group.attrs.get("ome", group.attrs)


def _images(group: Any, place: str) -> Iterator[tuple[Any, str]]:
    """Yield each image's group, with its well and field if it is on a plate."""
    about = _about(group)
    if "multiscales" in about:
        yield group, place
    elif "plate" in about:
        for well in about["plate"]["wells"]:
            yield from _images(group[well["path"]], well["path"].replace("/", ""))
    elif "well" in about:
        for image in about["well"]["images"]:
            yield from _images(group[image["path"]], f"{place}_{image['path']}".lstrip("_"))
    elif "bioformats2raw.layout" in about:
        for name in natsorted(filter(str.isdecimal, group.group_keys())):
            yield from _images(group[name], "")


def _volume(path: Path, group: Any, place: str) -> Volume:
    about = _about(group)
    scales = about["multiscales"][0]
    described = [{"name": a} if isinstance(a, str) else a for a in scales.get("axes", "tczyx")]
    axes = "".join(_TYPES.get(one.get("type", ""), _letter(one["name"])) for one in described)
    sizes = np.ones(len(axes))
    for owner in (scales["datasets"][0], scales):
        for transform in owner.get("coordinateTransformations", ()):
            sizes *= transform.get("scale", 1)
    given = zip(axes, sizes.tolist(), described, strict=True)
    steps, unit = calibrate({axis: (size, one.get("unit", "")) for axis, size, one in given})
    names = tuple(str(one.get("label", "")) for one in about.get("omero", {}).get("channels", ()))
    levels = tuple(group[dataset["path"]] for dataset in scales["datasets"])
    return Volume(
        levels[0],
        axes,
        path.name,
        path,
        None,
        steps,
        unit,
        None,
        names,
        position=place,
        levels=levels,
    )


def _letter(name: str) -> str:
    return known(name) if len(name) == 1 else "I"
