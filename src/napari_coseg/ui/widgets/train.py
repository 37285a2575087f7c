"""The widget that fine-tunes a fusion network."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import napari.viewer
from magicgui import widgets
from magicgui.types import FileDialogMode
from qtpy.QtCore import Qt
from qtpy.QtGui import QPixmap
from qtpy.QtWidgets import QLabel

from napari_coseg.errors import CosegError
from napari_coseg.models import catalog
from napari_coseg.progress import Progress
from napari_coseg.training.data.examples import Example, find_examples
from napari_coseg.training.history import Point, plot
from napari_coseg.ui.session import Session
from napari_coseg.ui.widgets.panel import Panel

_ACCEPTED, _FOLDER = "the accepted masks", "a folder of groups"


class TrainWidget(Panel):
    """Trains on the masks accepted in the viewer, or on a folder as `coseg train` does."""

    watches_masks = False

    def __init__(self, viewer: napari.viewer.Viewer) -> None:
        super().__init__(viewer)
        self.source = widgets.ComboBox(choices=[_ACCEPTED, _FOLDER], label="Learn from")
        self.folder = widgets.FileEdit(
            mode=FileDialogMode.EXISTING_DIRECTORY,
            label="Folder",
            tooltip="It holds images/ and masks/, or groups that do.",
        )
        self.start_from = widgets.ComboBox(
            choices=lambda _: catalog.network_names(), label="Start from"
        )
        self.model_name = widgets.LineEdit(
            value="my-model", label="Name", tooltip="A name for the model, or a .safetensors file."
        )
        self.steps = widgets.SpinBox(
            value=0,
            max=100_000,
            step=100,
            label="Steps",
            tooltip="0 picks a number that suits the data.",
        )
        self.held_out = widgets.SpinBox(
            value=10, max=50, label="Held out, %", tooltip="Images kept apart, for the IoU."
        )
        self.rate = widgets.FloatSpinBox(
            value=1, min=0.01, max=10, step=0.1, label="Rate", tooltip="Scales the learning rate."
        )
        self.seed = widgets.SpinBox(value=0, max=10**6, label="Seed")
        self.train_button = self.button(
            "Train",
            self._train,
            "Train the model. One that was cancelled goes on where it stopped.",
        )
        self.plot = QLabel()
        self._picture = QPixmap()
        fields = [self.source, self.folder, self.start_from, self.model_name, self.steps]
        options = self.form(self.images)
        options.extend([*fields, self.held_out, self.rate, self.seed])
        self.source.changed.connect(self.sync)
        self.lay_out([options, self.train_button, self.plot])

    def sync(self) -> None:
        super().sync()
        self.folder.enabled = self.source.value == _FOLDER
        self.images.enabled = self.source.value == _ACCEPTED
        self.train_button.enabled = not self.session.busy
        if list(self.start_from.choices) != catalog.network_names():
            self.start_from.reset_choices()
        if self.session.training_plot and self._picture.loadFromData(self.session.training_plot):
            smooth = Qt.TransformationMode.SmoothTransformation
            self.plot.setPixmap(self._picture.scaledToWidth(self.min_width - 24, smooth))

    def _train(self) -> None:
        session, name, examples = self.session, self.model_name.value.strip(), self._examples()
        out = catalog.new_network_path(name)
        chosen = {
            "model": self.start_from.value,
            "steps": self.steps.value or None,
            "held_out": self.held_out.value / 100,
            "rate": self.rate.value,
            "seed": self.seed.value,
        }

        def job(progress: Progress) -> Iterator[Callable[[], object]]:
            from napari_coseg.training.recipe import Choices
            from napari_coseg.training.trainer import train

            for history in train(examples(), out, Choices(**chosen), progress):
                yield partial(_show, session, plot(history))
            yield partial(_finish, session, name, history)

        session.runs.start_job(job)

    def _examples(self) -> Callable[[], list[Example]]:
        """Return a function that gives the examples as they are now, on any thread."""
        if self.source.value == _FOLDER:
            if not self.folder.line_edit.value.strip():
                raise CosegError("Choose the folder to learn from.")
            return partial(find_examples, [Path(str(self.folder.value)).expanduser()])
        group, examples = self.workspace.group, []
        for index, one in sorted(self.workspace.work.annotations.items()):
            mask = one.locked_mask(group[index].shape)
            if mask:
                examples.append(Example((0, ""), group[index], mask.unpack))
        if not examples:
            raise CosegError("No mask is accepted yet. Correct a few, and press Accept on each.")
        return examples.copy


def _show(session: Session, picture: bytes) -> None:
    session.training_plot = picture
    session.changed.emit()


def _finish(session: Session, name: str, history: Sequence[Point]) -> None:
    first, last = history[0].iou, history[-1].iou
    score = "" if None in (first, last) else f" Held-out IoU went from {first:.1f} to {last:.1f}."
    if (last or 0) < (first or 0):
        session.tell(f"Trained {name}, but did not choose it.{score} More masks may help.")
    else:
        session.change({"saliency.model": name, "masks.method": "network"})
        session.tell(f"Trained {name}, which is now the deep model.{score} Press Run to use it.")
