"""What every widget has: a choice of images, its own controls, progress and a line of status."""

import weakref
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from magicgui import widgets
from napari.components import ViewerModel
from napari.layers import Image
from qtpy.QtCore import QObject, Qt, Slot
from qtpy.QtGui import QKeySequence, QShortcut
from qtpy.QtWidgets import (
    QFileDialog,
    QHBoxLayout,
    QProgressBar,
    QScrollArea,
    QSizePolicy,
    QVBoxLayout,
    QWidget,
)

from napari_coseg.errors import CosegError
from napari_coseg.ui.layers.captions import show_file_names
from napari_coseg.ui.saving import saver_of
from napari_coseg.ui.session import session_of
from napari_coseg.ui.widgets import controls
from napari_coseg.ui.workspace import Workspace

Part = widgets.Widget | QWidget


class _Listener(QObject):
    """Dies with the Qt widget that is its parent, and its connections with it."""

    def __init__(self, panel: "Panel") -> None:
        super().__init__(panel.native)
        self._panel = weakref.ref(panel)
        panel.session.changed.connect(self._changed)
        panel.session.stepped.connect(self._changed)
        panel.session.runs.runner.progressed.connect(self._progressed)

    @Slot()
    def _changed(self) -> None:
        panel = self._panel()
        if panel is not None:
            panel.sync()

    @Slot(str, int, int)
    def _progressed(self, task: str, done: int, total: int) -> None:
        panel = self._panel()
        if panel is not None:
            panel.progress.setRange(0, total)
            panel.progress.setValue(done)
            panel.progress.setFormat(f"{task}: %v of %m")


class Panel(widgets.Container[Any]):
    """A view of the viewer's session. It holds no state, so it can be closed at any time."""

    watches_masks = True
    """Whether the status says so when the final masks are out of date."""

    def __init__(self, viewer: ViewerModel) -> None:
        super().__init__(labels=False)
        self.min_width = 370
        self.buttons: dict[str, widgets.PushButton] = {}
        self._parts: list[Part] = []
        self.session = session_of(viewer)
        show_file_names(self.session.viewer)
        self.controls: list[controls.Control] = []
        self.images = controls.LayerControl(
            self.session, Image, "Images", "The layer that holds the group, an image a plane."
        )
        self.cancel_button = self.button(
            "Cancel", self.session.runs.cancel, "Stop. Images that are done keep their results."
        )
        self.progress = QProgressBar()
        policy = self.progress.sizePolicy()
        policy.setRetainSizeWhenHidden(True)  # Or the buttons would jump at every stroke.
        self.progress.setSizePolicy(policy)
        self.status = controls.plain_label()
        self.saver = saver_of(self.session)
        self.restore_button = self.button(
            "Restore unsaved work", self.saver.restore, "Bring back strokes and edits never saved."
        )
        discard = self.button("Discard", self.saver.discard, "Delete that unsaved work.")
        self._offer = controls.row(self.restore_button, discard)
        self._listener = _Listener(self)

    @property
    def workspace(self) -> Workspace:
        """The chosen images and their layers."""
        return self.session.chosen()

    def guarded(self, action: Callable[[], object]) -> Callable[[], None]:
        """Return an action that says why in the status, if it fails through bad input."""

        def act() -> None:
            try:
                action()
            except CosegError as error:
                self.session.tell(str(error), failed=True)
            self.session.changed.emit()

        return act

    def button(self, text: str, action: Callable[[], object], help: str) -> widgets.PushButton:
        """Return a button for a `guarded` action."""
        made = self.buttons[text] = widgets.PushButton(text=text, tooltip=controls.tooltip(help))
        made.clicked.connect(self.guarded(action))
        return made

    def suggested(self, suffix: str) -> Path:
        """Return a name for a file, beside the chosen images."""
        first = self.workspace.group[0].path
        return first.parent / f"{first.parent.name}{suffix}" if first else Path(f"masks{suffix}")

    def next_image(self) -> int | None:
        """Return the next image that is not locked, in the order in which the panel lists them."""
        workspace, listed = self.workspace, self.listed_images()
        start = listed.index(workspace.shown) + 1 if workspace.shown in listed else 0
        others = (index for index in listed[start:] + listed[:start] if index != workspace.shown)
        return next((index for index in others if not workspace.work.of(index).is_locked), None)

    def listed_images(self) -> list[int]:
        """Return the indices of the images, in order."""
        return list(range(len(self.workspace.group)))

    def ask_for_file(self, title: str, suggested: Path) -> Path | None:
        """Return a file to write, of the suggested one's type. The dialog asks before replacing."""
        suffix = suggested.suffix
        name = QFileDialog.getSaveFileName(self.native, title, str(suggested), f"*{suffix}")[0]
        if not name:
            return None
        path = Path(name if Path(name).suffix else name + suffix)
        if path != Path(name) and path.exists():  # The dialog has not asked.
            raise CosegError(f"{path} exists. Choose it by its full name to replace it.")
        return path

    def bind_key(self, key: str, button: widgets.PushButton) -> None:
        """Let a key press a button for as long as this widget shows."""
        shortcut = QShortcut(QKeySequence(key), self.native)
        shortcut.activated.connect(button.native.click)

    def form(self, *parts: Any) -> widgets.Container[Any]:
        """Return labelled controls, which will follow the session. A text is a setting's key."""
        made = [controls.for_setting(self.session, p) if isinstance(p, str) else p for p in parts]
        self.controls += made
        form: widgets.Container[Any] = widgets.Container()
        form.extend(made)  # Added like this, their labels get one width.
        form.margins = (0, 0, 0, 0)
        return form

    def lay_out(
        self, body: Sequence[Part], top: Sequence[Part] = (), growing: Sequence[Part] = ()
    ) -> None:
        """Place a part that scrolls between a fixed `top`, and the progress bar and the status."""
        self._parts = [*top, *body, *growing]
        inside, scrolling = QWidget(), QScrollArea()
        scrolled, layout = QVBoxLayout(inside), self.native.layout()
        scrolled.setContentsMargins(0, 0, 0, 0)
        for part in (*body, *growing):
            scrolled.addWidget(_native(part), 1000 if part in growing else 0)
        scrolled.addStretch(1)
        scrolling.setWidget(inside)
        inside.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        scrolling.setWidgetResizable(True)
        scrolling.setFrameShape(QScrollArea.Shape.NoFrame)
        scrolling.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        under_way = QHBoxLayout()
        under_way.addWidget(self.progress, 1)
        under_way.addWidget(self.cancel_button.native)
        for part in top:
            layout.addWidget(_native(part))
        layout.addWidget(scrolling, 1000)
        layout.addLayout(under_way)
        layout.addWidget(self.status.native)
        layout.addWidget(self._offer.native)
        layout.setContentsMargins(6, 4, 6, 4)
        layout.setSpacing(4)
        self.native.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)
        self.sync()

    def sync(self) -> None:
        """Redraw from the session."""
        for control in self.controls:
            control.sync()
        self.cancel_button.enabled = self.session.busy
        self.progress.setVisible(self.session.busy)
        self._offer.native.setVisible(self.saver.offer is not None)
        session, problem = self.session, self.saver.problem
        stale = self.watches_masks and session.state("refine") == "out of date"
        lines = [problem, session.message, "The masks are out of date: press Run." if stale else ""]
        if session.workspace is None and not any(lines):
            lines = ["Open a folder of images, or drop one on the window."]
        self.status.value = " ".join(line for line in dict.fromkeys(lines) if line)
        label = self.status.native  # A dock would otherwise cut a long message off.
        label.setMinimumHeight(0)
        width = max(self.native.width(), self.min_width) - 24
        label.setMinimumHeight(max(0, label.heightForWidth(width)))
        self.status_is_urgent = stale or session.failed or bool(problem)
        self.status.native.setStyleSheet("color: #f0524f" if session.failed or problem else "")


def _native(part: Part) -> QWidget:
    return part if isinstance(part, QWidget) else part.native
