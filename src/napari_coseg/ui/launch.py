"""Open napari from the command line."""

import napari

from napari_coseg.ui.session import session_of

PLUGIN = "napari-coseg"


def show_demo() -> None:
    """Open the sample and the widget, and press Run."""
    viewer = napari.Viewer()
    viewer.open_sample(PLUGIN, "motorcycle")
    viewer.dims.set_current_step(0, 0)
    viewer.window.add_plugin_dock_widget(PLUGIN, "Co-segment")
    session_of(viewer).run("refine")
    napari.run()
