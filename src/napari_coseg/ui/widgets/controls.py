"""Controls that show a session's state and change it. Those for settings derive from `OPTIONS`."""

import html
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

from magicgui import widgets
from napari.layers import Layer
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QComboBox, QFileDialog, QSizePolicy

from napari_coseg.document.annotations import OverrideName
from napari_coseg.models import catalog
from napari_coseg.settings import OPTIONS, PRESETS
from napari_coseg.ui.session import Session

_STEPS_A_DECADE = 20
_LONGEST_SLIDER = 10_000
_KEPT = "kept"


class Control(Protocol):
    """A widget that can redraw itself from the session."""

    def sync(self) -> None: ...


def tooltip(text: str) -> str:
    """Return text as a tooltip that Qt wraps, and reads no markup in."""
    return f"<p>{html.escape(text, quote=False)}</p>"


def row(*parts: widgets.Widget, **keywords: Any) -> widgets.Container[Any]:
    """Return widgets side by side."""
    made = widgets.Container(widgets=parts, layout="horizontal", labels=False, **keywords)
    made.margins = (0, 0, 0, 0)
    made.native.layout().setSpacing(3)
    return made


def column(*parts: widgets.Widget) -> widgets.Container[Any]:
    """Return widgets one above the other."""
    made = widgets.Container(widgets=parts, labels=False)
    made.margins = (0, 0, 0, 0)
    made.native.layout().setSpacing(4)
    return made


def tools(*buttons: widgets.PushButton) -> widgets.Container[Any]:
    """Return a row of buttons that can show which of them is in hand."""
    for button in buttons:
        button.native.setCheckable(True)
        button.native.setStyleSheet("QPushButton:checked { background: #2f6fde; color: white }")
    return row(*buttons)


def let_shrink(choice: widgets.ComboBox) -> None:
    """Keep a long entry from making the dock wider."""
    choice.native.setSizeAdjustPolicy(
        QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
    )


def plain_label() -> widgets.Label:
    """Return a label that wraps, and shows users' text as text."""
    label = widgets.Label()
    label.native.setTextFormat(Qt.TextFormat.PlainText)
    label.native.setWordWrap(True)
    label.native.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    label.native.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
    return label


def show_value(widget: Any, value: object) -> None:
    """Set a widget's value without it taking that for the user's doing."""
    if widget.value != value:
        with widget.changed.blocked():
            widget.value = value


def for_setting(session: Session, key: str) -> "SettingControl | ModelControl":
    """Return the control for a setting."""
    return ModelControl(session) if OPTIONS[key].or_file else SettingControl(session, key)


class TickControl(widgets.CheckBox):
    """A setting that is true or false, with its label beside the tick."""

    def __init__(self, session: Session, key: str) -> None:
        super().__init__(text=OPTIONS[key].label, tooltip=tooltip(OPTIONS[key].help))
        self._session, self._key = session, key
        self.changed.connect(lambda value: session.change({key: value}))

    def sync(self) -> None:
        show_value(self, self._session.settings[self._key])


class SettingControl(widgets.Container[Any]):
    """The control for one setting: a menu, ticks, or a slider beside a number."""

    def __init__(self, session: Session, key: str) -> None:
        option = OPTIONS[key]
        self._session, self._key, self._option = session, key, option
        self.on_change: Callable[[str], None] = lambda _: None
        self.ticks: dict[str, widgets.CheckBox] = {}
        self.slider: widgets.Slider | None = None
        self.entry: Any = None
        if isinstance(option.default, tuple):
            self.ticks = {choice: widgets.CheckBox(text=choice) for choice in option.choices}
            for tick in self.ticks.values():
                tick.changed.connect(self._ticked)
        elif option.choices:
            self.entry = widgets.ComboBox(choices=option.choices)
        elif isinstance(option.default, bool):
            self.entry = widgets.CheckBox(text="")
        else:
            self._add_number()
        if self.entry is not None:
            self.entry.changed.connect(self._set)
        parts = [part for part in (self.slider, self.entry) if part is not None]
        if self.ticks:
            ticks = list(self.ticks.values())
            parts = [column(*ticks[::2]), column(*ticks[1::2])]
        super().__init__(
            widgets=parts,
            layout="horizontal",
            labels=False,
            name=key.replace(".", "_"),
            label=option.label,
            tooltip=tooltip(option.help),
        )
        self.margins = (0, 0, 0, 0)

    def sync(self) -> None:
        value = self._session.settings[self._key]
        for choice, tick in self.ticks.items():
            show_value(tick, choice in value)
        if self.entry is not None:
            show_value(self.entry, value)
        if self.slider is not None:
            show_value(self.slider, self._position(value))

    def _add_number(self) -> None:
        low, high = self._option.limits
        if isinstance(self._option.default, int):
            self.entry = widgets.SpinBox(value=int(low), min=int(low), max=int(high))
        else:
            step = 0.01 if high <= 1 or self._option.logarithmic else 0.5
            self.entry = widgets.FloatSpinBox(value=low, min=low, max=high, step=step)
        self.entry.native.setKeyboardTracking(False)
        if high > _LONGEST_SLIDER or low < 0:  # Such a number is typed in.
            if isinstance(self._option.default, float):
                self.entry.native.setDecimals(4)
                self.entry.max_width = 140
            return
        ends = self._position(low), self._position(high)
        self.slider = widgets.Slider(value=ends[0], min=ends[0], max=ends[1], readout=False)
        self.slider.min_width = 90
        self.slider.changed.connect(self._slid)

    def _position(self, value: float) -> int:
        if self._option.logarithmic:  # Below 1 comes only the lower limit.
            return round(_STEPS_A_DECADE * math.log10(value)) if value >= 1 else -1
        return round(value * (1 if isinstance(self._option.default, int) else 100))

    def _slid(self, position: int) -> None:
        value = position / (1 if isinstance(self._option.default, int) else 100)
        if self._option.logarithmic:
            value = float(f"{10 ** (position / _STEPS_A_DECADE):.3g}") if position >= 0 else 0
        self._set(max(value, self._option.limits[0]))

    def _ticked(self) -> None:
        self._set([choice for choice, tick in self.ticks.items() if tick.value])

    def _set(self, value: object) -> None:
        self._session.change({self._key: value})
        self.on_change(self._key)


class ModelControl(widgets.ComboBox):
    """Chooses the deep model, and makes it the method unless it is already the prior."""

    _BROWSE = "a file…"

    def __init__(self, session: Session) -> None:
        self._session, option = session, OPTIONS["saliency.model"]
        super().__init__(
            choices=self._listed,
            name="saliency_model",
            label=option.label,
            tooltip=tooltip(option.help),
        )
        self.changed.connect(self._chosen)

    def sync(self) -> None:
        if list(self.choices) != [value for _, value in self._listed()]:
            with self.changed.blocked():
                self.reset_choices()
        show_value(self, self._session.settings.saliency.model)

    def _listed(self, _: object = None) -> list[tuple[str, str]]:
        models = dict.fromkeys([*catalog.network_names(), self._session.settings.saliency.model])
        return [*((Path(model).name, model) for model in models), (self._BROWSE, "")]

    def _chosen(self, model: str) -> None:
        kind = f"Models (*{catalog.SUFFIX})"
        model = model or QFileDialog.getOpenFileName(self.native, "Deep model", "", kind)[0]
        if model:
            is_prior = self._session.settings.saliency.prior == "network"
            method = {} if is_prior else {"masks.method": "network"}
            self._session.change({"saliency.model": model, **method})
        self.sync()


class PresetControl(widgets.ComboBox):
    """Sets all settings at once, and reads "custom" when they match no preset."""

    def __init__(self, session: Session) -> None:
        self._session = session
        help = "A whole set of settings: quicker, finer, or one of the two published methods."
        super().__init__(choices=[*PRESETS, "custom"], label="Preset", tooltip=tooltip(help))
        self.changed.connect(self._chosen)

    def sync(self) -> None:
        matches = (name for name, preset in PRESETS.items() if preset == self._session.settings)
        show_value(self, next(matches, "custom"))

    def _chosen(self, name: str) -> None:
        preset = PRESETS.get(name, self._session.settings)
        self._session.change({key: preset[key] for key in OPTIONS})


class LayerControl(widgets.ComboBox):
    """Chooses the images or, given a `kind`, a layer that supplies maps of that kind.

    Its values are the layers' ids, so that it keeps no deleted layer alive.
    """

    def __init__(
        self, session: Session, types: Any, label: str, help: str, kind: OverrideName | None = None
    ) -> None:
        self._session, self._types, self._kind = session, types, kind
        self._listed: list[tuple[str, str]] = []
        super().__init__(
            choices=lambda _: self._listed,
            name=kind or "images",
            label=label,
            tooltip=tooltip(help),
        )
        let_shrink(self)
        self.changed.connect(self._chosen)

    def sync(self) -> None:
        key = self._key_of_chosen()
        listed = [(layer.name, layer_id) for layer_id, layer in self._layers().items()]
        if key == _KEPT:
            listed.insert(0, ("(kept from a layer that is gone)", _KEPT))
        if self._kind or not listed:
            listed.insert(0, ("(none)", ""))
        if listed != self._listed:
            self._listed = listed
            with self.changed.blocked():
                self.reset_choices()
        if key in self.choices:
            show_value(self, key)

    def _key_of_chosen(self) -> str:
        workspace = self._session.workspace
        if workspace is None:
            return ""
        layer = workspace.stand_ins.layers.get(self._kind) if self._kind else workspace.source
        if layer is not None:
            return str(layer.unique_id)
        return _KEPT if self._kind and getattr(workspace.work.overrides, self._kind) else ""

    def _layers(self) -> dict[str, Layer]:
        workspace = self._session.workspace
        source = workspace.source if workspace and self._kind else None
        return {
            str(x.unique_id): x for x in self._session.candidates(self._types) if x is not source
        }

    def _chosen(self, key: str) -> None:
        if key == _KEPT:
            return
        if self._kind:
            self._session.stand_in(self._kind, self._layers().get(key))
        else:
            self._session.choose(self._layers().get(key))
