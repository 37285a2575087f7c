"""From napari's layers to groups, and where a result layer belongs."""

from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Layer
from napari.utils.notifications import show_info

from napari_coseg.errors import CosegError
from napari_coseg.images.group import ImageGroup, from_volume
from napari_coseg.images.units import calibrate
from napari_coseg.images.volume import LazyArray, Volume, parse_axes
from napari_coseg.ui.layers.stacks import ImageStack, Stack

_AXIS_NAMES = {"t": "T", "time": "T", "frame": "T", "z": "Z"}
_CHANNELS = {"c", "channel", "channels"}
_PLACEMENT = ("scale", "translate", "rotate", "shear", "units", "axis_labels")


def data_of(layer: Layer) -> Any:
    """Return a layer's array at full resolution."""
    return layer.data[0] if layer.multiscale else layer.data


def frozen_data(layer: Layer) -> Any:
    """Return a layer's array in a form that another thread can read while the user paints."""
    return deepcopy(layer.data) if isinstance(layer.data, Stack) else data_of(layer)


def plane_shape(layer: Layer) -> tuple[int, ...]:
    """Return a layer's shape without its colour axis."""
    return tuple(data_of(layer).shape[: layer.ndim])


def group_of(layer: Layer) -> ImageGroup:
    """Return the planes of an image layer as a group, without any padding."""
    if isinstance(layer.data, ImageStack) and _own_volume(layer.data) is None:
        return layer.data.group
    if not isinstance(layer.data, ImageStack) and _CHANNELS & {*map(str.lower, layer.axis_labels)}:
        show_info(f"'{layer.name}' has a channel axis. To choose channels, use Layers and axes.")
    return from_volume(volume_of(layer))


def volume_of(layer: Layer, axes: str | None = None) -> Volume:
    """Return a layer's raw values with its scale, and with these axes or else its labels' own."""
    data, told = data_of(layer), parse_axes(axes) if axes else _labelled_axes(layer)
    if not isinstance(data, ImageStack):
        if layer.rgb and len(told) == layer.ndim:
            told += "S"
        return Volume(data, told, layer.name, None, None, *_steps(layer, told))
    volume = _own_volume(data) or _stacked(data, layer.name)
    if len(told) != layer.ndim or set(told[:-2]) - set("ITZ"):
        return volume.as_told(told, None)
    lead = iter(told[:-2])
    renamed = "".join(next(lead) if axis in "ITZ" else axis for axis in volume.axes)
    steps, unit = _steps(layer, told)
    return replace(volume, axes=renamed, steps=steps or volume.steps, unit=unit or volume.unit)


def _own_volume(stack: ImageStack) -> Volume | None:
    volume = stack.group[0].volume
    return (
        volume
        if volume and volume.lead == stack.lead and stack.group[-1].volume is volume
        else None
    )


def _stacked(stack: ImageStack, name: str) -> Volume:
    """Return separate images as one volume of their raw values, calibrated as the first is."""
    first, own = stack.group[0].raw(), stack.group[0].volume
    if len({member.shape for member in stack.group}) > 1:
        raise CosegError(f"The images of '{name}' differ in size, so they cannot share axes.")
    shape = (*stack.lead, *first.shape)
    data = LazyArray(shape, first.dtype, lambda key: stack.group[key[0] if stack.lead else 0].raw())
    last = "C" if own and not own.is_colour else "S"
    steps = {axis: step for axis, step in own.steps.items() if axis in "YX"} if own else {}
    return Volume(
        data, f"{'I' * len(stack.lead)}YX{last}", name, None, None, steps, own.unit if own else ""
    )


def _labelled_axes(layer: Layer) -> str:
    labelled = [_AXIS_NAMES.get(str(label).lower(), "I") for label in layer.axis_labels[:-2]]
    return "".join(axis if labelled.count(axis) == 1 else "I" for axis in labelled) + "YX"


def _steps(layer: Layer, axes: str) -> tuple[dict[str, float], str]:
    given = {
        a: (step, str(unit)) for a, step, unit in zip(axes, layer.scale, layer.units, strict=False)
    }
    steps, unit = calibrate(given)
    space = {axis: abs(float(step)) for axis, (step, _) in given.items() if axis in "ZYX"}
    if unit or set(space.values()) == {1}:
        return steps, unit
    return steps | space, "units"  # Scaled, but nobody said to what.


def calibration(volume: Volume) -> dict[str, Any]:
    """Return the keywords that give a layer a volume's axes, scale and units."""
    axes = f"{volume.lead_axes}YX"
    in_space = "pixel" if volume.unit == "units" else volume.unit
    units = [("s" if a == "T" else in_space) if a in volume.steps else "pixel" for a in axes]
    scale = [volume.steps.get(axis, 1.0) for axis in axes]
    return {"axis_labels": list(axes.lower()), "scale": scale, "units": units}


def place_like(layer: Layer, model: Layer) -> None:
    """Move a layer exactly over another."""
    for name, value in placement(model).items():
        setattr(layer, name, value)


def placement(layer: Layer) -> dict[str, Any]:
    """Return the keywords that put a new layer exactly over this one."""
    affine = layer.affine.affine_matrix.copy()
    return {"affine": affine, **{name: getattr(layer, name) for name in _PLACEMENT}}


def shown_index(viewer: ViewerModel, layer: Layer) -> int:
    """Return the index in its group of the image that a layer shows."""
    lead = plane_shape(layer)[:-2]
    if not lead:
        return 0
    place = np.round(layer.world_to_data(viewer.dims.point)[: len(lead)]).astype(int)
    return int(np.ravel_multi_index(tuple(place), lead, mode="clip"))


def go_to(viewer: ViewerModel, layer: Layer, index: int) -> None:
    """Bring the image of this index on screen."""
    lead = plane_shape(layer)[:-2]
    if lead:
        world = layer.data_to_world([*np.unravel_index(index, lead), 0, 0])
        first = viewer.dims.ndim - layer.ndim
        for axis in range(len(lead)):
            viewer.dims.set_point(first + axis, world[axis])


def look_at(viewer: ViewerModel, point: Any) -> None:
    """Put a (y, x) point of the world into the middle of the canvas."""
    viewer.scene.camera.center = (0, *point)


def check_fits(layer: Layer, source: Layer) -> None:
    """Raise an error unless a layer lies pixel for pixel over the images."""
    if plane_shape(layer) != plane_shape(source):
        raise CosegError(
            f"The layer '{layer.name}' has shape {plane_shape(layer)}, but the images in "
            f"'{source.name}' have {plane_shape(source)}."
        )
