"""Run one job at a time off the GUI thread. A new job replaces the one before it."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from threading import Event, main_thread

from qtpy.QtCore import QCoreApplication, QObject, Qt, Signal

from napari_coseg.progress import Cancelled, Progress

_REPORT_EVERY = 0.25
"""Seconds. Each report repaints the window, on the cores that the job needs."""

Job = Callable[[Progress], Iterator[Callable[[], object]]]
"""Does the work, yielding functions that are then called on the GUI thread."""


class Runner(QObject):
    """Nothing that a cancelled job yields or raises is delivered."""

    progressed = Signal(str, int, int)
    ended = Signal(object)
    """With the exception that ended the job, or None."""
    _posted = Signal(object, object)

    def __init__(self) -> None:
        super().__init__()
        self._thread = ThreadPoolExecutor(1, "coseg")
        self._stop = Event()
        self._stop.set()
        self._stop_preparing = Event()
        self._posted.connect(self._deliver, Qt.ConnectionType.QueuedConnection)
        if application := QCoreApplication.instance():
            application.aboutToQuit.connect(self.cancel)

    @property
    def busy(self) -> bool:
        """Whether a job is under way."""
        return not self._stop.is_set()

    def start(self, job: Job) -> None:
        """Cancel the job under way, and start this one as soon as it has stopped."""
        self.cancel()
        self._stop = Event()
        self._thread.submit(self._work, job, self._stop)

    def prepare(self, task: Callable[[Progress], object]) -> None:
        """Do something that a later job will need, unseen. That job reports any error itself."""
        self._stop_preparing.set()
        stop = self._stop_preparing = Event()

        def progress(*_: object) -> None:
            if stop.is_set() or not main_thread().is_alive():
                raise Cancelled

        def work() -> None:
            progress()
            task(progress)

        self._thread.submit(work)

    def cancel(self) -> None:
        """Stop the job at its next report of progress."""
        self._stop.set()
        self._stop_preparing.set()

    def _work(self, job: Job, stop: Event) -> None:
        due = 0.0

        def progress(task: str, done: int, total: int) -> None:
            nonlocal due
            if stop.is_set() or not main_thread().is_alive():
                raise Cancelled
            if time.monotonic() >= due or done == 0:
                due = time.monotonic() + _REPORT_EVERY
                self._posted.emit(stop, lambda: self.progressed.emit(task, done, total))

        def end(error: Exception | None) -> None:
            stop.set()
            self.ended.emit(error)

        try:
            progress("Starting", 0, 0)
            for action in job(progress):
                self._posted.emit(stop, action)
        except Cancelled:
            pass
        except Exception as error:
            self._posted.emit(stop, partial(end, error))
        else:
            self._posted.emit(stop, partial(end, None))

    def _deliver(self, stop: Event, action: Callable[[], object]) -> None:
        if not stop.is_set():
            action()
