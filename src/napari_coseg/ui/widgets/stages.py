"""A widget for each stage: its settings, a layer to stand in for its input, and Run."""

from typing import Any

import napari.viewer
from napari.layers import Image, Labels

from napari_coseg.document.annotations import OverrideName
from napari_coseg.settings import OPTIONS
from napari_coseg.ui.layers.outputs import OUTPUTS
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
        self.fields = self.form(self.images, *own, *keys)
        self.lay_out([self.fields, controls.row(self.run_button, self.cancel_button), self.state])

    def sync(self) -> None:
        super().sync()
        state = self.session.state(self.output)
        hint = self.hint if state == "up to date" else ""
        self.state.value = f"{_STATES[state]} {hint}".strip()
        self.state.native.setStyleSheet("color: #e3b341" if state == "out of date" else "")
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
        layout = self.native.layout()
        layout.insertWidget(layout.count() - 1, self.plot)
        self.sync()

    def sync(self) -> None:
        super().sync()
        self.plot.draw(self.session.runs.clustering)
        masks = self.session.settings.masks
        if masks.method != "mvsgc":
            self.state.value += " The settings from Views on are those of the method mvsgc."


class RefinementWidget(StageWidget):
    output, sections, stand_ins = "refine", ("refine",), ("coarse",)
