"""Open napari from the command line."""

from pathlib import Path

import napari

from napari_coseg.io.projects import Project
from napari_coseg.ui.saving import saver_of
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


def show_project(project: Project, path: Path) -> None:
    """Open a project that was read from `path`, a file or a run's folder, ready for strokes."""
    viewer = napari.Viewer()
    saver_of(session_of(viewer)).show(project, path)
    viewer.window.add_plugin_dock_widget(PLUGIN, "Co-segment")[1].show_step("Correct")
    napari.run()
