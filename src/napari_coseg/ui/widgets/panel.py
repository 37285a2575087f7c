"""What every widget has: a choice of images, its own controls, progress and a line of status."""

import weakref
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from magicgui import widgets
from napari.components import ViewerModel
from napari.layers import Image
from qtpy.QtCore import QObject, Slot
from qtpy.QtGui import QKeySequence, QShortcut
from qtpy.QtWidgets import QFileDialog, QProgressBar

from napari_coseg.errors import CosegError
from napari_coseg.ui.layers.captions import show_file_names
from napari_coseg.ui.saving import saver_of
from napari_coseg.ui.session import session_of
from napari_coseg.ui.widgets import controls
from napari_coseg.ui.workspace import Workspace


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
        self.min_width = 280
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

    def button(self, text: str, action: Callable[[], object], help: str) -> widgets.PushButton:
        """Return a button. If its action fails through bad input, the status line says why."""

        def clicked() -> None:
            try:
                action()
            except CosegError as error:
                self.session.tell(str(error), failed=True)

        made = widgets.PushButton(text=text, tooltip=controls.tooltip(help))
        made.clicked.connect(clicked)
        return made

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
        shortcut = QShortcut(QKeySequence(key), button.native)
        shortcut.activated.connect(button.native.click)

    def form(self, *parts: Any) -> widgets.Container[Any]:
        """Return labelled controls, which will follow the session. A text is a setting's key."""
        made = [controls.for_setting(self.session, p) if isinstance(p, str) else p for p in parts]
        self.controls += made
        form = widgets.Container(widgets=made)
        form.margins = (0, 0, 0, 0)
        return form

    def lay_out(
        self, above: Sequence[widgets.Widget], below: Sequence[widgets.Widget] = ()
    ) -> None:
        """Place widgets above and below the progress bar and the status."""
        self.extend([*above, self.status, self._offer, *below])
        self.native.layout().insertWidget(len(above), self.progress)
        self.native.layout().addStretch()
        self.sync()

    def sync(self) -> None:
        """Redraw from the session."""
        for control in self.controls:
            control.sync()
        self.cancel_button.enabled = self.session.busy
        self.progress.setVisible(self.session.busy)
        self._offer.visible = self.saver.offer is not None
        session, problem = self.session, self.saver.problem
        stale = self.watches_masks and session.state("refine") == "out of date"
        lines = [problem, session.message, "The masks are out of date: press Run." if stale else ""]
        self.status.value = " ".join(line for line in dict.fromkeys(lines) if line)
        label = self.status.native  # A dock would otherwise cut a long message off.
        label.setMinimumHeight(0)
        width = max(self.native.width(), self.min_width) - 24
        label.setMinimumHeight(max(0, label.heightForWidth(width)))
        self.status_is_urgent = stale or session.failed or bool(problem)
        self.status.native.setStyleSheet("color: #ff7b72" if session.failed or problem else "")
