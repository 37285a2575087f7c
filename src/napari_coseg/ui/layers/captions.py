"""Show the name of the file on screen as the user steps through a stack."""

import weakref

from napari.components import ViewerModel

from napari_coseg.ui.layers.sources import shown_index
from napari_coseg.ui.layers.stacks import ImageStack

_LIST_EVENTS = ("inserted", "removed", "reordered")
_captioned: weakref.WeakValueDictionary[int, ViewerModel] = weakref.WeakValueDictionary()


def show_file_names(viewer: ViewerModel) -> None:
    """Caption the canvas whenever one of our stacks is in view. A second call does nothing."""
    if id(viewer) in _captioned:
        return
    _captioned[id(viewer)] = viewer
    reference, last = weakref.ref(viewer), ""

    def update() -> None:
        nonlocal last
        if (viewer := reference()) is None:
            return
        caption = ""
        for layer in viewer.layers:
            layer.events.visible.connect(update)
            if isinstance(layer.data, ImageStack) and layer.visible:
                index, group = shown_index(viewer, layer), layer.data.group
                name = group[index].name.encode(errors="replace").decode()
                caption = f"{name}  ({index + 1} of {len(group)})"
        overlay = viewer.canvas.overlays.text
        if caption != last and (overlay.text == last or not overlay.visible):  # Else another's.
            overlay.text, overlay.visible, last = caption, bool(caption), caption

    for event in (viewer.dims.events.point, *map(viewer.layers.events.__getitem__, _LIST_EVENTS)):
        event.connect(update, position="last")
    update()
