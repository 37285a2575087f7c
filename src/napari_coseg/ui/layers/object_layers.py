"""What is drawn of the objects besides their labels: tracks, and a ring around the selected one."""

import numpy as np
from napari.components import ViewerModel
from napari.layers import Layer, Points, Tracks

from napari_coseg.document.objects import Objects
from napari_coseg.images.group import ImageGroup
from napari_coseg.ui.layers import sources


class ObjectLayers:
    """A layer that the user deletes comes back when it next has something to show."""

    def __init__(self, source: Layer) -> None:
        self._source = source
        self.tracks: Tracks | None = None
        self.ring: Points | None = None

    def draw_tracks(self, viewer: ViewerModel, group: ImageGroup, objects: Objects) -> None:
        """Show the path of each object through a time-lapse."""
        volume = group[0].volume
        is_time_lapse = volume and volume.lead_axes in ("T", "TZ") and volume.size_of("T") > 1
        if not is_time_lapse or group[-1].volume is not volume:
            return
        found = zip(objects.rows, objects.places, strict=True)
        points = np.array([[row["label"], *group[at.image].place, at.y, at.x] for row, at in found])
        if self.tracks in viewer.layers and self.tracks is not None:
            self.tracks.visible = self.tracks.visible and bool(len(points))
            if len(points):
                self.tracks.data = points
        elif len(points):
            name = f"{self._source.name} tracks"
            self.tracks = Tracks(points, name=name, **sources.placement(self._source))
            _add_unselected(viewer, self.tracks)

    def mark(
        self, viewer: ViewerModel, group: ImageGroup, objects: Objects, row: int | None
    ) -> None:
        """Put the ring around the object of a row, and bring that into view."""
        if self.ring not in viewer.layers or self.ring is None:
            if row is None:
                return
            look = {"face_color": "transparent", "border_color": "white", "border_width": 0.04}
            placement = sources.placement(self._source)
            self.ring = Points(name="selected object", ndim=self._source.ndim, **look, **placement)
            self.ring.editable = False
            _add_unselected(viewer, self.ring)
        if row is None:
            self.ring.data = np.zeros((0, self.ring.ndim))
            return
        at = objects.places[row]
        lead = sources.plane_shape(self._source)[:-2]
        point = [*(np.unravel_index(at.image, lead) if lead else ()), at.y, at.x]
        self.ring.data, self.ring.size = [point], 1.4 * at.width + 8
        self.ring.selected_data = set()
        low, high = self._source.corner_pixels[:, -2:]
        if not ((low <= point[-2:]) & (point[-2:] <= high)).all():
            sources.look_at(viewer, self._source.data_to_world(point)[-2:])


def _add_unselected(viewer: ViewerModel, layer: Layer) -> None:
    active = viewer.layers.selection.active
    mode = getattr(active, "mode", None)
    viewer.add_layer(layer)
    if active is not None:
        viewer.layers.selection.active, active.mode = active, mode
