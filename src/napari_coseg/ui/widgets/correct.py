"""The widget for strokes, review, projects and export."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import napari.viewer
from magicgui import widgets
from qtpy.QtWidgets import QFileDialog, QInputDialog

from napari_coseg.document.labels import BACKGROUND, OBJECT
from napari_coseg.errors import CosegError
from napari_coseg.io.learned_file import read_learned
from napari_coseg.io.links import ImagesMovedError
from napari_coseg.io.projects import SUFFIX
from napari_coseg.registry import PROJECT_EXPORTS
from napari_coseg.ui import review
from napari_coseg.ui.widgets import controls
from napari_coseg.ui.widgets.panel import Panel
from napari_coseg.ui.widgets.review_table import ReviewTable

_PROJECTS, _LEARNED = f"Projects (*{SUFFIX})", "Learned (*.safetensors)"
_LOCKED = "This mask is locked: strokes do not change it."
_STRANGER = "This image seems to lack the object. Present restores its mask."
_EXPORTS = {row.title: name for name, row in PROJECT_EXPORTS.items()}


class CorrectWidget(Panel):
    """A stroke on one image corrects them all."""

    def __init__(self, viewer: napari.viewer.Viewer) -> None:
        super().__init__(viewer)
        self._seen: set[int] = set()
        actions: dict[str, tuple[Callable[[], object], str, str]] = {
            "Object": (
                partial(self._brush, None),
                "Q",
                "Click or stroke what belongs in the masks.",
            ),
            "Background": (partial(self._brush, BACKGROUND), "W", "Click or stroke what does not."),
            "Box": (self._box, "", "Drag a box around an object to add it."),
            "Erase": (partial(self._brush, 0), "Shift+E", "Take strokes away."),
            "Accept": (
                partial(review.toggle_accepted, self.session),
                "A",
                "Lock this mask; it teaches the rest.",
            ),
            "Absent": (
                partial(review.toggle_absent, self.session),
                "Shift+A",
                "Say that the object is not in this image, or that it is.",
            ),
            "Undo": (self.session.undo, "", "Take back the last action of any kind. Key: Ctrl+Z"),
            "Redo": (self.session.redo, "", "Repeat what was undone. Key: Ctrl+Shift+Z"),
            "Next doubtful": (self._next, "N", "Go to the least confident image not yet seen."),
            "New class…": (self._new_class, "", "Add a class that gets masks of its own."),
            "Uncertainty": (self._uncertainty, "", "Show where a stroke would help most."),
            "Run": (lambda: self.session.run("refine"), "", "Make or update the masks."),
            "Open…": (self._open, "", "Open a project."),
            "Save…": (self._save, "", "Save strokes, edits, marks, masks and settings."),
            "Apply learned…": (self._apply_learned, "", "Use what another group has learned."),
            "Export…": (self._export, "", "Write the masks under the images' names and sizes."),
        }
        self.buttons = {}
        for text, (action, key, help) in actions.items():
            self.buttons[text] = self.button(text, action, f"{help} Key: {key}" if key else help)
            if key:
                self.bind_key(key, self.buttons[text])
        self._classes: list[tuple[str, int]] = []
        self.class_choice = widgets.ComboBox(
            choices=lambda _: self._classes, tooltip="The class that the Object brush paints."
        )
        self.class_choice.changed.connect(self._brush)
        self.format_choice = widgets.ComboBox(choices=list(_EXPORTS), tooltip="What to export.")
        self.table = ReviewTable(lambda index: self.workspace.go_to(index))
        self.lay_out(
            [
                self.form(self.images, "strokes.teach_group"),
                self._row("Object", "Background", "Box", "Erase"),
                self._row(self.class_choice, "New class…", "Undo", "Redo"),
                self._row("Accept", "Absent", "Next doubtful"),
                self._row("Uncertainty", "Run", self.cancel_button),
            ],
            [
                self._row("Open…", "Save…", "Apply learned…"),
                self._row(self.format_choice, "Export…"),
            ],
        )
        layout = self.native.layout()
        layout.insertWidget(4, self.table, stretch=1000)

    def sync(self) -> None:
        super().sync()
        workspace = self.session.workspace
        self.table.draw(workspace)
        mark = review.mark_of(workspace, workspace.shown) if workspace else ""
        self.buttons["Accept"].text = "Unlock" if mark == "accepted" else "Accept"
        self.buttons["Absent"].text = "Present" if mark in ("absent", "stranger") else "Absent"
        self.buttons["Export…"].enabled = not self.session.busy
        if mark and not self.status_is_urgent:
            self.status.value = _STRANGER if mark == "stranger" else _LOCKED
        names = workspace.work.class_names if workspace else {OBJECT: "object"}
        classes = [(name, number) for number, name in names.items()]
        if classes != self._classes:
            self._classes = classes
            with self.class_choice.changed.blocked():
                self.class_choice.reset_choices()

    def _row(self, *parts: str | widgets.Widget) -> widgets.Widget:
        return controls.row(*(self.buttons[p] if isinstance(p, str) else p for p in parts))

    def _brush(self, number: int | None) -> None:
        review.take_brush(self.session, self.class_choice.value if number is None else number)

    def _box(self) -> None:
        review.take_box(self.session, self.class_choice.value)

    def _next(self) -> None:
        if not self.workspace.results:
            raise CosegError("There are no masks yet. Press Run first.")
        index = review.most_doubtful(self.workspace, self._seen)
        if index is None:
            self.session.tell("Every image is accepted.")
        else:
            self.workspace.go_to(index)

    def _new_class(self) -> None:
        name, confirmed = QInputDialog.getText(self.native, "New class", "Name:")
        if confirmed:
            with self.session.editing() as document:
                number = document.add_class(name)
            self.class_choice.value = number

    def _uncertainty(self) -> None:
        layer = self.workspace.layers.get("uncertainty")
        if layer is not None:
            layer.visible = not layer.visible
        if (layer is None or layer.visible) and self.session.state("uncertainty") != "up to date":
            self.session.run("uncertainty")

    def _open(self) -> None:
        name = QFileDialog.getOpenFileName(self.native, "Open a project", "", _PROJECTS)[0]
        if not name:
            return
        try:
            self.saver.open(Path(name))
        except ImagesMovedError:
            question = "The images have moved. Where are they now?"
            folder = QFileDialog.getExistingDirectory(self.native, question)
            if not folder:
                raise
            self.saver.open(Path(name), Path(folder))

    def _save(self) -> None:
        path = self.ask_for_file("Save the project", self.saver.path or self._suggested(SUFFIX))
        if path:
            self.saver.save(path)

    def _apply_learned(self) -> None:
        name = QFileDialog.getOpenFileName(self.native, "Apply learned", "", _LEARNED)[0]
        if name:
            with self.session.editing() as document:
                document.apply_learned(read_learned(Path(name)))

    def _export(self) -> None:
        form = _EXPORTS[self.format_choice.value]
        suffix = Path(PROJECT_EXPORTS[form].default_name).suffix
        if suffix:
            path = self.ask_for_file("Export", self._suggested(suffix))
            if path:
                self.saver.export(form, path, overwrite=True)
        else:
            folder = QFileDialog.getExistingDirectory(self.native, "Export to a folder")
            if folder:
                self.saver.export(form, Path(folder))

    def _suggested(self, suffix: str) -> Path:
        first = self.workspace.group[0].path
        return first.parent / f"{first.parent.name}{suffix}" if first else Path(f"masks{suffix}")
