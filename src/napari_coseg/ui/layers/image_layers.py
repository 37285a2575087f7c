"""Show a folder, a file or any group of images as lazy layers."""

from dataclasses import replace
from typing import Any

import napari
import numpy as np
from napari.utils.notifications import show_info, show_warning

from napari_coseg.errors import CosegError, UnreadableImageError
from napari_coseg.images.group import ImageGroup, Member, from_volume, in_channels
from napari_coseg.images.volume import Volume
from napari_coseg.io.readers import open_group
from napari_coseg.ui.layers.captions import show_file_names
from napari_coseg.ui.layers.sources import calibration
from napari_coseg.ui.layers.stacks import PhotoStack, ValueStack

LayerData = tuple[Any, dict[str, Any], str]
_COLOURS = ("green", "magenta", "cyan", "yellow", "red", "blue")
_MOST_SERIES_LAYERS = 8
"""A file with more series than this, such as a plate, opens as one group."""
_SAMPLED = 6


def layers_for(path: str | list[str]) -> list[LayerData]:
    """Return layers of everything that can be opened, and name what cannot.

    Photos become one stack of colour images. Anything else keeps its values, axes and scale, with
    a layer for each channel.
    """
    group = open_group(path)
    readable = [member for member in group if member.shape != (0, 0)]
    failures = [_why_unreadable(member) for member in group if member.shape == (0, 0)]
    if not readable:
        raise CosegError(f"No image can be read.\n{failures[0]}")
    if failures:
        show_warning("\n".join(["These files are left out.", *failures[:5]]))
    volumes = dict.fromkeys(member.volume for member in readable if member.volume)
    for volume in list(volumes)[:1]:
        if volume.is_joined or volume.level:
            show_info(volume.summary)
    if len({member.path for member in readable}) > 1 or len(volumes) > _MOST_SERIES_LAYERS:
        return _folder_layers(readable)
    layers = [layer for volume in volumes for layer in _channel_layers(volume)]
    return layers or [_value_layer(readable, (), readable[0].name)]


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
    elif _channels_in_common(group) == 1:
        return _value_layer(group, (len(group),), name or _folder_name(group))
    else:
        stack, keywords = PhotoStack(group, (len(group),)), _calibration_in_common(group)
    name = name or _folder_name(group)
    keywords |= {"name": name, "rgb": True, "multiscale": False, "contrast_limits": (0, 255)}
    return stack, keywords, "image"


def _why_unreadable(member: Member) -> str:
    try:
        member.raw()
    except UnreadableImageError as error:
        return member.failure(error)
    return ""


def _folder_layers(group: ImageGroup) -> list[LayerData]:
    count = _channels_in_common(group)
    if count < 2:
        return [photo_layer(group)]
    layers = []
    for channel in range(count):
        own, name = in_channels(group, (channel,)), _channel_name(group[0].volume, channel)
        layers.append(_value_layer(own, (len(group),), f"{_folder_name(group)} {name}"))
        layers[-1][1].update(colormap=_COLOURS[channel % len(_COLOURS)], blending="additive")
    return layers


def _channels_in_common(group: ImageGroup) -> int:
    """Return how many channels of one type a sample of the images has, or 0 for colour or a mix."""
    kinds = set()
    for member in group[:: len(group) // _SAMPLED + 1]:
        if member.volume and member.volume.is_colour:
            return 0
        try:
            raw = member.raw()
        except UnreadableImageError:
            continue
        if raw.shape[2] > 1 and member.volume is None:
            return 0
        kinds.add((raw.shape[2], raw.dtype))
    return kinds.pop()[0] if len(kinds) == 1 else 0


def _calibration_in_common(group: ImageGroup) -> dict[str, Any]:
    """Return a stack's scale and units, if all its files have the same."""
    found = {
        (m.volume.steps.get("Y"), m.volume.steps.get("X"), m.volume.unit) if m.volume else None
        for m in group
    }
    common = found.pop() if len(found) == 1 else None
    if common is None or not all(common):
        return {}
    return {"scale": [1, *common[:2]], "units": ["pixel", common[2], common[2]]}


def _folder_name(group: ImageGroup) -> str:
    return group[0].path.parent.name if group[0].path else "images"


def _channel_name(volume: Volume | None, channel: int) -> str:
    names = volume.channel_names if volume else ()
    return f"c{channel} {names[channel]}" if channel < len(names) else f"c{channel}"


def _channel_layers(volume: Volume) -> list[LayerData]:
    count = 1 if volume.is_colour else volume.size_of("C") * volume.size_of("S")
    if count == 1:
        return [_value_layer(from_volume(volume), volume.lead, volume.stem)]
    layers = []
    for channel in range(count):
        group = from_volume(replace(volume, channels=(channel,)))
        layers.append(
            _value_layer(group, volume.lead, f"{volume.stem} {_channel_name(volume, channel)}")
        )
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
    is_whole = volume is not None and volume.lead == lead and group[-1].volume is volume
    placed = calibration(volume) if volume and is_whole else _calibration_in_common(group)
    return stack, keywords | placed, "image"


def _caption() -> None:
    if (viewer := napari.current_viewer()) is not None:
        show_file_names(viewer)
