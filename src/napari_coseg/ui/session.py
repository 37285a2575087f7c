"""The state that all of a viewer's widgets share, and the runs that change it."""

import weakref
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from napari.components import ViewerModel
from napari.layers import Image, Layer
from qtpy.QtCore import QObject, Qt, QTimer, Signal
from qtpy.QtWidgets import QApplication

from napari_coseg.arrays import Packed
from napari_coseg.cache import FeatureCache
from napari_coseg.errors import CosegError, cause
from napari_coseg.learned import Learned
from napari_coseg.memo import Memo
from napari_coseg.pipeline import Pipeline
from napari_coseg.progress import Progress
from napari_coseg.settings import Settings
from napari_coseg.steps import GIVEN_TO, UPSTREAM, upstream_of
from napari_coseg.ui import jobs
from napari_coseg.ui.outputs import OUTPUTS
from napari_coseg.ui.runner import Job, Runner
from napari_coseg.ui.stacks import MapStack
from napari_coseg.ui.workspace import Workspace

_QUICK = ("side.", "mvsgc.", "masks.share", "masks.empty_strangers", "strokes.")
"""Settings that cost so little that layers follow them at once."""

_sessions: dict[int, "Session"] = {}


def session_of(viewer: ViewerModel) -> "Session":
    """Return the viewer's session, which lasts as long as the viewer does."""
    viewer = getattr(viewer, "__wrapped__", viewer)  # Widgets are handed a proxy.
    if id(viewer) not in _sessions:
        _sessions[id(viewer)] = Session(viewer)
        weakref.finalize(viewer, _sessions.pop, id(viewer))
    return _sessions[id(viewer)]


class Session(QObject):
    """Widgets call its methods, and redraw themselves when it emits `changed`."""

    changed = Signal()
    edited = Signal()
    """The user may have done something that is worth keeping."""
    stepped = Signal()
    """Another image is on screen."""

    def __init__(self, viewer: ViewerModel) -> None:
        super().__init__()
        self._viewer = weakref.ref(viewer)
        self.settings = Settings()
        self.workspace: Workspace | None = None
        self.message, self.failed = "", False
        self.clustering: jobs.Fit | None = None
        """The views and the fit of the last run that clustered."""
        self.training_plot = b""
        """A PNG of the last training's curves."""
        self.runner = Runner()
        self.runner.ended.connect(self._ended)
        self._workspaces: list[Workspace] = []
        self._memo = Memo()
        self._running: dict[str, object] = {}
        """The outputs under way, with the state of their inputs."""
        self._shown = 0
        self._versions: dict[str, int] = {}
        self._paint: dict[str, dict[int, Packed]] = {}
        self._painted_in: Callable[[], Workspace | None] = lambda: None
        self._after_paint = QTimer(self)
        self._after_paint.setSingleShot(True)
        self._after_paint.timeout.connect(self._take_paint)
        viewer.dims.events.point.connect(self._stepped)
        viewer.layers.events.inserted.connect(self._layers_changed)
        viewer.layers.events.removed.connect(self._removed)
        self._layers_changed()

    @property
    def viewer(self) -> ViewerModel:
        viewer = self._viewer()
        assert viewer is not None
        return viewer

    # What is chosen

    def candidates(self, kind: type[Layer] | tuple[type[Layer], ...] = Image) -> list[Layer]:
        """Return the layers of a kind that the user has brought."""
        ours = [layer for space in self._workspaces for layer in space.layers.values()]
        return [x for x in self.viewer.layers if isinstance(x, kind) and x not in ours]

    def choose(self, source: Layer | None) -> None:
        """Work on this image layer from now on."""
        workspace = next((w for w in self._workspaces if w.is_of(source)), None)
        if source is not None and workspace is None:
            self._workspaces.append(workspace := Workspace(self.viewer, source, self._painted))
            for event in ("data", "scale", "units", "axis_labels"):
                source.events[event].connect(self._source_changed)
        if workspace is not self.workspace:
            self.cancel()
            self.workspace, self._memo, self.clustering = workspace, Memo(), None
            self._paint = self._read_paint()
            self.tell("")

    def chosen(self) -> Workspace:
        """Return the workspace, or raise an error if there are no images."""
        if self.workspace is None:
            raise CosegError("Open some images first: drop a folder on the window.")
        return self.workspace

    def stand_in(self, kind: str, layer: Layer | None) -> None:
        """Let a layer supply a kind of map in place of the stage that makes it."""
        if self.workspace is not None:
            self.workspace.stand_ins.pop(kind, None)
            if layer is not None:
                self.workspace.stand_ins[kind] = layer
                for event in {"data", "paint"} & set(layer.events.emitters):
                    layer.events[event].connect(self._stand_in_edited)
        self.changed.emit()

    def change(self, values: Mapping[str, object]) -> None:
        """Change settings. Layers follow the quick ones; the others leave them out of date."""
        try:
            settings = self.settings.changed(values)
        except CosegError as error:
            self.tell(str(error), failed=True)
            return
        following = self._up_to_date()
        self.settings = settings
        self.tell("")
        if all(key.startswith(_QUICK) for key in values):
            self._follow(following)

    # Runs

    def state(self, name: str) -> str:
        """Say whether an output is "missing", "running", "out of date" or "up to date"."""
        if name in self._running:
            return "running"
        if self.workspace is None or name not in self.workspace.layers:
            return "missing"
        fresh = self.workspace.made_from.get(name) == self._inputs(name)
        return "up to date" if fresh else "out of date"

    def run(self, *names: str, reread: bool = False) -> None:
        """Make or update the layers of these outputs. `reread` reads the images afresh."""
        self.chosen()
        if reread:
            self._memo = Memo()
        self._paint = self._read_paint()
        wanted = [name for name in OUTPUTS if name in {*names, *self._running}]
        inputs = {name: self._inputs(name) for name in wanted}
        stages = upstream_of(*(OUTPUTS[name].stage for name in wanted))
        try:
            self.start(
                lambda p: jobs.fill_layers(
                    p, wanted, lambda: self._shown, self._show, self._finish
                ),
                stages,
            )
        except CosegError as error:
            self.tell(str(error), failed=True)
        else:
            self._running = dict(inputs)
            self.changed.emit()

    def start(
        self,
        job: Callable[[Pipeline], Iterator[Callable[[], object]]],
        stages: Container[str] = UPSTREAM,
    ) -> None:
        """Hand the pipeline to a job on the worker's thread, with these stages' stand-ins."""
        workspace = self.chosen()
        stand_ins = workspace.freeze_stand_ins(stages)
        pipeline = replace(self._pipeline(), cache=FeatureCache())

        def work(progress: Progress) -> Iterator[Callable[[], object]]:
            given = {**pipeline.given, **stand_ins()}
            return job(replace(pipeline, given=given, progress=progress))

        self._shown = workspace.shown
        self.start_job(work)

    def start_job(self, job: Job) -> None:
        """Start any job on the worker's thread, in place of the one under way."""
        self._running = {}
        self.runner.start(job)
        self.tell("")

    def update(self) -> None:
        """Take in what the user has painted, accepted or taught, and let the layers follow."""
        before, following = self._paint, self._up_to_date()
        self._paint = self._read_paint()
        if restroked := self._paint.get("strokes") != before.get("strokes"):
            self.chosen().yield_to_strokes(before.get("strokes", {}), self._paint["strokes"])
        self._follow([*following, *["refine"] * restroked])
        self.edited.emit()
        self.changed.emit()

    def teach(self, learned: Learned) -> None:
        """Apply what another group has learned."""
        self.chosen().learned = learned
        self.chosen().class_names.update(learned.class_names)
        self.run("refine")
        self.edited.emit()

    def take_as_done(self, name: str) -> None:
        """Count an output's layer as up to date, as one filled from a project is."""
        assert self.workspace is not None
        self._paint = self._read_paint()
        self.workspace.made_from[name] = self._inputs(name)

    def cancel(self) -> None:
        """Stop the run. The images that it has finished keep their results."""
        if self.runner.busy:
            self.runner.cancel()
            self._running = {}
            self.tell("Cancelled.")

    def tell(self, message: str, *, failed: bool = False) -> None:
        """Show a line in every widget."""
        self.message, self.failed = message, failed
        self.changed.emit()

    def report(self, outcome: str, problems: Sequence[str]) -> None:
        """Tell how something went, with its first few problems."""
        more = [f"And {len(problems) - 3} more."] * (len(problems) > 3)
        self.tell(" ".join([outcome, *problems[:3], *more]), failed=bool(problems))

    def _show(self, done: jobs.ImageDone) -> None:
        workspace = self.chosen()  # Choosing other images cancels a run.
        if outcome := done.outcome:
            workspace.confidences[done.number] = outcome.confidence
            (workspace.strangers.add if outcome.stranger else workspace.strangers.discard)(
                done.number
            )
        for name, result in done.results.items():
            if name in self._running:  # Unless its layer was deleted meanwhile.
                workspace.made_from.pop(name, None)
                workspace.show(name, done.number, result)

    def _finish(self, done: jobs.GroupDone) -> None:
        self.chosen().made_from |= self._running
        self.clustering = done.fit or self.clustering
        self.report(done.outcome, done.failures)

    def _ended(self, error: Exception | None) -> None:
        self._running = {}
        if error is None:
            self.changed.emit()
            return
        self.tell(str(error) if isinstance(error, CosegError) else cause(error), failed=True)
        if not isinstance(error, CosegError):
            raise error  # A fault of ours: let napari show its traceback.

    def _pipeline(self) -> Pipeline:
        assert self.workspace is not None
        group, learned = self.workspace.group, self.workspace.learned
        return Pipeline(group, self.settings, dict(self._paint), learned, memo=self._memo)

    def _inputs(self, name: str) -> object:
        """Return a value that changes whenever an output's inputs do."""
        assert self.workspace is not None
        stage = OUTPUTS[name].stage
        stand_ins = {
            kind: (layer.unique_id, self._versions.get(str(layer.unique_id)))
            for kind, layer in self.workspace.stand_ins.items()
            if GIVEN_TO[kind] in upstream_of(stage)
        }
        return self._pipeline().fingerprints[stage], stand_ins

    def _up_to_date(self) -> list[str]:
        return [name for name in OUTPUTS if self.state(name) in ("running", "up to date")]

    def _follow(self, names: Iterable[str]) -> None:
        def is_current(name: str) -> bool:
            if name in self._running:
                return self._running[name] == self._inputs(name)
            return self.state(name) == "up to date"

        if outdated := [name for name in names if not is_current(name)]:
            self.run(*outdated)

    # What happens in the viewer

    def _painted(self, workspace: Workspace) -> None:
        self._painted_in = weakref.ref(workspace)
        self._after_paint.start(0)

    def _read_paint(self) -> dict[str, dict[int, Packed]]:
        return {} if self.workspace is None else self.workspace.given()

    def _take_paint(self) -> None:
        if QApplication.mouseButtons() != Qt.MouseButton.NoButton:  # The stroke goes on.
            self._after_paint.start(10)
        elif (workspace := self._painted_in()) in self._workspaces:
            if workspace is not self.workspace:  # Painting on a group's layer chooses that group.
                self.choose(workspace.source)
                self.run("refine")
            self.update()

    def _source_changed(self, event: Any) -> None:
        """Keep the user's work if new data has the old shape; otherwise start afresh."""
        for workspace in self._workspaces:
            if workspace.is_of(event.source):
                if workspace is self.workspace:
                    self.cancel()
                    self._memo = Memo()
                workspace.reread()
                if event.type == "data":
                    workspace.made_from.clear()
        if self.workspace is not None:
            self.choose(self.workspace.source)
        self.changed.emit()

    def _stepped(self) -> None:
        if self.workspace is not None and self._shown != (shown := self.workspace.shown):
            self._shown = shown
            self.stepped.emit()

    def _stand_in_edited(self, event: Any) -> None:
        key = str(event.source.unique_id)
        self._versions[key] = self._versions.get(key, 0) + 1
        self.changed.emit()

    def _layers_changed(self) -> None:
        for layer in self.viewer.layers:
            layer.events.name.connect(self._renamed)
        if self.workspace is None:
            brought = (x for x in self.candidates() if not isinstance(x.data, MapStack))
            self.choose(next(brought, None))
        self.changed.emit()

    def _renamed(self) -> None:
        self.changed.emit()

    def _removed(self, event: Any) -> None:
        for workspace in self._workspaces:
            gone = workspace.forget(event.value)
            if workspace is self.workspace and gone & self._running.keys():
                self._running = {n: state for n, state in self._running.items() if n not in gone}
                if not self._running:
                    self.cancel()
        if self.workspace is not None and self.workspace.source is event.value:
            self.choose(None)
        self._workspaces = [w for w in self._workspaces if w.source is not event.value]
        self._paint = self._read_paint()
        self._layers_changed()
