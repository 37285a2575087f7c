"""The runs that keep a workspace's layers up to date, one at a time, off the GUI thread."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

from qtpy.QtCore import QObject, Signal

from napari_coseg.document.annotations import Maps, OverrideName
from napari_coseg.document.work import Work
from napari_coseg.errors import CosegError, cause
from napari_coseg.pipeline.cache import Cache
from napari_coseg.pipeline.memo import Memo
from napari_coseg.pipeline.pipeline import Pipeline
from napari_coseg.progress import Progress
from napari_coseg.ui import jobs
from napari_coseg.ui.layers.outputs import RUNNABLE
from napari_coseg.ui.runner import Job, Runner
from napari_coseg.ui.status import Status
from napari_coseg.ui.workspace import Workspace

PipelineJob = Callable[[Pipeline], Iterator[Callable[[], object]]]


class Runs(QObject):
    """A new run takes the place of the one under way, and takes over its outputs."""

    took_stand_ins = Signal()

    def __init__(self, status: Status) -> None:
        super().__init__()
        self.runner = Runner()
        self.runner.ended.connect(self._ended)
        self.running: set[str] = set()
        """The outputs under way."""
        self.clustering: jobs.Fit | None = None
        """The views and the fit of the last run that clustered."""
        self.urgent = 0
        """The image on screen, which is done first."""
        self._status, self.memo = status, Memo()
        self._started_from = Work()

    def start(
        self, workspace: Workspace, outputs: Iterable[str], marked: int | None = None
    ) -> None:
        """Make or update the layers of these outputs, after reading any stand-in that is new.

        `marked` is an image that the user has just drawn on.
        """
        asked = {*outputs, *self.running}
        if "instances" in asked and not workspace.is_up_to_date("refine"):
            asked.add("refine")
        if "refine" in asked and "instances" in workspace.layers:
            asked.add("instances")
        wanted = [name for name in RUNNABLE if name in asked]
        if workspace.stand_ins.unread:
            self._read_stand_ins(workspace, wanted)
        elif wanted:
            show, finish = partial(self._show, workspace), partial(self._finish, workspace)
            order = jobs.Order(
                wanted, lambda: self.urgent, workspace.before_marks, dict(workspace.results), marked
            )
            fill = partial(jobs.fill_layers, order=order, show=show, finish=finish)
            self.with_pipeline(workspace, fill, wanted)

    def prepare_click(self, workspace: Workspace) -> None:
        """Get ready for a click on the part of the image that is on screen."""
        group, work, memo, index = workspace.group, workspace.work, self.memo, workspace.shown
        point = workspace.middle_of_view()

        def task(progress: Progress) -> None:
            pipeline = Pipeline.of(group, work, cache=Cache(), progress=progress, memo=memo)
            pipeline.prepare_click(index, point)

        self.runner.prepare(task)

    def follow(
        self, workspace: Workspace, outputs: Iterable[str], marked: int | None = None
    ) -> None:
        """Run those of these outputs that neither are up to date nor are about to be."""
        outdated = [name for name in outputs if not self._is_current(workspace, name)]
        if outdated:
            self.start(workspace, outdated, marked)

    def with_pipeline(
        self, workspace: Workspace, job: PipelineJob, outputs: Iterable[str] = ()
    ) -> None:
        """Hand the pipeline of the work as it is now to a job, which makes these outputs."""
        group, work, memo, cache = workspace.group, workspace.work, self.memo, Cache()

        def with_survey(progress: Progress) -> Iterator[Callable[[], object]]:
            pipeline = Pipeline.of(group, work, cache=cache, progress=progress, memo=memo)
            pipeline.shared_key("refine")  # What keys need is loaded here, not on the GUI thread.
            yield partial(setattr, workspace, "survey", pipeline.survey().findings)
            yield from job(pipeline)
            pipeline.survey().complete()

        workspace.forget_keys()
        self.urgent, self._started_from = workspace.shown, work
        self.start_job(with_survey, outputs)

    def start_job(self, job: Job, outputs: Iterable[str] = ()) -> None:
        """Start any job on the worker's thread."""
        self.running = set(outputs)
        self.runner.start(job)
        self._status.tell("")

    def cancel(self) -> None:
        """Stop the run. The images that it has finished keep their results."""
        if self.runner.busy:
            self.runner.cancel()
            self.running = set()
            self._status.tell("Cancelled.")

    def drop(self, outputs: set[str]) -> None:
        """Stop showing these outputs, and stop the run if it has no others."""
        if outputs & self.running:
            self.running -= outputs
            if not self.running:
                self.cancel()

    def _is_current(self, workspace: Workspace, output: str) -> bool:
        if output not in self.running:
            return workspace.is_up_to_date(output)
        return workspace.gives_the_same(output, self._started_from)

    def _read_stand_ins(self, workspace: Workspace, wanted: list[str]) -> None:
        def take(read_maps: dict[OverrideName, Maps]) -> None:
            for name, maps in read_maps.items():
                workspace.document.override(name, maps)
                workspace.stand_ins.link(name, workspace.stand_ins.layers.get(name), maps)
            self.took_stand_ins.emit()
            self.start(workspace, wanted)

        def job(_: Progress) -> Iterator[Callable[[], object]]:
            yield partial(take, read())

        try:
            read = workspace.stand_ins.reader(workspace.group)
        except CosegError as error:
            self.cancel()
            self._status.tell(str(error), failed=True)
        else:
            self.start_job(job, wanted)

    def _show(self, workspace: Workspace, done: jobs.ImageDone) -> None:
        for name in self.running:  # An output whose layer was deleted meanwhile is not among them.
            workspace.made_from.pop(name, None)
            if name in done.maps:
                workspace.show(name, done.number, done.maps[name])
            elif done.result and name == "refine":
                workspace.show_result(done.number, done.result)

    def _finish(self, workspace: Workspace, done: jobs.GroupDone) -> None:
        workspace.made_from |= {name: done.keys[name] for name in self.running & done.keys.keys()}
        if done.objects is not None and "instances" in self.running:
            workspace.made_from["instances"] = workspace.key("instances", self._started_from) or ""
            workspace.show_objects(done.objects)
        if workspace.outlines is None and "refine" in self.running:
            workspace.show_outlines(done.has_fields)
        if "refine" in self.running:
            workspace.changed, workspace.before_marks = done.changed, {}
        self.clustering = done.fit or self.clustering
        self._status.report(done.message, done.problems)

    def _ended(self, error: Exception | None) -> None:
        self.running = set()
        if error is None:
            self._status.changed.emit()
            return
        self._status.tell(
            str(error) if isinstance(error, CosegError) else cause(error), failed=True
        )
        if not isinstance(error, CosegError):
            raise error  # A fault of ours: let napari show its traceback.
