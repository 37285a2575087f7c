"""From napari's layers to groups and maps, and where a result layer belongs."""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Layer

from napari_coseg.arrays import Array, Bytes, Packed, resize
from napari_coseg.errors import CosegError
from napari_coseg.group import ImageGroup, Member, as_rgb
from napari_coseg.io.maps import at_working_size
from napari_coseg.ui.stacks import MapStack, Stack

MOST_SUPERPIXELS = 20_000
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
    data, shape = data_of(layer), plane_shape(layer)
    if isinstance(data, Stack) and not isinstance(data, MapStack):
        return data.group

    def member(place: tuple[int, ...]) -> Member:
        name = "_".join(str(i).zfill(len(str(n))) for i, n in zip(place, shape, strict=False))
        return Member(
            name or "0",
            (shape[-2], shape[-1]),
            lambda size: resize(as_rgb(np.asarray(data[place])), size),
        )

    return [member(place) for place in np.ndindex(shape[:-2])]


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


def check_fits(layer: Layer, source: Layer) -> None:
    """Raise an error unless a layer lies pixel for pixel over the images."""
    if plane_shape(layer) != plane_shape(source):
        raise CosegError(
            f"The layer '{layer.name}' has shape {plane_shape(layer)}, but the images in "
            f"'{source.name}' have {plane_shape(source)}."
        )


def read_stand_in(
    kind: str, data: Any, lead: tuple[int, ...], group: ImageGroup
) -> dict[int, Packed]:
    """Return a user's layer as the pipeline takes a map of that kind."""

    def planes() -> Iterator[Array]:
        for member, place in zip(group, np.ndindex(lead), strict=True):
            plane = np.asarray(data[place])[: member.shape[0], : member.shape[1]]
            yield plane[..., :3].max(2) if plane.ndim == 3 else plane

    maps = [at_working_size(plane) for plane in planes()]
    if kind == "saliency":  # Any range will do: the whole layer's becomes 0..255.
        finite = (values[np.isfinite(values)] for values in map(Packed.unpack, maps))
        ranges = np.array([(v.min(initial=0), v.max(initial=0)) for v in finite], float)
        low, high = ranges.min(), ranges.max()
        high = 1 if low == 0 and high <= 1 else high
        maps = [Packed.of(_scaled(packed.unpack(), low, high)) for packed in maps]
    elif kind == "side":
        for packed in maps:
            if not np.isin(packed.unpack(), (0, 1, 2)).all():
                raise CosegError(
                    "Side information may hold only 0 (missing), 1 (background) and 2 (foreground)."
                )
    elif kind == "superpixels":
        for packed in maps:
            if (count := len(np.unique(packed.unpack()))) > MOST_SUPERPIXELS:
                raise CosegError(
                    f"An image has {count} superpixels; the limit is {MOST_SUPERPIXELS}."
                )
    return dict(enumerate(maps))


def _scaled(values: Array, low: float, high: float) -> Bytes:
    scaled = (np.nan_to_num(values.astype(np.float32), nan=low) - low) / (high - low)
    return np.asarray((255 * scaled.clip(0, 1)).round(), np.uint8)
