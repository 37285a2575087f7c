"""The widget for strokes, review, projects and export."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import napari.viewer
from magicgui import widgets
from qtpy.QtWidgets import QFileDialog, QInputDialog

from napari_coseg.errors import CosegError
from napari_coseg.io.exports import OBJECT
from napari_coseg.io.learned_file import read_learned
from napari_coseg.io.links import ImagesMovedError
from napari_coseg.io.projects import SUFFIX
from napari_coseg.stages.side_information import BACKGROUND
from napari_coseg.ui import controls, review
from napari_coseg.ui.panel import Panel
from napari_coseg.ui.review_table import ReviewTable

_PROJECTS, _LEARNED = f"Projects (*{SUFFIX})", "Learned (*.safetensors)"
_LOCKED = "This mask is locked: strokes do not change it."
_STRANGER = "This image seems to lack the object. Present restores its mask."
_EXPORTS = {  # The format, and the suffix of its file if it is not a folder.
    "PNG masks": ("png", None),
    "Cut-outs": ("cutouts", None),
    "TIFF stack": ("tiff", ".tif"),
    "COCO JSON": ("coco", ".json"),
    "What was learned": ("learned", ".safetensors"),
}


class CorrectWidget(Panel):
    """A stroke on one image corrects them all."""

    def __init__(self, viewer: napari.viewer.Viewer) -> None:
        super().__init__(viewer)
        self._seen: set[int] = set()
        actions: dict[str, tuple[Callable[[], object], str, str]] = {
            "Object": (partial(self._brush, None), "Q", "Paint over what belongs in the masks."),
            "Background": (partial(self._brush, BACKGROUND), "W", "Paint over what does not."),
            "Erase": (partial(self._brush, 0), "Shift+E", "Take strokes away."),
            "Accept": (
                partial(self._mark, "accepted"),
                "A",
                "Lock this mask; it teaches the rest.",
            ),
            "Absent": (
                partial(self._mark, "absent"),
                "Shift+A",
                "Say that the object is not in this image, or that it is.",
            ),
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
                self._row("Object", "Background", "Erase"),
                self._row(self.class_choice, "New class…"),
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
        mark = review.marks_of(workspace).get(workspace.shown) if workspace else ""
        self.buttons["Accept"].text = "Unlock" if mark == "accepted" else "Accept"
        self.buttons["Absent"].text = "Present" if mark in ("absent", "stranger") else "Absent"
        self.buttons["Export…"].enabled = not self.session.runner.busy
        if mark and not self.status_is_urgent:
            self.status.value = _STRANGER if mark == "stranger" else _LOCKED
        names = workspace.class_names if workspace else {OBJECT: "object"}
        if (classes := [(name, number) for number, name in names.items()]) != self._classes:
            self._classes = classes
            with self.class_choice.changed.blocked():
                self.class_choice.reset_choices()

    def _row(self, *parts: str | widgets.Widget) -> widgets.Widget:
        return controls.row(*(self.buttons[p] if isinstance(p, str) else p for p in parts))

    def _brush(self, number: int | None) -> None:
        review.take_brush(self.workspace, self.class_choice.value if number is None else number)

    def _mark(self, mark: str) -> None:
        review.toggle(self.workspace, self.workspace.shown, mark)
        self.session.update()

    def _next(self) -> None:
        if not self.workspace.confidences:
            raise CosegError("There are no masks yet. Press Run first.")
        if (index := review.most_doubtful(self.workspace, self._seen)) is None:
            self.session.tell("Every image is accepted.")
        else:
            self.workspace.go_to(index)

    def _new_class(self) -> None:
        name, confirmed = QInputDialog.getText(self.native, "New class", "Name:")
        if confirmed:
            number = review.add_class(self.workspace, name)
            self.session.update()
            self.class_choice.value = number

    def _uncertainty(self) -> None:
        layer = self.workspace.layers.get("uncertainty")
        if layer is not None:
            layer.visible = not layer.visible
        if (layer is None or layer.visible) and self.session.state("uncertainty") != "up to date":
            self.session.run("uncertainty")

    def _open(self) -> None:
        if name := QFileDialog.getOpenFileName(self.native, "Open a project", "", _PROJECTS)[0]:
            try:
                self.keeper.open(Path(name))
            except ImagesMovedError:
                question = "The images have moved. Where are they now?"
                if not (folder := QFileDialog.getExistingDirectory(self.native, question)):
                    raise
                self.keeper.open(Path(name), Path(folder))

    def _save(self) -> None:
        if path := self._ask_for_file("Save the project", self.keeper.path, SUFFIX):
            self.keeper.save(path)

    def _apply_learned(self) -> None:
        if name := QFileDialog.getOpenFileName(self.native, "Apply learned", "", _LEARNED)[0]:
            self.session.teach(read_learned(Path(name)))

    def _export(self) -> None:
        form, suffix = _EXPORTS[self.format_choice.value]
        if suffix is not None:
            path = self._ask_for_file("Export", None, suffix)
        else:
            folder = QFileDialog.getExistingDirectory(self.native, "Export to a folder")
            path = Path(folder) if folder else None
        if path:
            self.keeper.export(form, path)

    def _ask_for_file(self, title: str, known: Path | None, suffix: str) -> Path | None:
        first = self.workspace.group[0].path
        suggested = known or (first.parent / f"{first.parent.name}{suffix}" if first else "")
        name = QFileDialog.getSaveFileName(self.native, title, str(suggested), f"*{suffix}")[0]
        if not name:
            return None
        path = Path(name if Path(name).suffix else name + suffix)
        if str(path) != name and path.exists() and path != known:  # The dialog has not asked.
            raise CosegError(f"{path} exists. Choose it by its full name to replace it.")
        return path
