"""Mask further folders as the group in the viewer was taught."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from napari_coseg.api import prepare
from napari_coseg.batch.folders import find_folders
from napari_coseg.batch.run_folder import write_run
from napari_coseg.errors import CosegError, counted
from napari_coseg.io.readers import image_files
from napari_coseg.pipeline.pipeline import Pipeline
from napari_coseg.ui.session import Session


def apply(session: Session, folder: Path, out: Path) -> None:
    """Write a run of a folder to `out`, or of each of its subfolders to `out/<name>`."""
    session.update()
    workspace = session.chosen()
    folders = {"": folder} if image_files(folder) else find_folders([folder], out)
    volume, instances = workspace.group[0].volume, "instances" in workspace.layers

    def job(pipeline: Pipeline) -> Iterator[Callable[[], object]]:
        is_taught = pipeline.learned or pipeline.annotations
        given = {
            "learned": pipeline.to_learned() if is_taught else None,
            "channels": volume.channels if volume else None,
        }
        problems, written = [], 0
        for number, (name, images) in enumerate(folders.items(), 1):

            def progress(task: str, done: int, total: int, number: int = number) -> None:
                pipeline.progress(f"Folder {number} of {len(folders)}. {task}", done, total)

            try:
                other = prepare(images, pipeline.settings, progress=progress, **given)  # type: ignore[arg-type]
                report = write_run(other, out / name, instances=instances)
            except CosegError as error:
                problems.append(str(error))
                continue
            problems += report.failures
            problems += (
                [f"The masks of {images.name} need strokes."] if report.needs_strokes else []
            )
            written += report.written
        yield partial(session.report, f"Wrote {counted(written, 'mask')} to {out}.", problems)

    session.runs.with_pipeline(workspace, job)
