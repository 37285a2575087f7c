"""One image layer with the layers made from it. Layers are known by identity, never by name."""

import weakref
from collections.abc import Callable, Container, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Labels, Layer

from napari_coseg.arrays import Packed, painted_over
from napari_coseg.io.exports import OBJECT, default_name
from napari_coseg.learned import Learned
from napari_coseg.steps import GIVEN_TO, UPSTREAM, Given
from napari_coseg.ui import layers
from napari_coseg.ui.outputs import STYLES
from napari_coseg.ui.stacks import MapStack

PAINT_KINDS = {"side": "side paint", "masks": "masks paint"}
"""The stage layers whose paint feeds the pipeline, and as what."""


@lru_cache(maxsize=1024)
def _as_values(paint: Packed) -> Packed:
    return Packed.of(painted_over(np.zeros(paint.shape, np.uint8), paint))


@lru_cache(maxsize=1024)
def _edited(mask: Packed, paint: Packed | None) -> Packed:
    return Packed.of(painted_over(mask.unpack(), paint)) if paint else mask


class Workspace:
    """Holds what belongs to a group for as long as its layer is in the viewer."""

    def __init__(
        self, viewer: ViewerModel, source: Layer, on_paint: Callable[["Workspace"], None]
    ) -> None:
        self._viewer, self.source, self._tell_of_paint = weakref.ref(viewer), source, on_paint
        self.shape = layers.plane_shape(source)
        self.group = layers.group_of(source)
        self.lead = self.shape[:-2]
        self.layers: dict[str, Layer] = {}
        self._stacks: dict[str, MapStack] = {}
        self.stand_ins: dict[str, Layer] = {}
        """The user's own layers, by the kind of map that they supply."""
        self.made_from: dict[str, object] = {}
        """For each complete layer, the state of its inputs when it was made."""
        self.accepted: dict[int, Packed] = {}
        """Locked masks. An empty one marks an image that does not hold the object."""
        self.set_aside: dict[int, Packed] = {}
        """The brush edits of images so marked, for when the mark is taken back."""
        self.confidences: dict[int, float] = {}
        self.strangers: set[int] = set()
        """The images whose masks were emptied, since they seem to lack the object."""
        self.present: dict[int, Packed] = {}
        """Those of which the user says otherwise, each with a map of one pixel."""
        self.class_names = {OBJECT: default_name(OBJECT)}
        self.learned: Learned | None = None

    @property
    def viewer(self) -> ViewerModel:
        viewer = self._viewer()
        assert viewer is not None
        return viewer

    @property
    def shown(self) -> int:
        """The index of the image on screen."""
        return layers.shown_index(self.viewer, self.source)

    def is_of(self, layer: Layer | None) -> bool:
        """Say whether this is the workspace of a layer, whose data has kept its shape."""
        return layer is self.source and self.shape == layers.plane_shape(self.source)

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

    def given(self) -> dict[str, dict[int, Packed]]:
        """Return all that the user has painted or accepted, as the pipeline takes it."""
        strokes = {index: _as_values(paint) for index, paint in self.paint("strokes").items()}
        paint = {kind: self.paint(name) for name, kind in PAINT_KINDS.items()}
        edits = self.paint("refine")
        accepted = {i: _edited(mask, edits.get(i)) for i, mask in self.accepted.items()}
        return {**paint, "strokes": strokes, "accepted": accepted, "present": dict(self.present)}

    def freeze_stand_ins(self, stages: Container[str] = UPSTREAM) -> Callable[[], Given]:
        """Check these stages' stand-ins. Return a function that reads them, on any thread."""
        frozen, group, lead = {}, self.group, self.lead
        for kind, layer in self.stand_ins.items():
            if GIVEN_TO[kind] in stages:
                layers.check_fits(layer, self.source)
                frozen[kind] = layers.frozen_data(layer)
        return lambda: {k: layers.read_stand_in(k, data, lead, group) for k, data in frozen.items()}

    def reread(self) -> None:
        """Take the source's data and calibration as they are now. Its shape must be the same."""
        self.group = layers.group_of(self.source)
        for name, stack in self._stacks.items():
            stack.group = self.group
            layers.place_like(self.layers[name], self.source)

    def yield_to_strokes(self, before: Mapping[int, Packed], now: Mapping[int, Packed]) -> None:
        """Remove the brush edits that lie under new strokes, since a stroke is law."""
        stack = self.stack("refine")
        for index, paint in self.paint("refine").items():
            if (
                stack
                and index in now
                and now[index] != before.get(index)
                and index not in self.accepted
            ):
                strokes, edits = now[index].unpack(), paint.unpack()
                edits[
                    (strokes > 0) & (strokes != (before[index].unpack() if index in before else 0))
                ] = 0
                stack.set_paint(index, Packed.of(edits) if edits.any() else None)
                self.layers["refine"].refresh()

    def go_to(self, index: int) -> None:
        """Bring an image on screen."""
        if self.lead:
            place = np.zeros(self.source.ndim)
            place[:-2] = np.unravel_index(index, self.lead)
            world = self.source.data_to_world(place)
            first = self.viewer.dims.ndim - self.source.ndim
            for axis in range(len(self.lead)):
                self.viewer.dims.set_point(first + axis, world[axis])

    def layer(self, name: str) -> Layer:
        """Return an output's layer, adding an empty one if there is none."""
        if self.stack(name) is None:
            output = STYLES[name]
            stack = MapStack(self.group, self.lead, output.dtype, labels=output.kind is Labels)
            stack.on_write, stack.names = self._on_paint, self.class_names
            plain: dict[str, Any] = (
                {} if stack.labels else {"rgb": False, "contrast_limits": (0, 255)}
            )
            title = f"{self.source.name} {output.title}"
            layer = output.kind(stack, name=title, **plain, **layers.placement(self.source))
            for attribute, value in output.look.items():
                setattr(layer, attribute, value)
            layer.events.data.connect(self._on_paint)
            for other, older in self.layers.items():
                if output.covers and STYLES[other].covers:
                    older.visible = False
            self.layers[name], self._stacks[name] = layer, stack
            self._add_below_strokes(layer)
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

    def _on_paint(self) -> None:
        self._tell_of_paint(self)

    def _add_below_strokes(self, layer: Layer) -> None:
        """Add a layer without taking the brush out of the user's hand."""
        everything, strokes = self.viewer.layers, self.layers.get("strokes")
        active = everything.selection.active
        if strokes is None or strokes is layer:
            everything.append(layer)
        else:
            mode = strokes.mode
            everything.insert(everything.index(strokes), layer)
            if active is strokes:
                everything.selection.active = strokes
                strokes.mode = mode

    def _shows_one_image(self) -> bool:
        dims = self.viewer.dims
        return set(dims.displayed) == {dims.ndim - 2, dims.ndim - 1}
