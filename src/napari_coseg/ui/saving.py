"""Save, open and export a session's work, and keep what is unsaved safe in the background."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from weakref import WeakKeyDictionary

from napari.layers import Layer
from qtpy.QtCore import QObject, Qt, Signal

from napari_coseg.batch.exporting import export_project
from napari_coseg.cutout_options import DEFAULT_CUTOUT, Cutout
from napari_coseg.document.document import Document
from napari_coseg.document.history import Action
from napari_coseg.document.work import Work
from napari_coseg.errors import CosegError, cause
from napari_coseg.io.links import NotFromFilesError
from napari_coseg.io.project_file import ProjectFile
from napari_coseg.io.projects import Project, open_project
from napari_coseg.io.recovery import Recovery, remove_work_on
from napari_coseg.io.runs import PROJECT, RUN, open_results
from napari_coseg.settings import Settings
from napari_coseg.ui.layers.image_layers import photo_layer
from napari_coseg.ui.session import Session
from napari_coseg.ui.workspace import Workspace


def saver_of(session: Session) -> "Saver":
    """Return the session's saver."""
    return session.findChild(Saver) or Saver(session)


@dataclass
class _OnDisk:
    """What is on disk of one workspace. Works are compared without their settings."""

    file: ProjectFile = field(default_factory=ProjectFile)
    recovery: Recovery = field(default_factory=Recovery)
    offer: Path | None = None
    saved: Work = field(default_factory=Work)
    """As the project holds it."""
    saved_at: float = 0.0
    latest: Work = field(default_factory=Work)
    """As last handed to the thread that writes."""


def _without_settings(work: Work) -> Work:
    return replace(work, settings=Settings())


class Saver(QObject):
    """Writes on a thread of its own and in order, so that no stroke or run interrupts a save."""

    _posted = Signal(object)

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._session = session
        self._thread = ThreadPoolExecutor(1, "coseg-save")
        self._on_disk: WeakKeyDictionary[Workspace, _OnDisk] = WeakKeyDictionary()
        self.problem = ""
        """Why a write failed. It shows until the user saves or exports something."""
        self.writing = 0
        """How many tasks are still to finish."""
        self._posted.connect(lambda action: action(), Qt.ConnectionType.QueuedConnection)
        session.edited.connect(self._keep_safe)

    @property
    def offer(self) -> Path | None:
        """Unsaved work on the chosen images, left by an earlier viewer."""
        return self._state()[1].offer if self._session.workspace else None

    @property
    def path(self) -> Path | None:
        """The project's file, if it has one."""
        return self._state()[1].file.path if self._session.workspace else None

    def save(self, path: Path) -> None:
        """Save the project."""
        project, disk = self._project(), self._state()[1]

        def write() -> list[str]:
            disk.file.save(project, path)
            disk.saved = _without_settings(project.work)
            disk.recovery.clear()
            return []

        self._submit(write, f"Saved {path}.")

    def export(
        self,
        form: str,
        path: Path,
        *,
        overwrite: bool = False,
        every: int = 1,
        cutout: Cutout = DEFAULT_CUTOUT,
    ) -> None:
        """Write the masks or objects as they are shown, or what the group has learned."""
        project, memo = self._project(), self._session.runs.memo
        write = partial(
            export_project,
            project,
            form,
            path,
            overwrite=overwrite,
            every=every,
            cutout=cutout,
            memo=memo,
        )
        self._submit(write, f"Wrote {path}.")

    def open(self, path: Path, images: Path | None = None) -> None:
        """Open a project or a run's folder. `images` is where its images have moved to."""
        try:
            self.show(open_results(path, images), path)
        except NotFromFilesError:
            if self._session.workspace is None:
                raise
            project = open_results(path, self._session.workspace.group)
            with self._session.editing(follow=False) as document:
                merged = document.work.under(project.work, Work())
                document.apply(Action("Open"), replace(merged, settings=project.work.settings))
            self._opened(project, path)

    def show(self, project: Project, path: Path) -> None:
        """Add a project's images as a new layer, with all the work on them."""
        self._add_images(project)
        self._opened(project, path)

    def replace_images(self, project: Project) -> None:
        """Put a project on other images in the chosen ones' place. Its file stays the same."""
        old, disk = self._state()
        viewer, name = self._session.viewer, old.source.name
        outputs = {"refine", "instances"} & old.layers.keys()
        extras = old.boxes and old.boxes.layer, old.object_layers.tracks, old.object_layers.ring
        for layer in [*old.layers.values(), *extras, old.source]:
            if layer in viewer.layers:
                viewer.layers.remove(layer)
        workspace = self._add_images(project, name)
        for look in ("colormap", "blending", "contrast_limits") if not old.source.rgb else ():
            setattr(workspace.source, look, getattr(old.source, look))
        self._on_disk[workspace] = disk
        self._draw_all(workspace)
        self._keep_safe()
        workspace.results |= project.results
        self._session.run(*outputs)

    def _add_images(self, project: Project, name: str | None = None) -> Workspace:
        layer = self._session.viewer.add_layer(Layer.create(*photo_layer(project.group, name)))
        self._session.choose(layer)
        workspace = self._session.chosen()
        workspace.document = Document(workspace.group, project.work)
        workspace.go_to(0)
        return workspace

    def restore(self) -> None:
        """Bring back the work on offer, under whatever has been done since."""
        workspace, disk = self._state()
        assert disk.offer is not None
        recovered = open_project(disk.offer, workspace.group).work
        # Work that is newer than the project has its removals honoured too.
        base = disk.saved if disk.offer.stat().st_mtime > disk.saved_at else Work()
        with self._session.editing(follow=False) as document:
            document.apply(Action("Restore"), recovered.under(document.work, base))
            self._draw_all(workspace)
        self._session.run("refine")
        self._remove_offer(restored=workspace.work)
        self._session.tell("Restored.")

    def discard(self) -> None:
        """Delete the work on offer, and offer any that is older."""
        self._remove_offer()
        self._session.tell("")

    def _remove_offer(self, restored: Work | None = None) -> None:
        workspace, disk = self._state()
        offer, group, disk.offer = disk.offer, workspace.group, None
        assert offer is not None

        def remove() -> list[str]:
            if restored is not None:  # If this fails, the offer's file stays.
                disk.recovery.keep(group, restored)
            remove_work_on(offer, group)
            disk.offer = disk.recovery.find_other(group)
            return []

        self._submit(remove)

    def _opened(self, project: Project, path: Path) -> None:
        workspace, disk = self._state()
        is_run = project.finished_run is not None or path.name == RUN
        folder = path if path.is_dir() else path.parent
        if is_run or (path.is_dir() and not (path / PROJECT).exists()):
            source, disk.file.path = folder / RUN, folder / PROJECT
        else:
            source = path / PROJECT if path.is_dir() else path
            disk.file.opened(source)
        disk.saved, disk.saved_at = _without_settings(project.work), source.stat().st_mtime
        self._keep_safe()
        workspace.results |= project.results
        workspace.made_from["refine"] = project.key
        self._draw_all(workspace)
        if project.results:  # Reading the images shows whether these masks are up to date.
            workspace.layer("refine")
            self._session.runs.with_pipeline(workspace, lambda _: iter(()), ["refine"])
        else:
            self._session.run("refine")
        self._session.report(f"Opened {source}.", project.notes)

    def _draw_all(self, workspace: Workspace) -> None:
        workspace.draw_all_work()
        for name, maps in vars(workspace.work.overrides).items():
            if maps and name not in workspace.stand_ins.layers:
                layer = workspace.stand_ins.as_layer(name, maps, workspace.group)  # type: ignore[arg-type]
                self._session.watch_stand_in(workspace.viewer.add_layer(layer))

    def _project(self) -> Project:
        workspace = self._session.chosen()
        self._session.update()
        if workspace.stand_ins.unread:
            raise CosegError("One of your own layers has not been read yet. Press Run first.")
        return workspace.project()

    def _state(self) -> tuple[Workspace, _OnDisk]:
        workspace = self._session.chosen()
        if workspace not in self._on_disk:
            disk = self._on_disk[workspace] = _OnDisk()
            group = workspace.group

            def look_for_unsaved_work() -> list[str]:
                disk.offer = disk.recovery.find_other(group)
                return []

            self._submit(look_for_unsaved_work)
        return workspace, self._on_disk[workspace]

    def _keep_safe(self) -> None:
        if self._session.workspace is None:
            return
        workspace, disk = self._state()
        group, work = workspace.group, workspace.work
        plain = _without_settings(work)
        if plain == disk.latest:
            return
        disk.latest = plain

        def write() -> list[str]:
            if plain == disk.saved:
                disk.recovery.clear()
            elif plain is disk.latest or self.writing < 3:  # Otherwise newer work is waiting.
                disk.recovery.keep(group, work)
            return []

        self._submit(write)

    def _submit(self, task: Callable[[], Sequence[str]], outcome: str | None = None) -> None:
        """Do a task on the thread. It returns problems, which are told with the `outcome`."""

        def done(problems: Sequence[str]) -> None:
            self.writing -= 1
            if outcome is None:
                self._session.changed.emit()
            else:
                self.problem = ""
                self._session.report(outcome, problems)

        def failed(error: Exception) -> None:
            self.writing -= 1
            self.problem = f"Not saved. {cause(error)}"
            self._session.tell(self.problem, failed=True)

        def work() -> None:
            try:
                self._posted.emit(partial(done, task()))
            except Exception as error:
                self._posted.emit(partial(failed, error))

        self.writing += 1
        if outcome is not None:
            self._session.tell("Writing…")
        self._thread.submit(work)
