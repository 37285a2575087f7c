"""Save, open and export a session's work, and keep what is unsaved safe in the background."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from weakref import WeakKeyDictionary

from napari.layers import Layer
from qtpy.QtCore import QObject, Qt, Signal

from napari_coseg.errors import cause
from napari_coseg.io.links import NotFromFilesError
from napari_coseg.io.projects import Project, open_project, save_project
from napari_coseg.io.recovery import Recovery
from napari_coseg.io.results import open_results
from napari_coseg.io.run_folder import PROJECT, RUN
from napari_coseg.steps import Given
from napari_coseg.ui import snapshots
from napari_coseg.ui.reader import photo_layer
from napari_coseg.ui.session import Session
from napari_coseg.ui.workspace import Workspace


def keeper_of(session: Session) -> "Keeper":
    """Return the session's keeper."""
    return session.findChild(Keeper) or Keeper(session)


@dataclass
class _Kept:
    """What is on disk of one workspace."""

    recovery: Recovery
    offer: Path | None
    work: object = None
    """The user's work as last written, to the project or for recovery."""
    path: Path | None = None
    opened: Given = field(default_factory=dict)
    """The work that the project held when it was opened."""
    opened_at: float = 0.0


def _work(project: Project) -> object:
    return (project.maps, project.class_names) if project.maps else None


class Keeper(QObject):
    """Writes on a thread of its own and in order, so that no stroke or run interrupts a save."""

    _posted = Signal(object)

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._session = session
        self._thread = ThreadPoolExecutor(1, "coseg-save")
        self._kept: WeakKeyDictionary[Workspace, _Kept] = WeakKeyDictionary()
        self.problem = ""
        """Why a write failed. It shows until the user saves or exports something."""
        self.writing = 0
        """How many writes are still to finish."""
        self._posted.connect(lambda action: action(), Qt.ConnectionType.QueuedConnection)
        session.edited.connect(self._keep_safe)

    @property
    def offer(self) -> Path | None:
        """Unsaved work on the chosen images, left by an earlier viewer."""
        return self._state()[1].offer if self._session.workspace else None

    @property
    def path(self) -> Path | None:
        """The project's file, if it has one."""
        return self._state()[1].path if self._session.workspace else None

    def save(self, path: Path) -> None:
        """Save the project."""
        workspace, kept = self._state()
        whole, kept.path = self._whole(workspace), path
        kept.work = _work(snapshots.snapshot(self._session, workspace, results=False))

        def write() -> list[str]:
            save_project(whole(), path)
            kept.recovery.path.unlink(missing_ok=True)
            return []

        self._write(write, f"Saved {path}.")

    def export(self, form: str, path: Path) -> None:
        """Write the masks as they are shown, or what the group has learned."""
        whole = self._whole(self._state()[0])
        self._write(lambda: whole().export(form, path), f"Wrote {path}.")

    def open(self, path: Path, images: Path | None = None) -> None:
        """Open a project or a run's folder. `images` is where its images have moved to."""
        try:
            self.show(open_results(path, images), path)
        except NotFromFilesError:
            if (workspace := self._session.workspace) is None:
                raise
            self._take(open_results(path, workspace.group), path)

    def show(self, project: Project, path: Path) -> None:
        """Add a project's images as a new layer, with all the work on them."""
        layer = self._session.viewer.add_layer(Layer.create(*photo_layer(project.group)))
        self._session.choose(layer)
        self._state()[0].go_to(0)
        self._take(project, path)

    def restore(self) -> None:
        """Bring back the work on offer."""
        workspace, kept = self._state()
        assert kept.offer is not None
        project = open_project(kept.offer, workspace.group)
        now = snapshots.snapshot(self._session, workspace, results=False).maps
        # Work that is newer than the opened project has its removals honoured too.
        continues = kept.offer.stat().st_mtime > kept.opened_at
        merged = snapshots.with_newer(project, now, kept.opened if continues else {})
        snapshots.clear(workspace)
        snapshots.apply(merged, self._session)
        offer, kept.offer, kept.work = kept.offer, None, None
        self._keep_safe(instead_of=None if project.notes else offer)
        self._session.report("Restored.", project.notes)

    def discard(self) -> None:
        """Delete the work on offer, and offer any that is older."""
        _, kept = self._state()
        assert kept.offer is not None
        kept.offer.unlink(missing_ok=True)
        kept.offer = kept.recovery.latest_other()
        self._session.tell("")

    def _take(self, project: Project, path: Path) -> None:
        workspace, kept = self._state()
        snapshots.apply(project, self._session)
        path = path if not path.is_dir() else path / PROJECT
        kept.path = path.with_name(PROJECT) if path.name == RUN else path
        now = snapshots.snapshot(self._session, workspace, results=False)
        kept.work, kept.opened = _work(now), now.maps
        kept.opened_at = (path if path.exists() else path.with_name(RUN)).stat().st_mtime
        self._session.report(f"Opened {path if path.exists() else path.parent}.", project.notes)

    def _state(self) -> tuple[Workspace, _Kept]:
        workspace = self._session.chosen()
        if workspace not in self._kept:
            recovery = Recovery(workspace.group)
            self._kept[workspace] = _Kept(recovery, recovery.latest_other())
        return workspace, self._kept[workspace]

    def _whole(self, workspace: Workspace) -> Callable[[], Project]:
        """Return a function that completes a snapshot with the user's own layers, which is slow."""
        project = snapshots.snapshot(self._session, workspace, results=True)
        stand_ins = workspace.freeze_stand_ins()
        return lambda: replace(project, maps={**project.maps, **stand_ins()})

    def _keep_safe(self, instead_of: Path | None = None) -> None:
        if self._session.workspace is None:
            return
        workspace, kept = self._state()
        project = snapshots.snapshot(self._session, workspace, results=False)
        if (work := _work(project)) == kept.work:
            return
        kept.work = work

        def write() -> list[str]:
            if work is None:
                kept.recovery.path.unlink(missing_ok=True)
            elif work is kept.work or instead_of or self.writing < 3:  # Or newer work is waiting.
                save_project(project, kept.recovery.path)
            if instead_of:
                instead_of.unlink(missing_ok=True)
            return []

        self._write(write, None)

    def _write(self, write: Callable[[], Sequence[str]], outcome: str | None) -> None:
        def done(problems: Sequence[str]) -> None:
            self.writing -= 1
            if outcome is not None:
                self.problem = ""
                self._session.report(outcome, problems)

        def failed(error: Exception) -> None:
            self.writing -= 1
            self.problem = f"Not saved. {cause(error)}"
            self._session.tell(self.problem, failed=True)

        def work() -> None:
            try:
                self._posted.emit(partial(done, write()))
            except Exception as error:
                self._posted.emit(partial(failed, error))

        self.writing += 1
        if outcome is not None:
            self._session.tell("Writing…")
        self._thread.submit(work)
