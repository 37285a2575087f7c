"""Open a folder, a file or a sample as lazy layers."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import napari
import numpy as np
from napari.utils.notifications import show_warning

from napari_coseg import samples
from napari_coseg.errors import CosegError, UnreadableImageError
from napari_coseg.images.group import ImageGroup, from_volume
from napari_coseg.images.volume import Volume
from napari_coseg.io.readers import image_files, is_zarr, open_group
from napari_coseg.ui.layers.captions import show_file_names
from napari_coseg.ui.layers.sources import calibration
from napari_coseg.ui.layers.stacks import PhotoStack, ValueStack

LayerData = tuple[Any, dict[str, Any], str]
_COLOURS = ("green", "magenta", "cyan", "yellow", "red", "blue")


def get_reader(path: str | list[str]) -> Callable[[str | list[str]], list[LayerData]] | None:
    """Offer to read files, and folders that hold images."""
    first = Path(path if isinstance(path, str) else path[0])
    return None if first.is_dir() and not is_zarr(first) and not image_files(first) else read


def read(path: str | list[str]) -> list[LayerData]:
    """Return layers of everything that can be opened, and name what cannot.

    Several files become one stack of colour images. One file keeps its values, axes and scale,
    with a layer for each channel.
    """
    group = open_group(path)
    readable = [member for member in group if member.shape != (0, 0)]
    if not readable:
        try:
            group[0].raw()
        except UnreadableImageError as error:
            raise CosegError(f"No image can be read.\n{group[0].path}: {error}.") from error
    if broken := ", ".join(member.name for member in group if member.shape == (0, 0)):
        show_warning(f"Left out, as they cannot be read as images:\n{broken}")
    if len({member.path for member in group}) > 1:
        return [photo_layer(readable)]
    volumes = dict.fromkeys(member.volume for member in group if member.volume)
    layers = [layer for volume in volumes for layer in _channel_layers(volume)]
    return layers or [_value_layer(group, (), group[0].name)]


def photo_layer(group: ImageGroup, name: str | None = None) -> LayerData:
    """Return a layer that shows a group in colour: with its axes, if it is one whole volume."""
    _caption()
    first, volume = group[0], group[0].volume
    if volume is not None and volume.lead and all(member.volume is volume for member in group):
        if volume.is_colour or first.raw().shape[2] > 1:
            stack, keywords = PhotoStack(group, volume.lead), calibration(volume)
        else:
            return _value_layer(group, volume.lead, name or volume.stem)
        name = name or volume.stem
    else:
        stack, keywords = PhotoStack(group, (len(group),)), {}
    name = name or (first.path.parent.name if first.path else "images")
    keywords |= {"name": name, "rgb": True, "multiscale": False, "contrast_limits": (0, 255)}
    return stack, keywords, "image"


def motorcycle() -> list[LayerData]:
    """Return the sample group."""
    return [photo_layer(samples.motorcycle(), "motorcycle")]


def motorcycle_with_depth() -> list[LayerData]:
    """Return the sample group that has depth, with its depth in a second layer."""
    group, disparities = samples.motorcycle_with_depth()
    photos = photo_layer(group, "motorcycle")
    depth = np.zeros(photos[0].shape[:3], np.float32)
    for plane, values in zip(depth, disparities, strict=True):
        plane[: values.shape[0], : values.shape[1]] = np.nan_to_num(values, posinf=0)
    return [photos, (depth, {"name": "disparity", "visible": False, "colormap": "turbo"}, "image")]


def _channel_layers(volume: Volume) -> list[LayerData]:
    count = 1 if volume.is_colour else volume.size_of("C") * volume.size_of("S")
    if count == 1:
        return [_value_layer(from_volume(volume), volume.lead, volume.stem)]
    layers = []
    for channel in range(count):
        group = from_volume(replace(volume, channels=(channel,)))
        layers.append(_value_layer(group, volume.lead, f"{volume.stem} c{channel}"))
        layers[-1][1].update(colormap=_COLOURS[channel % len(_COLOURS)], blending="additive")
    return layers


def _value_layer(group: ImageGroup, lead: tuple[int, ...], name: str) -> LayerData:
    _caption()
    stack, volume = ValueStack(group, lead), group[0].volume
    keywords = {"name": name, "rgb": len(stack.frame_shape) == 3, "multiscale": False}
    middle = stack.frame(len(group) // 2)
    finite = middle[np.isfinite(middle)]
    if stack.dtype != np.uint8 and finite.size and finite.min() < finite.max():
        keywords["contrast_limits"] = float(finite.min()), float(finite.max())
    return stack, keywords | (calibration(volume) if volume else {}), "image"


def _caption() -> None:
    if (viewer := napari.current_viewer()) is not None:
        show_file_names(viewer)
