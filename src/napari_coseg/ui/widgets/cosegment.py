"""The one-button widget."""

from pathlib import Path

import napari.viewer
from magicgui import widgets
from qtpy.QtWidgets import QFileDialog

from napari_coseg.ui.widgets import controls
from napari_coseg.ui.widgets.panel import Panel


class CosegmentWidget(Panel):
    """Choose a layer, press Run, get masks."""

    def __init__(self, viewer: napari.viewer.Viewer) -> None:
        super().__init__(viewer)
        self.run_button = self.button(
            "Run",
            lambda: self.session.run("refine", reread=True),
            "Mask what the images have in common. What you have painted is kept.",
        )
        self.save_button = self.button(
            "Save masks…", self._save, "Write a PNG mask for each image, at its own name and size."
        )
        self.correct_button = self.button(
            "Correct…",
            lambda: self.session.viewer.window.add_plugin_dock_widget("napari-coseg", "Correct"),
            "Open the widget for strokes, review, projects and export.",
        )
        self.preset = controls.PresetControl(self.session)
        self.options_box = self.form(self.preset, "masks.method", "saliency.model", "refine.method")
        self.more = widgets.CheckBox(text="Options")
        self.more.changed.connect_setattr(self.options_box, "visible", maxargs=1)
        self.lay_out(
            [self.form(self.images), controls.row(self.run_button, self.cancel_button)],
            [controls.row(self.correct_button, self.save_button), self.more, self.options_box],
        )
        self.options_box.visible = False

    def sync(self) -> None:
        super().sync()
        state = self.session.state("refine")
        self.run_button.enabled = state != "running"
        self.save_button.enabled = state != "missing" and not self.session.busy

    def _save(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self.native, "Folder for the masks"):
            self.saver.export("png", Path(folder))
