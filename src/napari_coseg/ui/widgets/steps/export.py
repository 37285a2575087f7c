"""The last step: write the results, or apply what was taught to more folders."""

from pathlib import Path

from magicgui import widgets
from qtpy.QtWidgets import QFileDialog

from napari_coseg.cutout_options import DEFAULT_CUTOUT
from napari_coseg.registry import PROJECT_EXPORTS
from napari_coseg.ui import more_folders
from napari_coseg.ui.widgets import controls
from napari_coseg.ui.widgets.panel import Panel
from napari_coseg.ui.widgets.steps.cutout_controls import CutoutControls


class ExportStep:
    """Writes the masks and objects as they are shown."""

    def __init__(self, panel: Panel) -> None:
        self._panel = panel
        formats = [(row.title, name) for name, row in PROJECT_EXPORTS.items()]
        self.format = widgets.ComboBox(choices=formats, label="Format")
        self.every = widgets.SpinBox(
            value=1,
            min=1,
            max=10**6,
            label="Every Nth frame",
            tooltip="For a video or a time-lapse.",
        )
        self.cutout = CutoutControls()
        fields = widgets.Container(widgets=[self.format, self.every, *self.cutout.rows])
        self.format.changed.connect(self._show_options)
        self._show_options()
        fields.margins = (0, 0, 0, 0)
        self.page = controls.column(
            fields,
            controls.row(
                panel.button(
                    "Export…", self._export, "Write this format, under the images' names."
                ),
                panel.button(
                    "Apply to more folders…",
                    self._apply_to_more,
                    "Mask a folder, or each of its subfolders, as this group was taught.",
                ),
            ),
        )

    def sync(self) -> None:
        session = self._panel.session
        for name in ("Export…", "Apply to more folders…"):
            self._panel.buttons[name].enabled = not session.busy
        volume = session.workspace.group[0].volume if session.workspace else None
        self.every.enabled = bool(volume and volume.size_of("T") > 1)

    def _show_options(self) -> None:
        for row in self.cutout.rows:
            row.visible = self.format.value == "cutouts"

    def _export(self) -> None:
        panel, form = self._panel, self.format.value
        suffix = Path(PROJECT_EXPORTS[form].default_name).suffix
        every = self.every.value if self.every.enabled else 1
        if suffix:
            path = panel.ask_for_file("Export", panel.suggested(suffix))
            if path:
                panel.saver.export(form, path, overwrite=True, every=every)
            return
        cutout = self.cutout.options() if form == "cutouts" else DEFAULT_CUTOUT
        folder = QFileDialog.getExistingDirectory(panel.native, "Export to a folder")
        if folder:
            panel.saver.export(form, Path(folder), every=every, cutout=cutout)

    def _apply_to_more(self) -> None:
        parent = self._panel.native
        self._panel.session.chosen()
        folder = QFileDialog.getExistingDirectory(parent, "A folder of images, or of such folders")
        out = folder and QFileDialog.getExistingDirectory(parent, "A folder for the results")
        if out:
            more_folders.apply(self._panel.session, Path(folder), Path(out))
