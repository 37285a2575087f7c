"""A widget that makes one group of several layers, or of a layer whose axes need naming."""

from dataclasses import replace

import napari.viewer
import numpy as np
from magicgui import widgets
from napari.layers import Image, Layer

from napari_coseg.errors import CosegError, counted
from napari_coseg.images.group import ImageGroup, from_volume
from napari_coseg.images.volume import LazyArray, Volume, parse_channels
from napari_coseg.io.readers import open_group
from napari_coseg.ui.layers import sources
from napari_coseg.ui.layers.image_layers import photo_layer
from napari_coseg.ui.widgets import controls
from napari_coseg.ui.widgets.panel import Panel


class CombineWidget(Panel):
    """Each button adds a lazy layer and makes it the one to co-segment."""

    def __init__(self, viewer: napari.viewer.Viewer) -> None:
        super().__init__(viewer)
        self.axes = widgets.LineEdit(
            label="Axes",
            tooltip=controls.tooltip(
                "A letter for each axis: T, Z, C (channels), Y, X, or I for any other."
            ),
        )
        self.channels = widgets.LineEdit(
            label="Channels", tooltip=controls.tooltip("Counted from 0, such as 0,2. Empty is all.")
        )
        self.as_images = self.button(
            "Selected layers as one group", self._as_images, "Their planes, one after the other."
        )
        self.as_channels = self.button(
            "Selected layers as channels", self._as_channels, "They must have the same shape."
        )
        self.as_told = self.button(
            "Selected layer with these axes", self._as_told, "Name its axes, or choose channels."
        )
        self.apart = self.button(
            "Selected layer as separate files",
            self._apart,
            "Undo the joining of files by their names.",
        )
        fields = widgets.Container(widgets=[self.axes, self.channels])
        fields.margins = (0, 0, 0, 0)
        self.lay_out([self.as_images, self.as_channels, fields, self.as_told, self.apart])

    def _selected(self, least: int) -> list[Layer]:
        everything = self.session.viewer.layers
        selected = [x for x in everything if isinstance(x, Image) and x in everything.selection]
        if len(selected) < least:
            raise CosegError(f"Select at least {counted(least, 'image layer')} in the list.")
        return selected

    def _add(self, group: ImageGroup, name: str) -> Layer:
        layer = self.session.viewer.add_layer(Layer.create(*photo_layer(group, name)))
        self.session.choose(layer)
        return layer

    def _as_images(self) -> None:
        selected = self._selected(2)
        group = [member for layer in selected for member in sources.group_of(layer)]
        if len({member.name for member in group}) < len(group) or not group[0].path:
            volumes = (replace(sources.volume_of(x), name=x.name, path=None) for x in selected)
            group = [
                replace(member, name=f"{volume.name}_{member.name}") if member.place else member
                for volume in volumes
                for member in from_volume(volume)
            ]
        self._add(group, "group")

    def _as_channels(self) -> None:
        first, *others = selected = self._selected(2)
        for layer in others:
            sources.check_fits(layer, first)
        volumes = [sources.volume_of(layer) for layer in selected]
        if all(volume.data is volumes[0].data for volume in volumes):  # Channels of one file.
            merged = replace(
                volumes[0], channels=tuple(c for v in volumes for c in v.channels or ())
            )
        else:
            one, count = volumes[0], sum(v.plane((0,) * len(v.lead)).shape[2] for v in volumes)
            shape = (*one.lead, *one.shape, count)
            data = LazyArray(
                shape, np.float32, lambda key: np.dstack([v.plane(key[:-3]) for v in volumes])
            )
            merged = Volume(data, f"{one.lead_axes}YXC", first.name, steps=one.steps, unit=one.unit)
        sources.place_like(self._add(from_volume(merged), f"{first.name} merged"), first)

    def _apart(self) -> None:
        source = self._selected(1)[0]
        volumes = dict.fromkeys(member.volume for member in sources.group_of(source))
        files = [path for volume in volumes if volume and volume.is_joined for path in volume.files]
        if not files:
            raise CosegError(f"The images of '{source.name}' were not joined by their names.")
        self._add(open_group(files, separate_files=True), f"{source.name} files")

    def _as_told(self) -> None:
        source = self._selected(1)[0]
        volume = sources.volume_of(source, self.axes.value.strip() or None)
        volume = volume.as_told(None, parse_channels(self.channels.value))
        chosen = "".join(f" c{channel}" for channel in volume.channels or ())
        added = self._add(from_volume(volume), f"{volume.stem} {volume.axes}{chosen}")
        kept = [axis for axis, letter in enumerate(volume.axes) if letter not in "CS"]
        if added.ndim == source.ndim:  # Its own axis labels, scale and units stand.
            added.translate, added.rotate, added.affine = (
                source.translate,
                source.rotate,
                source.affine,
            )
        elif added.ndim == len(kept) and source.ndim == len(volume.axes):
            added.translate = source.translate[kept]
