"""The widget that splits masks into objects and measures them."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import napari.viewer
from qtpy.QtWidgets import QFileDialog

from napari_coseg import objects
from napari_coseg.arrays import Packed
from napari_coseg.errors import CosegError
from napari_coseg.io.exports import check_not_input
from napari_coseg.io.tables import write_table
from napari_coseg.pipeline import Pipeline
from napari_coseg.ui import controls
from napari_coseg.ui.panel import Panel
from napari_coseg.ui.session import Session
from napari_coseg.ui.workspace import Workspace
from napari_coseg.ui.writers import labelled


class InstancesWidget(Panel):
    """Works on the masks as they are shown, corrections included."""

    def __init__(self, viewer: napari.viewer.Viewer) -> None:
        super().__init__(viewer)
        self.run_button = self.button(
            "Split and measure",
            self._run,
            "Give each object a label, the same across Z and T, and measure it.",
        )
        self.save_button = self.button("Save table…", self._save, "Write the measurements as CSV.")
        buttons = controls.row(self.run_button, self.cancel_button)
        self.lay_out([self.form(self.images), buttons], [self.save_button])

    def sync(self) -> None:
        super().sync()
        workspace = self.session.workspace
        self.run_button.enabled = not self.session.runner.busy
        self.save_button.enabled = workspace is not None and "instances" in workspace.layers

    def _run(self) -> None:
        session, workspace = self.session, self.workspace
        if self.session.state("refine") != "up to date":
            raise CosegError("The masks are missing or out of date. Press Run in Co-segment first.")
        masks = labelled(workspace.stack("refine")).labels

        def job(pipeline: Pipeline) -> Iterator[Callable[[], object]]:
            indices = (index for index in pipeline.run(refines=False) if index in masks)
            pieces = {i: Packed.of(pipeline.instances(i, masks[i]() > 0)) for i in indices}
            yield partial(_show, session, workspace, objects.gather(workspace.group, pieces))

        session.start(job)

    def _save(self) -> None:
        table = self.workspace.layers["instances"].features.drop(columns="index")
        if name := QFileDialog.getSaveFileName(self.native, "Save", "measurements.csv", "*.csv")[0]:
            check_not_input(self.workspace.group, Path(name))
            write_table(Path(name), list(table), table.itertuples(index=False))
            self.session.tell(f"Wrote {name}.")


def _show(session: Session, workspace: Workspace, found: objects.Objects) -> None:
    layer = workspace.layer("instances")
    for index, labels in found.labels.items():
        workspace.show("instances", index, labels)
    layer.features = {"index": found.columns["label"], **found.columns}
    session.tell(f"Done: the layer's features table has {len(found.rows)} rows.")
