"""One image layer with the layers made from it. Layers are known by identity, never by name."""

import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Labels, Layer

from napari_coseg.arrays import Packed
from napari_coseg.ui import layers
from napari_coseg.ui.outputs import OUTPUTS
from napari_coseg.ui.stacks import MapStack


class Workspace:
    """Holds what belongs to a group for as long as its layer is in the viewer."""

    def __init__(self, viewer: ViewerModel, source: Layer, on_paint: Callable[[], None]) -> None:
        self._viewer, self.source, self._on_paint = weakref.ref(viewer), source, on_paint
        self.data = source.data
        self.group = layers.group_of(source)
        self.lead = layers.plane_shape(source)[:-2]
        self.layers: dict[str, Layer] = {}
        self._stacks: dict[str, MapStack] = {}
        self.stand_ins: dict[str, Layer] = {}
        """The user's own layers, by the kind of map that they supply."""
        self.made_from: dict[str, object] = {}
        """For each complete layer, the state of its inputs when it was made."""

    @property
    def viewer(self) -> ViewerModel:
        viewer = self._viewer()
        assert viewer is not None
        return viewer

    @property
    def shown(self) -> int:
        """The index of the image on screen."""
        return layers.shown_index(self.viewer, self.source)

    def stack(self, name: str) -> MapStack | None:
        """Return the data of an output's layer, if it has one.

        Data that someone has assigned to the layer is taken over as paint.
        """
        layer = self.layers.get(name)
        if layer is None:
            return None
        stack = self._stacks[name]
        if layer.data is not stack:
            if layer.data.shape != stack.shape:
                self.forget(layer)
                return None
            stack[...] = np.asarray(layer.data)
            layer.data = stack
        return stack

    def paint(self, name: str) -> dict[int, Packed]:
        """Return what the user has painted on an output's layer."""
        stack = self.stack(name)
        return {} if stack is None else stack.paint()

    def layer(self, name: str) -> Layer:
        """Return an output's layer, adding an empty one if there is none."""
        if self.stack(name) is None:
            output = OUTPUTS[name]
            stack = MapStack(self.group, self.lead, output.dtype, labels=output.kind is Labels)
            stack.on_write = self._on_paint
            plain: dict[str, Any] = (
                {} if stack.labels else {"rgb": False, "contrast_limits": (0, 255)}
            )
            title = f"{self.source.name} {output.title}"
            layer = output.kind(stack, name=title, **plain, **layers.placement(self.source))
            for attribute, value in output.look.items():
                setattr(layer, attribute, value)
            layer.events.data.connect(self._on_paint)
            for other, older in self.layers.items():
                older.visible &= not (output.covers and OUTPUTS[other].covers)
            self.layers[name], self._stacks[name] = layer, stack
            self.viewer.add_layer(layer)
        return self.layers[name]

    def show(self, name: str, index: int, result: Packed) -> None:
        """Put one image's result into an output's layer."""
        layer, stack = self.layer(name), self._stacks[name]
        if stack.results.get(index) != result:
            stack.put(index, result)
            if index == self.shown or not self._shows_one_image():
                layer.refresh()

    def forget(self, layer: Layer) -> set[str]:
        """Let go of a layer, and return the names of the outputs that it held."""
        names = {name for name, own in self.layers.items() if own is layer}
        for name in names:
            self._stacks.pop(name).on_write = lambda: None
            self.made_from.pop(name, None)
            del self.layers[name]
        self.stand_ins = {kind: own for kind, own in self.stand_ins.items() if own is not layer}
        return names

    def _shows_one_image(self) -> bool:
        dims = self.viewer.dims
        return set(dims.displayed) == {dims.ndim - 2, dims.ndim - 1}
