"""What all of a viewer's widgets share: the chosen images, and the actions on their document."""

import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from napari.components import ViewerModel
from napari.layers import Image, Layer
from qtpy.QtCore import QTimer, Signal

from napari_coseg.document.annotations import OverrideName
from napari_coseg.document.document import Document
from napari_coseg.document.history import Action, History
from napari_coseg.document.work import Work
from napari_coseg.errors import CosegError
from napari_coseg.settings import Settings
from napari_coseg.ui.layers import sources
from napari_coseg.ui.layers.outputs import RUNNABLE
from napari_coseg.ui.layers.result_layers import Callbacks
from napari_coseg.ui.layers.stacks import ImageStack, MapStack
from napari_coseg.ui.runs import Runs
from napari_coseg.ui.status import Status
from napari_coseg.ui.workspace import Workspace

QUICK = ("side.", "mvsgc.", "masks.empty_strangers", "masks.threshold", "strokes.", "objects.")
"""Settings that cost so little that layers follow them at once."""
_sessions: dict[int, "Session"] = {}


def session_of(viewer: ViewerModel) -> "Session":
    """Return the viewer's session, which lasts as long as the viewer does."""
    viewer = getattr(viewer, "__wrapped__", viewer)  # Widgets are handed a proxy.
    if id(viewer) not in _sessions:
        _sessions[id(viewer)] = Session(viewer)
        weakref.finalize(viewer, _sessions.pop, id(viewer))
    return _sessions[id(viewer)]


class Session(Status):
    """Widgets call its methods, and redraw themselves when it emits `changed`."""

    edited = Signal()
    """The chosen workspace's document may have changed."""
    stepped = Signal()
    """Another image is on screen."""

    def __init__(self, viewer: ViewerModel) -> None:
        super().__init__()
        self._viewer = weakref.ref(viewer)
        self.workspace: Workspace | None = None
        self.training_plot = b""
        """A PNG of the last training's curves."""
        self.runs = Runs(self)
        self.runs.took_stand_ins.connect(self.edited)
        self.runs.runner.ended.connect(self.prepare_click)
        self._workspaces: list[Workspace] = []
        self._last_settings = Settings()
        self._painted_on: Callable[[], Layer | None] = lambda: None
        self._after_paint = QTimer(self)
        self._after_paint.setSingleShot(True)
        self._after_paint.timeout.connect(self._take_paint)
        viewer.bind_key("Control-Z", lambda _: self.undo(), overwrite=True)
        viewer.bind_key("Control-Shift-Z", lambda _: self.redo(), overwrite=True)
        viewer.dims.events.point.connect(self._stepped)
        viewer.layers.events.inserted.connect(self._inserted)
        viewer.layers.selection.events.active.connect(self._redraw)
        viewer.layers.events.removed.connect(self._removed)
        self._layers_changed()

    @property
    def viewer(self) -> ViewerModel:
        viewer = self._viewer()
        assert viewer is not None
        return viewer

    @property
    def settings(self) -> Settings:
        """Those of the chosen images. New images start with the same."""
        return self.workspace.work.settings if self.workspace else self._last_settings

    @property
    def busy(self) -> bool:
        """Whether a job is under way."""
        return self.runs.runner.busy

    # What is chosen

    def candidates(self, kind: type[Layer] | tuple[type[Layer], ...] = Image) -> list[Layer]:
        """Return the layers of a kind that the user has brought."""
        ours = [layer for space in self._workspaces for layer in space.layers.values()]
        return [x for x in self.viewer.layers if isinstance(x, kind) and x not in ours]

    def choose(self, source: Layer | None) -> None:
        """Work on this image layer from now on."""
        self._last_settings = self.settings
        workspace = next((w for w in self._workspaces if w.is_of(source)), None)
        if source is not None and workspace is None:
            callbacks = Callbacks(self._painted, self.undo, self.redo, self._warn)
            workspace = Workspace(self.viewer, source, Work(self.settings), callbacks)
            self._workspaces.append(workspace)
            for event in ("data", "scale", "units", "axis_labels"):
                source.events[event].connect(self._source_changed)
        if workspace is not self.workspace:
            self.runs.cancel()
            self.workspace, self.runs.clustering = workspace, None
            self.tell(
                "Press Run to mask these images." if workspace and not workspace.results else ""
            )

    def has_work_on(self, source: Layer) -> bool:
        """Say whether the user has marked any image of a layer."""
        return any(one.work.annotations for one in self._workspaces if one.source is source)

    def chosen(self) -> Workspace:
        """Return the workspace, or raise an error if there are no images."""
        if self.workspace is None:
            raise CosegError(
                "Open some images first: press Open folder…, or drop one on the window."
            )
        return self.workspace

    # Runs

    def state(self, output: str) -> str:
        """Say whether an output is "missing", "running", "out of date" or "up to date"."""
        if output in self.runs.running:
            return "running"
        if self.workspace is None or output not in self.workspace.layers:
            return "missing"
        return "up to date" if self.workspace.is_up_to_date(output) else "out of date"

    def run(self, *outputs: str, reread: bool = False) -> None:
        """Make or update the layers of these outputs. `reread` reads the images afresh."""
        with self.editing(follow=False):
            if reread:
                self.chosen().reread(pixels=True)
        for output in outputs:
            self.chosen().layers.bring_into_view(output)
        self.runs.start(self.chosen(), outputs)

    def prepare_click(self) -> None:
        """Get ready for a click on the image on screen, if the user has taken up a tool."""
        if self.workspace is not None and self.workspace.is_marking:
            self.runs.prepare_click(self.workspace)

    # Actions

    @contextmanager
    def editing(self, *, follow: bool = True) -> Iterator[Document]:
        """Yield the document to change. The layers then show it, and their results `follow`."""
        workspace = self.chosen()
        following = [name for name in RUNNABLE if self.state(name) in ("running", "up to date")]
        before = workspace.work
        workspace.take_paint()
        yield workspace.document
        workspace.draw()
        self.edited.emit()
        if follow:
            if _marks(workspace.work) != _marks(before):
                following.append("refine")
                workspace.before_marks = workspace.before_marks or dict(workspace.results)
            was, now = before.of(workspace.shown), workspace.work.of(workspace.shown)
            is_marked = (was.strokes, was.boxes) != (now.strokes, now.boxes) and not now.is_locked
            self.runs.follow(workspace, following, workspace.shown if is_marked else None)
        self.changed.emit()

    def update(self) -> None:
        """Take in what the user has painted, and let the layers follow."""
        with self.editing():
            pass

    def change(self, values: Mapping[str, object]) -> None:
        """Change settings. Layers follow the quick ones; the others leave them out of date."""
        try:
            self._last_settings = self.settings.changed(values)
        except CosegError as error:
            self.tell(str(error), failed=True)
            return
        if self.workspace is not None:
            with self.editing(follow=all(key.startswith(QUICK) for key in values)) as document:
                document.change_settings(values)
        self.tell("")

    def stand_in(self, name: OverrideName, layer: Layer | None) -> None:
        """Let a layer take the place of a stage's result, or let the stage run again."""
        if self.workspace is None:
            return
        self.workspace.stand_ins.link(name, layer)
        if layer is None:
            with self.editing(follow=False) as document:
                document.override(name, {})
        else:
            self.watch_stand_in(layer)
            self.runs.start(self.workspace, ())

    def watch_stand_in(self, layer: Layer) -> None:
        """Read a stand-in again whenever it changes."""
        for event in {"data", "paint"} & set(layer.events.emitters):
            layer.events[event].connect(self._stand_in_edited)

    def undo(self) -> None:
        """Take back the last action of any kind, and show the image that it concerned."""
        self._step_through_history(History.undo, "Undone", "There is nothing to undo.")

    def redo(self) -> None:
        """Repeat the action that was last undone."""
        self._step_through_history(History.redo, "Redone", "There is nothing to redo.")

    def _step_through_history(
        self, move: Callable[[History[Work]], Action | None], verb: str, otherwise: str
    ) -> None:
        if self.workspace is None:
            return
        with self.editing() as document:
            action = move(document.history)
            self.workspace.draw_all_work()
            if action and action.image is not None:
                self.workspace.go_to(action.image)
        self.tell(f"{verb}: {action.name}." if action else otherwise)

    # What happens in the viewer

    def _warn(self, message: str) -> None:
        self.tell(message, failed=True)

    def _painted(self, source: Layer) -> None:
        self._painted_on = weakref.ref(source)
        self._after_paint.start(0)

    def _take_paint(self) -> None:
        if any(workspace.layers.is_dragging for workspace in self._workspaces):
            self._after_paint.start(10)
            return
        source = self._painted_on()
        if any(workspace.is_of(source) for workspace in self._workspaces):
            self.choose(source)  # Painting on a group's layer chooses that group.
            self.update()
            if self.chosen().stand_ins.unread:
                self.runs.start(self.chosen(), ())

    def _source_changed(self, event: Any) -> None:
        """Keep the user's work if new data has the old shape; otherwise start afresh."""
        for workspace in self._workspaces:
            if workspace.is_of(event.source):
                if workspace is self.workspace:
                    self.runs.cancel()
                workspace.reread(pixels=event.type == "data")
        if self.workspace is not None:
            self.choose(self.workspace.source)
            if self.state("refine") == "up to date" and self.state("instances") == "out of date":
                self.run("instances")
        self.changed.emit()

    def _stepped(self) -> None:
        if self.workspace is not None and self.runs.urgent != self.workspace.shown:
            self.runs.urgent = self.workspace.shown
            self.workspace.describe_shown_objects()
            self.stepped.emit()
            self.prepare_click()

    def _stand_in_edited(self, event: Any) -> None:
        for workspace in self._workspaces:
            workspace.stand_ins.unread.update(workspace.stand_ins.names_of(event.source))
        if self.workspace is not None and self.workspace.stand_ins.unread:
            self._painted(self.workspace.source)
        self.changed.emit()

    def _inserted(self, event: Any) -> None:
        """Follow the images that were opened last, unless they may be a map of the chosen ones."""
        layer, chosen = event.value, self.workspace
        if chosen is not None and isinstance(layer, Image) and not isinstance(layer.data, MapStack):
            if isinstance(layer.data, ImageStack):
                is_other = layer.data.group[0].path not in (None, chosen.group[0].path)
            else:
                is_other = layer.source.path and sources.plane_shape(layer) != chosen.shape
            if is_other:
                self.choose(layer)
        self._layers_changed()

    def _layers_changed(self) -> None:
        for layer in self.viewer.layers:
            for event in {"name", "mode", "selected_label"} & set(layer.events.emitters):
                layer.events[event].connect(self._redraw)
        if self.workspace is None:
            brought = (x for x in self.candidates() if not isinstance(x.data, MapStack))
            self.choose(next(brought, None))
        self.changed.emit()

    def _redraw(self) -> None:
        self.changed.emit()

    def _removed(self, event: Any) -> None:
        layer = event.value
        if self.workspace is not None:
            self.workspace.take_paint()
            self.edited.emit()
        for workspace in self._workspaces:
            if workspace.boxes is not None and workspace.boxes.layer is layer:
                workspace.boxes = None
            gone = workspace.layers.release(layer)
            for output in gone - {"refine"}:  # The final masks are kept without their layer.
                workspace.made_from.pop(output, None)
            for name in workspace.stand_ins.names_of(layer):
                workspace.stand_ins.link(name, None)
            if workspace is self.workspace:
                self.runs.drop(gone)
        if self.workspace is not None and self.workspace.source is layer:
            self.choose(None)
        self._workspaces = [w for w in self._workspaces if w.source is not layer]
        self._layers_changed()


def _marks(work: Work) -> object:
    """Return that part of the work after a change to which the user expects new masks."""
    marks = {
        index: (one.strokes, one.boxes, one.accepted, one.absent, one.present)
        for index, one in work.annotations.items()
    }
    return {index: mark for index, mark in marks.items() if any(mark)}, work.learned
