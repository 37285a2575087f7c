"""The Shapes layer on which the user draws a box around an object."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from napari.layers import Layer, Shapes

from napari_coseg.document.annotations import Box
from napari_coseg.document.labels import OBJECT
from napari_coseg.ui.layers import sources
from napari_coseg.ui.layers.outputs import STROKE_COLOURS

Boxes = Mapping[int, tuple[Box, ...]]
_SMALLEST = 2
"""A click without a drag leaves a rectangle of no size, which is no box."""


class BoxLayer:
    """Shows the document's boxes, and tells which the user has added, moved or deleted."""

    def __init__(self, source: Layer, on_change: Callable[[], None]) -> None:
        self._lead, self._on_change = sources.plane_shape(source)[:-2], on_change
        self.layer = Shapes(
            ndim=len(self._lead) + 2,
            name=f"{source.name} boxes",
            features={"number": np.zeros(0, int), "teaches": np.zeros(0, bool)},
            feature_defaults={"number": OBJECT, "teaches": True},
            face_color="transparent",
            edge_width=max(1, max(sources.plane_shape(source)[-2:]) // 400),
            **sources.placement(source),
        )
        self.layer.events.data.connect(self._changed)
        self.drawn: Boxes = {}

    def set_next(self, number: int, teaches: bool) -> None:
        """Say what the boxes that are drawn from now on stand for."""
        self.layer.selected_data = set()
        self.layer.feature_defaults = {"number": number, "teaches": teaches}
        self.layer.current_edge_color = STROKE_COLOURS[number - 1]

    def read(self) -> Boxes:
        """Return the boxes on the layer, by image."""
        found: dict[int, tuple[Box, ...]] = {}
        features = self.layer.features
        for corners, number, teaches in zip(
            self.layer.data, features["number"], features["teaches"], strict=False
        ):
            low, high = corners[:, -2:].min(0) + 0.5, corners[:, -2:].max(0) + 0.5
            if (high - low).min() >= _SMALLEST:
                place = corners[0, :-2].round().astype(int)
                index = int(np.ravel_multi_index(place, self._lead, "clip")) if self._lead else 0
                top, left, bottom, right = (round(float(side), 2) for side in (*low, *high))
                box = Box(top, left, bottom, right, int(number), bool(teaches))
                found[index] = (*found.get(index, ()), box)
        return found

    def draw(self, boxes: Boxes) -> None:
        """Show these boxes."""
        if boxes == self.drawn:
            return
        self.drawn = boxes
        flat = [(index, box) for index, own in boxes.items() for box in own]
        defaults = self.layer.feature_defaults.copy()
        with self.layer.events.data.blocker(self._changed):
            self.layer.selected_data = set()
            self.layer.data = []
            for index, box in flat:
                place = np.unravel_index(index, self._lead) if self._lead else ()
                top, left, bottom, right = np.subtract(box[:4], 0.5)
                corners = [(top, left), (top, right), (bottom, right), (bottom, left)]
                self.set_next(box.number, box.teaches)
                self.layer.add_rectangles([[*place, *corner] for corner in corners])
        self.set_next(int(defaults["number"][0]), bool(defaults["teaches"][0]))

    def _changed(self, event: Any) -> None:
        if event.action in ("added", "changed", "removed"):
            self._on_change()
