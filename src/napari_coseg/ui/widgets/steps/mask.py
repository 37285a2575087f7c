"""The first step: mask the group, or bring masks from elsewhere."""

from pathlib import Path

from magicgui import widgets
from qtpy.QtWidgets import QFileDialog

from napari_coseg.io.learned_file import read_learned
from napari_coseg.ui import opening
from napari_coseg.ui.widgets import controls
from napari_coseg.ui.widgets.panel import Panel


class MaskStep:
    """One button does it; the rest is folded away."""

    def __init__(self, panel: Panel) -> None:
        self._panel, session = panel, panel.session
        run = panel.button(
            "Run",
            lambda: session.run("refine", reread=True),
            "Mask what the images have in common. All that you have drawn is kept.",
        )
        self.outlines = widgets.CheckBox(text="Outlines", tooltip="Show masks as outlines.")
        self.outlines.changed.connect(self._show_outlines)
        self.preset = controls.PresetControl(session)
        settings = "saliency.object_width", "masks.threshold", "masks.method", "saliency.model"
        self.options = controls.column(
            panel.form(self.preset, *settings, "refine.method"),
            controls.row(
                panel.button("Add images…", self._add, "Add image files to this group."),
                panel.button(
                    "Remove image",
                    lambda: opening.remove_shown_image(session),
                    "Take the image on screen out of the group. Its file and your work on it stay.",
                ),
            ),
            controls.row(
                panel.button(
                    "Import masks…",
                    self._import,
                    "Bring in COCO JSON, YOLO, label images, class masks, Fiji ROIs or GeoJSON. "
                    "Choose the JSON or data.yaml, or any one file of a folder.",
                ),
                panel.button(
                    "Apply learned…", self._apply_learned, "Use what another group was taught."
                ),
            ),
        )
        self.more = widgets.CheckBox(text="More", tooltip="Show further options.")
        self.more.changed.connect(lambda: self.sync())
        self.page = controls.column(controls.row(run, self.outlines, self.more), self.options)

    def sync(self) -> None:
        session = self._panel.session
        self._panel.buttons["Run"].enabled = session.state("refine") != "running"
        self.options.native.setVisible(self.more.value)
        controls.show_value(self.outlines, bool(session.workspace and session.workspace.outlines))

    def _show_outlines(self, outlines: bool) -> None:
        if self._panel.session.workspace is not None:
            self._panel.workspace.show_outlines(outlines)

    def _add(self) -> None:
        names = QFileDialog.getOpenFileNames(self._panel.native, "Add images")[0]
        if names:
            opening.add_images(self._panel.session, [Path(name) for name in names])

    def _import(self) -> None:
        name = QFileDialog.getOpenFileName(self._panel.native, "Import masks", "", "")[0]
        if name:
            is_whole = Path(name).suffix.lower() in (".json", ".yaml", ".yml")
            opening.import_masks(self._panel.session, Path(name) if is_whole else Path(name).parent)

    def _apply_learned(self) -> None:
        kind = "Learned (*.safetensors)"
        name = QFileDialog.getOpenFileName(self._panel.native, "Apply learned", "", kind)[0]
        if name:
            with self._panel.session.editing() as document:
                document.apply_learned(read_learned(Path(name)))
