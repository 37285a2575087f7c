"""Write one group's run, or many, and say how each went."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Any

import typer

from napari_coseg.cli.console import complain, progress_bar, say
from napari_coseg.errors import ClusterGoneError, CosegError, counted
from napari_coseg.progress import Cancelled
from napari_coseg.settings import Settings

if TYPE_CHECKING:
    from distributed import Client

    from napari_coseg.batch.run_folder import Report

_MOST_AT_ONCE = 64


def run_and_report(
    images: Any, out: Path, settings: Settings, instances: bool = False, **keywords: Any
) -> None:
    """Write a run to `out` and say how it went. Keywords are those of `api.prepare`."""
    from napari_coseg.api import prepare
    from napari_coseg.batch.run_folder import write_run

    with progress_bar() as progress:
        pipeline = prepare(images, settings, progress=progress, **keywords)
        report = write_run(pipeline, out, instances=instances)
    volume = next((member.volume for member in pipeline.group if member.volume), None)
    if volume and volume.path and (volume.level or volume.axes not in ("YX", "YXS")):
        undo = " To keep them apart, add --separate-files." if volume.is_joined else ""
        say(volume.summary + undo)
    _tell(report, out)
    if report.failures:
        raise typer.Exit(1)


def run_folders(
    folders: Mapping[str, Path],
    out: Path,
    settings: Settings,
    instances: bool,
    maps: Mapping[str, Path | None],
    client: "Client | None",
    **keywords: Any,
) -> None:
    """Write each folder's run to `out/<name>`, with the `maps` in subfolders of that name."""
    from napari_coseg.api import prepare
    from napari_coseg.batch.run_folder import write_run

    for kind, folder in maps.items():
        if folder and not any((folder / name).is_dir() for name in folders):
            raise CosegError(f"With --each-folder, --{kind} needs subfolders named as the groups.")
    stop = Event()

    def check(*_: object) -> None:
        if stop.is_set():
            raise Cancelled

    def one(name: str) -> "Report | CosegError":
        own = {kind: at / name for kind, at in maps.items() if at and (at / name).is_dir()}
        try:
            given = {**own, **keywords, "client": client, "progress": check}
            return write_run(
                prepare(folders[name], settings, **given), out / name, instances=instances
            )
        except ClusterGoneError:
            raise
        except CosegError as error:
            return error

    # These threads only feed the cluster and write files.
    at_once = min(2 * max(2, len(client.nthreads())), _MOST_AT_ONCE) if client else 1
    done = flawed = 0
    with progress_bar() as progress, ThreadPoolExecutor(at_once) as threads:
        try:
            reports = (threads.map if client else map)(one, folders)
            for number, name in enumerate(folders):
                progress(name, number, len(folders))
                report = next(reports)
                if isinstance(report, CosegError):
                    complain(f"{name}: {report}")
                else:
                    _tell(report, out / name)
                    done += 1
                flawed += isinstance(report, CosegError) or bool(report.failures)
        finally:
            stop.set()
            threads.shutdown(wait=False, cancel_futures=True)
    if flawed:
        raise typer.Exit(1 if done else 2)


def _tell(report: "Report", out: Path) -> None:
    from napari_coseg.document.results import NOT_TRUSTED
    from napari_coseg.io.runs import MASKS, SET_ASIDE, TABLE

    for failure in report.failures:
        complain(failure)
    for path in report.kept:
        say(f"Kept {path}: it was edited, or is not ours. Delete it to get a new one.")
    for path in report.written_beside:
        say(f"Wrote {path}, since the file of the usual name was edited and is kept.")
    if report.set_aside:
        count = counted(len(report.set_aside), "earlier file")
        say(f"Moved {count} to {out / SET_ASIDE}, as they do not belong to this run.")
    say(" ".join([f"Used {report.plan}.", *report.plan.remarks]))
    empty = f" {report.empty} came out empty." if report.empty else ""
    say(f"Wrote {counted(report.written, 'mask')} to {out / MASKS}.{empty}")
    if report.needs_strokes:
        say(f"Warning: {NOT_TRUSTED} To draw them: coseg view {out}")
    if report.strangers:
        say(
            f"Of those, {report.strangers} seemed to lack the group's object: see {out / TABLE}. "
            "To mask every image, add: --set masks.empty_strangers=false"
        )
    if report.suspects:
        count = counted(report.suspects, "image")
        say(f"{count} may lack the group's object, but kept a mask: see {out / TABLE}.")
