"""The Export step's controls for cut-outs."""

from typing import Any

from magicgui import widgets
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QColorDialog

from napari_coseg.cutout_options import CUTOUT_OPTIONS, Cutout
from napari_coseg.ui.widgets import controls

_PICKER_WIDTH = 60


class CutoutControls:
    """A control for each field of `Cutout`."""

    def __init__(self) -> None:
        self.edges = widgets.ComboBox(choices=CUTOUT_OPTIONS["edges"].choices, **_declared("edges"))
        self.crop = widgets.CheckBox(**_declared("crop"))
        low, high = map(int, CUTOUT_OPTIONS["margin"].limits)
        self.margin = widgets.SpinBox(min=low, max=high, enabled=False, **_declared("margin"))
        self.margin.label += " (pixels)"
        self.background = widgets.LineEdit(**_declared("background"))
        self.picker = widgets.PushButton(text="Pick…", tooltip="Choose the colour from a palette.")
        self.picker.max_width = _PICKER_WIDTH
        colour = controls.row(self.background, self.picker, label=self.background.label)
        self.rows: list[widgets.Widget] = [self.edges, self.crop, self.margin, colour]
        self.crop.changed.connect(self._crop_ticked)
        self.picker.changed.connect(self._pick)

    def options(self) -> Cutout:
        """Return what is chosen, or raise an error if the background is not a colour."""
        return Cutout(
            edges=self.edges.value,
            crop=self.crop.value,
            margin=self.margin.value if self.crop.value else 0,
            background=self.background.value,
        )

    def _crop_ticked(self, is_ticked: bool) -> None:
        self.margin.enabled = is_ticked

    def _pick(self) -> None:
        colour = QColorDialog.getColor(QColor("white"), self.picker.native, "Background")
        if colour.isValid():
            self.background.value = colour.name()


def _declared(name: str) -> dict[str, Any]:
    option = CUTOUT_OPTIONS[name]
    help = f"{option.help} It is {option.allowed}." if name == "background" else option.help
    return {"value": option.default, "label": option.label, "tooltip": controls.tooltip(help)}
