"""The layers made from one image layer. They are known by identity, never by name."""

import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from napari.components import ViewerModel
from napari.layers import Labels, Layer

from napari_coseg.arrays import Packed
from napari_coseg.images.group import ImageGroup
from napari_coseg.ui.layers import sources
from napari_coseg.ui.layers.outputs import STYLES, class_colormaps
from napari_coseg.ui.layers.stacks import MapStack


class Callbacks(NamedTuple):
    """What the layers call."""

    painted: Callable[[Layer], None]
    """With the source layer."""
    undo: Callable[[], None]
    redo: Callable[[], None]
    warn: Callable[[str], None]


class ResultLayers(Mapping[str, Layer]):
    """The layers that are in the viewer, by the name of their output."""

    def __init__(
        self, viewer: ViewerModel, source: Layer, group: ImageGroup, callbacks: Callbacks
    ) -> None:
        self._viewer, self._source, self._group = weakref.ref(viewer), source, group
        self._callbacks = callbacks
        self._layers: dict[str, Layer] = {}
        self._stacks: dict[str, MapStack] = {}
        self._coloured: dict[str, Mapping[int, str]] = {}
        self.is_dragging = False
        """Whether the mouse is down on one of the layers, so that a stroke may still go on."""

    def __getitem__(self, output: str) -> Layer:
        return self._layers[output]

    def __iter__(self) -> Iterator[str]:
        return iter(self._layers)

    def __len__(self) -> int:
        return len(self._layers)

    def add(self, output: str) -> None:
        """Add an empty layer."""
        style, lead = STYLES[output], sources.plane_shape(self._source)[:-2]
        stack = MapStack(self._group, lead, style.dtype, labels=style.kind is Labels)
        stack.on_write, stack.is_masks = self._painted, output in ("masks", "refine")
        plain: dict[str, Any] = {} if stack.labels else {"rgb": False, "contrast_limits": (0, 255)}
        title = f"{self._source.name} {style.title}"
        layer = style.kind(stack, name=title, **plain, **sources.placement(self._source))
        for attribute, value in style.look.items():
            setattr(layer, attribute, value)
        if stack.labels:
            layer.brush_size = max(3, round(max(stack.shape[-2:]) / 100))
            # napari's keys then step through the document's history, not the layer's.
            layer.undo, layer.redo = self._callbacks.undo, self._callbacks.redo
        layer.mouse_drag_callbacks.append(self._during_drag)
        layer.events.data.connect(self._painted)
        self._layers[output], self._stacks[output] = layer, stack
        self._coloured.pop(output, None)
        self.bring_into_view(output)
        self._add_below_strokes(layer)

    def bring_into_view(self, output: str) -> None:
        """Show a layer, if it is there, and hide those that would lie over it."""
        if output not in self._layers:
            return
        for other, layer in self._layers.items():
            if other == output or (STYLES[output].covers and STYLES[other].covers):
                layer.visible = other == output

    def colour_classes(self, chosen: Mapping[int, str]) -> None:
        """Give the classes the colours that the user has chosen."""
        for output in {"refine", "strokes"} & self._layers.keys():
            if self._coloured.get(output, {}) != chosen:
                self._coloured[output] = chosen
                self._layers[output].colormap = class_colormaps(chosen)[output]

    def release(self, layer: Layer) -> set[str]:
        """Let go of a layer, and return the names of the outputs that it held."""
        outputs = {name for name, own in self._layers.items() if own is layer}
        for name in outputs:
            self._stacks.pop(name).on_write = lambda: None
            del self._layers[name]
            for method in ("undo", "redo"):
                vars(layer).pop(method, None)
        return outputs

    def put(self, output: str, index: int, values: Packed | None) -> None:
        """Set or remove one image's result."""
        stack = self._stacks[output]
        if stack.results.get(index) != values:
            stack.put(index, values)
            if self._is_in_view(index):
                self._layers[output].refresh()

    def paint(self, output: str) -> dict[int, Packed] | None:
        """Return the paint on a layer. Data that someone has assigned to it is taken over as paint.

        If that data does not fit, the layer is left to its new owner, and None is returned.
        """
        layer, stack = self._layers[output], self._stacks[output]
        if layer.data is not stack:
            values = np.asarray(layer.data) if layer.data.shape == stack.shape else None
            if values is None or not np.array_equal(values, values.astype(stack.dtype)):
                self.release(layer)
                self._callbacks.warn(
                    f"The new data of '{layer.name}' has another shape, or labels past 255. "
                    "The layer is now yours, and no run will change it."
                )
                return None
            stack[...] = values
            layer.data = stack
        return stack.paint()

    def set_paint(self, output: str, paint: Mapping[int, Packed | None]) -> None:
        """Replace or remove some images' paint."""
        for index, packed in paint.items():
            self._stacks[output].set_paint(index, packed)
        if paint:
            self._layers[output].refresh()

    def name_classes(self, names: Mapping[int, str]) -> None:
        """Tell the layers what their labels stand for, which their writers need."""
        for stack in self._stacks.values():
            stack.names = dict(names)

    def follow_source(self, group: ImageGroup) -> None:
        """Take the source's images and placement as they are now."""
        self._group = group
        for output, stack in self._stacks.items():
            stack.group = group
            sources.place_like(self._layers[output], self._source)

    def _during_drag(self, _: Layer, event: Any) -> Iterator[None]:
        self.is_dragging = True
        try:
            yield
            while event.type == "mouse_move":
                yield
        finally:
            self.is_dragging = False

    def _painted(self) -> None:
        self._callbacks.painted(self._source)

    def _add_below_strokes(self, layer: Layer) -> None:
        """Add a layer without taking the brush out of the user's hand."""
        everything, strokes = self._live_viewer().layers, self._layers.get("strokes")
        active = everything.selection.active
        if strokes is None or strokes is layer:
            everything.append(layer)
            return
        mode = strokes.mode
        everything.insert(everything.index(strokes), layer)
        if active is strokes:
            everything.selection.active = strokes
            strokes.mode = mode

    def _is_in_view(self, index: int) -> bool:
        viewer = self._live_viewer()
        shows_one_image = set(viewer.dims.displayed) == {viewer.dims.ndim - 2, viewer.dims.ndim - 1}
        return not shows_one_image or index == sources.shown_index(viewer, self._source)

    def _live_viewer(self) -> ViewerModel:
        viewer = self._viewer()
        assert viewer is not None
        return viewer
