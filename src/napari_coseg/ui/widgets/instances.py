"""The widget that splits masks into objects and measures them."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import napari.viewer

from napari_coseg.arrays import Packed
from napari_coseg.errors import CosegError
from napari_coseg.io import ownership
from napari_coseg.pipeline import objects
from napari_coseg.pipeline.pipeline import Pipeline
from napari_coseg.ui.session import Session
from napari_coseg.ui.widgets import controls
from napari_coseg.ui.widgets.panel import Panel
from napari_coseg.ui.workspace import Workspace


class InstancesWidget(Panel):
    """Works on the masks as they are shown, corrections included."""

    def __init__(self, viewer: napari.viewer.Viewer) -> None:
        super().__init__(viewer)
        self.run_button = self.button(
            "Split and measure",
            self._measure,
            "Give each object a label, the same across Z and T, and measure it.",
        )
        self.save_button = self.button(
            "Save table…", self._save, "Measure the masks as they are now, and write that as CSV."
        )
        self.state = controls.plain_label()
        buttons = controls.row(self.run_button, self.cancel_button)
        self.lay_out([self.form(self.images), buttons, self.state], [self.save_button])

    def sync(self) -> None:
        super().sync()
        state = self.session.state("instances")
        self.run_button.enabled = not self.session.busy
        self.save_button.enabled = state != "missing" and not self.session.busy
        self.state.value = "The objects are out of date." if state == "out of date" else ""

    def _save(self) -> None:
        path = self.ask_for_file("Save the table", Path("measurements.csv"))
        if path:
            ownership.check_not_input(self.workspace.group, path)
            self._measure(path)

    def _measure(self, table: Path | None = None) -> None:
        session, workspace = self.session, self.workspace
        session.update()
        if session.state("refine") != "up to date":
            raise CosegError("The masks are missing or out of date. Press Run in Co-segment first.")
        masks, key = workspace.project().labelled().masks, workspace.key("instances")
        assert key is not None

        def job(pipeline: Pipeline) -> Iterator[Callable[[], object]]:
            indices = (index for index in pipeline.run(refines=False) if index in masks)
            split = {i: Packed.of(pipeline.instances(i, masks[i]() > 0)) for i in indices}
            found = objects.gather(pipeline.group, split)
            message = f"Done: the layer's features table has {len(found.rows)} rows."
            if table:
                ownership.write(table, found.as_csv(), overwrite=True)  # The dialog has asked.
                message = f"Wrote {table}."
            yield partial(_show, session, workspace, found, key, message)

        session.runs.with_pipeline(workspace, job)


def _show(
    session: Session, workspace: Workspace, found: objects.Objects, key: str, message: str
) -> None:
    layer = workspace.layer("instances")
    for index, labels in found.labels.items():
        workspace.show("instances", index, labels)
    layer.features = {"index": found.columns["label"], **found.columns}
    workspace.made_from["instances"] = key
    session.tell(message)
