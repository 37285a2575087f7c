"""A widget for each stage: its settings, a layer to stand in for its input, and Run."""

from typing import Any

import napari.viewer
from napari.layers import Image, Labels
from qtpy.QtWidgets import QWidget

from napari_coseg.document.annotations import OverrideName
from napari_coseg.settings import OPTIONS
from napari_coseg.ui.layers.outputs import OUTPUTS
from napari_coseg.ui.session import QUICK
from napari_coseg.ui.widgets import controls
from napari_coseg.ui.widgets.clustering_plot import ClusteringPlot
from napari_coseg.ui.widgets.panel import Panel

_STAND_INS: dict[OverrideName, tuple[Any, str, str]] = {
    "saliency": ((Image, Labels), "Own saliency", "Used in place of the prior: bright is object."),
    "depth": (
        Image,
        "Depth",
        "A depth map for each image. What lies far behind becomes less salient.",
    ),
    "superpixels": (
        Labels,
        "Own superpixels",
        "Used in place of SLIC: each label is a superpixel.",
    ),
    "side": (
        Labels,
        "Own labels",
        "Used in place of thresholds: 1 background, 2 foreground, 0 missing.",
    ),
    "coarse": (
        Labels,
        "Own masks",
        "Refined in place of the method's masks: any label but 0 is object.",
    ),
}
_NEEDS = {
    "side.background": ("side.thresholds", "fixed"),
    "side.foreground": ("side.thresholds", "fixed"),
    "refine.passes": ("refine.method", "edges"),
    "refine.crf_reach": ("refine.method", "crf"),
    "refine.crf_colour": ("refine.method", "crf"),
    "refine.crf_weight": ("refine.method", "crf"),
}
"""Settings that count only while another has a certain value, and are greyed out otherwise."""
_ONLY_CLUSTERING = (
    "The settings from Views on steer the clustering layer. It makes the masks only if you choose "
    "the method mvsgc."
)
_STATES = {
    "missing": "No layer yet.",
    "running": "Running…",
    "out of date": "The layer is out of date.",
    "up to date": "The layer is up to date.",
}


class StageWidget(Panel):
    """Runs one stage, and whatever it needs upstream."""

    output: str
    sections: tuple[str, ...]
    stand_ins: tuple[OverrideName, ...] = ()
    hint = ""
    watches_masks = False

    def __init__(self, viewer: napari.viewer.Viewer) -> None:
        super().__init__(viewer)
        self.run_button = self.button(
            "Run",
            lambda: self.session.run(self.output),
            f"Make or update the {OUTPUTS[self.output].title} layer.",
        )
        self.state = controls.plain_label()
        keys = [key for name in self.sections for key in OPTIONS if key.startswith(name)]
        own = [controls.LayerControl(self.session, *_STAND_INS[k], k) for k in self.stand_ins]
        self.fields = self.form(*own, *keys)
        for control in self.fields:
            if isinstance(control, controls.SettingControl):
                control.on_change = self._show_effect
        self.lay_out(
            [self.fields, *self.extras()], top=[self.form(self.images), self.run_button, self.state]
        )

    def _show_effect(self, key: str) -> None:
        """Bring into view the layer that a setting steers, so that no control seems dead."""
        if self.session.workspace is None or self.session.failed:
            return
        is_of_clustering = key.startswith(("views.", "mvsgc."))
        if is_of_clustering and self.session.settings.masks.method != "mvsgc":
            self.session.run("clustering")
        elif key.startswith(QUICK):
            self.session.run(self.output)
        else:
            self.workspace.layers.bring_into_view(self.output)

    def extras(self) -> list[QWidget]:
        """Return what stands below the settings."""
        return []

    def sync(self) -> None:
        super().sync()
        state = self.session.state(self.output)
        hint = self.hint if state == "up to date" else ""
        self.state.value = f"{_STATES[state]} {hint}".strip()
        self.state.native.setStyleSheet("color: #c69026" if state == "out of date" else "")
        for key, (other, value) in _NEEDS.items():
            control = getattr(self.fields, key.replace(".", "_"), None)
            if control is not None:
                control.enabled = self.session.settings[other] == value


class SaliencyWidget(StageWidget):
    output, sections, stand_ins = "saliency", ("saliency",), ("saliency", "depth")


class SuperpixelsWidget(StageWidget):
    output, sections, stand_ins = "superpixels", ("superpixels",), ("superpixels",)


class SideInformationWidget(StageWidget):
    output, sections, stand_ins = "side", ("side",), ("side",)
    hint = "Paint on it: 1 (blue) is background, 2 (yellow) foreground, and erased is missing."


class MasksWidget(StageWidget):
    output, sections = "masks", ("masks", "saliency.model", "views", "mvsgc")

    def __init__(self, viewer: napari.viewer.Viewer) -> None:
        self.plot = ClusteringPlot()
        super().__init__(viewer)

    def extras(self) -> list[QWidget]:
        return [self.plot]

    def sync(self) -> None:
        super().sync()
        self.plot.draw(self.session.runs.clustering)
        if self.session.settings.masks.method != "mvsgc":
            self.state.value += " " + _ONLY_CLUSTERING


class RefinementWidget(StageWidget):
    output, sections, stand_ins = "refine", ("refine",), ("coarse",)
