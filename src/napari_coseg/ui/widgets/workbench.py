"""The one dock that leads through the job: open, mask, correct, objects, export."""

from pathlib import Path

import napari.viewer
from qtpy.QtWidgets import QFileDialog, QTabBar

from napari_coseg.io.links import ImagesMovedError
from napari_coseg.io.projects import SUFFIX
from napari_coseg.ui import opening
from napari_coseg.ui.widgets import controls
from napari_coseg.ui.widgets.gallery import Gallery
from napari_coseg.ui.widgets.panel import Panel
from napari_coseg.ui.widgets.steps.correct import CorrectStep
from napari_coseg.ui.widgets.steps.export import ExportStep
from napari_coseg.ui.widgets.steps.mask import MaskStep
from napari_coseg.ui.widgets.steps.objects import ObjectsStep


class Workbench(Panel):
    """A page for each step, above the gallery or the table of objects."""

    def __init__(self, viewer: napari.viewer.Viewer) -> None:
        super().__init__(viewer)
        self.mask, self.correct = MaskStep(self), CorrectStep(self)
        self.objects, self.export = ObjectsStep(self), ExportStep(self)
        self.run_button = self.buttons["Run"]
        self.gallery = Gallery(self.session)
        self._pages = {
            "Mask": self.mask.page,
            "Correct": self.correct.page,
            "Objects": self.objects.page,
            "Export": self.export.page,
        }
        self.steps = QTabBar()
        self.steps.setDrawBase(False)
        for number, title in enumerate(self._pages, 1):
            self.steps.addTab(f"{number} {title}")
        self.steps.currentChanged.connect(lambda _: self.sync())
        files = controls.row(
            self.button("Open folder…", self._open_folder, "Open a folder of images as one group."),
            self.button("Project…", self._open_project, "Open a project that you have saved."),
            self.button("Save…", self._save, "Save all your work on these images as a project."),
            self.button("Undo", self.session.undo, "Take back the last action. Key: Ctrl+Z"),
            self.button("Redo", self.session.redo, "Repeat what was undone. Key: Ctrl+Shift+Z"),
        )
        self.lay_out(
            [*self._pages.values()],
            top=[files, self.form(self.images), self.steps],
            growing=[self.gallery, self.objects.table],
        )
        self.session.runs.runner.progressed.connect(self.gallery.repaint_thumbnails)

    def show_step(self, title: str) -> None:
        """Turn to a page."""
        self.steps.setCurrentIndex(list(self._pages).index(title))

    def listed_images(self) -> list[int]:
        return self.gallery.images.indices

    def sync(self) -> None:
        super().sync()
        shown = list(self._pages)[self.steps.currentIndex()]
        for title, page in self._pages.items():
            page.native.setVisible(title == shown)
        self.gallery.setVisible(shown != "Objects")
        self.objects.table.setVisible(shown == "Objects")
        self.gallery.sync()
        for step in (self.mask, self.correct, self.objects, self.export):
            step.sync()

    def _open_folder(self) -> None:
        folder = QFileDialog.getExistingDirectory(self.native, "Open a folder of images")
        if folder:
            opening.open_folder(self.session, Path(folder))
            self.show_step("Mask")

    def _open_project(self) -> None:
        name = QFileDialog.getOpenFileName(self.native, "Open a project", "", f"*{SUFFIX}")[0]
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
        self.show_step("Correct")

    def _save(self) -> None:
        path = self.ask_for_file("Save the project", self.saver.path or self.suggested(SUFFIX))
        if path:
            self.saver.save(path)
