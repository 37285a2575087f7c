"""The user's own layers that stand in for a stage, and how they become the document's overrides."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from napari.layers import Image, Labels, Layer

from napari_coseg.arrays import Array, Bytes, Packed
from napari_coseg.document.annotations import Maps, OverrideName, Overrides
from napari_coseg.document.labels import BACKGROUND, OBJECT, UNMARKED
from napari_coseg.errors import CosegError
from napari_coseg.images.group import ImageGroup
from napari_coseg.io.maps import at_working_size
from napari_coseg.pipeline.clustering import MOST_SUPERPIXELS
from napari_coseg.ui.layers import sources
from napari_coseg.ui.layers.stacks import MapStack


class StandIns:
    """Which layer each override comes from. The override outlasts its layer."""

    def __init__(self, source: Layer) -> None:
        self._source = source
        self.layers: dict[OverrideName, Layer] = {}
        self.unread: set[OverrideName] = set()
        """Those whose layer is new, or has changed since it was read."""
        self._read: dict[OverrideName, Maps] = {}

    def link(self, name: OverrideName, layer: Layer | None, maps: Maps | None = None) -> None:
        """Take an override from a layer, or from none. `maps` is what the layer holds, if known."""
        self.layers.pop(name, None)
        self.unread.discard(name)
        if layer is not None:
            self.layers[name] = layer
            if maps is None:
                self.unread.add(name)
            else:
                self._read[name] = maps

    def names_of(self, layer: Layer) -> list[OverrideName]:
        """Return the overrides that come from a layer."""
        return [name for name, own in self.layers.items() if own is layer]

    def unlink_unless_in(self, overrides: Overrides) -> None:
        """Let go of the layers whose maps an undo has taken out of the document."""
        for name in self.layers.keys() - self.unread:
            if getattr(overrides, name) != self._read[name]:
                self.link(name, None)

    def reader(self, group: ImageGroup) -> Callable[[], dict[OverrideName, Maps]]:
        """Check the unread layers. Return a function that reads them as they are, on any thread."""
        frozen, lead = {}, sources.plane_shape(self._source)[:-2]
        for name in self.unread:
            sources.check_fits(self.layers[name], self._source)
            frozen[name] = sources.frozen_data(self.layers[name])
        return lambda: {name: _read(name, data, lead, group) for name, data in frozen.items()}

    def as_layer(self, name: OverrideName, maps: Maps, group: ImageGroup) -> Layer:
        """Return a hidden layer that shows a stored override, and link it."""
        lead = sources.plane_shape(self._source)[:-2]
        is_image = name in ("saliency", "depth")
        stack = MapStack(group, lead, next(iter(maps.values())).dtype, labels=name != "saliency")
        stack.results = dict(maps)
        keywords = {"name": f"own {name}", "visible": False, **sources.placement(self._source)}
        layer = Image(stack, rgb=False, **keywords) if is_image else Labels(stack, **keywords)
        self.link(name, layer, maps)
        return layer


def _read(name: OverrideName, data: Any, lead: tuple[int, ...], group: ImageGroup) -> Maps:
    def planes() -> Iterator[Array]:
        for member, place in zip(group, np.ndindex(lead), strict=True):
            plane = np.asarray(data[place])[: member.shape[0], : member.shape[1]]
            yield plane[..., :3].max(2) if plane.ndim == 3 else plane

    maps = [at_working_size(plane) for plane in planes()]
    is_scaled = isinstance(data, MapStack) and not data.labels and data.dtype == np.uint8
    if name == "saliency" and not is_scaled:
        maps = _as_probabilities(maps)
    for packed in maps:
        _check(name, packed.unpack())
    return dict(enumerate(maps))


def _as_probabilities(maps: list[Packed]) -> list[Packed]:
    """Any range will do: the whole layer's becomes 0..255."""
    finite = (values[np.isfinite(values)] for values in map(Packed.unpack, maps))
    ranges = np.array([(v.min(initial=0), v.max(initial=0)) for v in finite], float)
    low, high = ranges.min(), ranges.max()
    if low == 0 and high <= 1:
        high = 1
    return [Packed.of(_scaled(packed.unpack(), low, high)) for packed in maps]


def _scaled(values: Array, low: float, high: float) -> Bytes:
    scaled = (np.nan_to_num(values.astype(np.float32), nan=low) - low) / (high - low)
    return np.asarray((255 * scaled.clip(0, 1)).round(), np.uint8)


def _check(name: OverrideName, values: Array) -> None:
    if name == "side" and not np.isin(values, (UNMARKED, BACKGROUND, OBJECT)).all():
        raise CosegError(
            "Side information may hold only 0 (missing), 1 (background) and 2 (foreground)."
        )
    count = len(np.unique(values)) if name == "superpixels" else 0
    if count > MOST_SUPERPIXELS:
        raise CosegError(f"An image has {count} superpixels; the limit is {MOST_SUPERPIXELS}.")
