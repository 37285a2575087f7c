"""Write a run's folder of results: masks, tables, an overview, the settings and a project."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from napari_coseg.arrays import Array, Bytes, Packed
from napari_coseg.batch.earlier_run import SUMMARIES, EarlierRun, beside, files_of
from napari_coseg.document.labels import as_black_and_white, as_classes, mask_of
from napari_coseg.document.objects import Objects, as_columns
from napari_coseg.document.results import ImageResult, needs_strokes
from napari_coseg.document.work import Work
from napari_coseg.errors import CosegError, UnreadableImageError
from napari_coseg.files import check_writable, link, remove_partial_files, write_atomically
from napari_coseg.images.group import ImageGroup
from napari_coseg.io import overview, ownership, runs
from napari_coseg.io.maps import read_target
from napari_coseg.io.mask_files import Target, targets, write_mask
from napari_coseg.io.projects import Project, encode_project
from napari_coseg.io.settings_file import encode_settings
from napari_coseg.io.tables import encode_columns, encode_table
from napari_coseg.pipeline.cache import Store
from napari_coseg.pipeline.pipeline import Pipeline
from napari_coseg.pipeline.plan import Plan
from napari_coseg.pipeline.results import Wanted

_COLUMNS = ("input", "mask", "area", "confidence", "absent", "plane", "note")
_EDITED = "edited, so not replaced"
_STRANGER = "stranger: it lacks the object that the others share"
_DOUBTFUL = "not to be trusted: it needs strokes"


@dataclass(frozen=True)
class Report:
    """What a run did."""

    written: int
    empty: int
    strangers: int
    needs_strokes: bool
    kept: list[Path]
    """Masks left as they were, because someone had edited them."""
    written_beside: list[Path]
    """Summaries that went beside an edited one."""
    set_aside: list[Path]
    failures: list[str]
    plan: Plan


def write_run(pipeline: Pipeline, out: Path, *, instances: bool = False) -> Report:
    """Mask every image of a group, writing each file as soon as its masks are made.

    Masks that an earlier run into this folder made from the same inputs are not made again.
    """
    files = targets(pipeline.group)
    _check(pipeline.group, out, files)
    pipeline.plan()  # Bad input fails here, before the folder is touched.
    with _locked(out):
        run = _Run(pipeline, out, files, instances)
        waiting: dict[str, dict[int, ImageResult]] = {}
        journal = Store(out / runs.JOURNAL)
        for index, found in pipeline.all_results(Wanted(instances=instances), journal):
            if isinstance(found, str):
                run.failures[index] = found
                continue
            target = run.target_of[index]
            waiting.setdefault(target.stem, {})[index] = found
            if len(waiting[target.stem]) == len(target.indices):
                run.write(target, waiting.pop(target.stem))
        for target in files:
            if target.stem in waiting:  # A stack with unreadable planes.
                run.write(target, waiting[target.stem])
        return run.finish()


class _Run:
    """Collects what the tables and the overview need while the masks are written."""

    def __init__(self, pipeline: Pipeline, out: Path, files: list[Target], instances: bool) -> None:
        self._pipeline, self._group, self._out = pipeline, pipeline.group, out
        self._wants_instances = instances
        self.target_of = {index: target for target in files for index in target.indices}
        self.failures = dict(pipeline.survey().failures)
        self._earlier = EarlierRun(out, self._group, files)
        self._mask_digests = self._earlier.mask_digests()
        self._has_begun = False
        self._results: dict[int, ImageResult] = {}
        self._areas: dict[int, int] = {}
        self._tiles: dict[int, Bytes] = {}
        self._measured: dict[int, Objects] = {}
        self._kept: set[Path] = set()
        self._written_beside: list[Path] = []

    def write(self, target: Target, results: dict[int, ImageResult]) -> None:
        """Write one input's files. If its mask was edited, the rest describe that mask."""
        self._begin()
        mask_file, class_file, instance_file = (self._out / p for p in files_of(target.name))
        masks = {index: result.mask for index, result in results.items()}
        if len(self._pipeline.named_classes()) > 1:
            self._write_file(class_file, target, masks, as_classes)
        else:
            ownership.remove_if_ours(class_file)
        is_written = self._write_file(mask_file, target, masks, as_black_and_white)
        if not is_written:
            with contextlib.suppress(CosegError):
                edited = read_target(mask_file, target, self._group, "mask")
                masks = {
                    index: Packed.of(mask_of(mask)) for index, mask in edited if index in masks
                }
        split = {}
        for index, packed in masks.items():
            mask, result = packed.unpack(), results[index]
            self._results[index] = result._replace(mask=packed, instances=None)
            self._describe(index, mask)
            if is_written:
                self._mask_digests[index] = runs.mask_digest(mask)
            if result.instances and is_written:
                split[index] = result.instances
        if self._wants_instances:
            found = self._pipeline.objects(masks, split)
            self._measured[target.indices[0]] = Objects(rows=found.rows, summary=found.summary)
            self._write_file(instance_file, target, found.labels, np.asarray)
        else:
            ownership.remove_if_ours(instance_file)

    def finish(self) -> Report:
        """Write the files that concern the whole group, and mark the run as finished."""
        self._begin()
        masked = {self.target_of[index].name for index in self._results}
        for name in {self.target_of[index].name for index in self.failures} - masked:
            for path in files_of(name):
                ownership.remove_if_ours(self._out / path)
        is_doubtful = needs_strokes(self._results.values())
        rows = [self._row(index, is_doubtful) for index in range(len(self._group))]
        self._write_summary(runs.TABLE, encode_table(_COLUMNS, rows))
        self._write_summary(runs.SETTINGS, encode_settings(self._pipeline.settings))
        if self._wants_instances:
            measured = Objects.joined(part for _, part in sorted(self._measured.items()))
            self._write_summary(runs.MEASUREMENTS, encode_columns(measured.columns))
            self._write_summary(runs.SUMMARY, encode_columns(as_columns(measured.summary)))
        if self._tiles:
            tiles = [(self._group[i].name, tile) for i, tile in sorted(self._tiles.items())]
            self._write_summary(overview.FILE_NAME, overview.encode(tiles))
        self._write_project(is_finished=True)
        for folder in ("", runs.MASKS, runs.CLASSES, runs.INSTANCES, runs.JOURNAL):
            remove_partial_files(self._out / folder)
        return Report(
            written=sum(not self._is_kept(index) for index in self._results),
            empty=list(self._areas.values()).count(0),
            strangers=sum(map(self._is_stranger, self._results)),
            needs_strokes=is_doubtful,
            kept=sorted(self._kept),
            written_beside=self._written_beside,
            set_aside=self._earlier.set_aside,
            failures=[message for _, message in sorted(self.failures.items())],
            plan=self._pipeline.plan(),
        )

    def _begin(self) -> None:
        """Take the folder over, once there is a first mask to put in it."""
        if not self._has_begun:
            self._has_begun = True
            self._earlier.clear()
            self._write_project(is_finished=False)
            self._earlier.bring_back()

    def _describe(self, index: int, mask: Array) -> None:
        self._areas[index] = int(np.count_nonzero(mask))
        if index % (len(self._group) // overview.MOST_TILES + 1) == 0:
            with contextlib.suppress(UnreadableImageError):
                self._tiles[index] = overview.thumbnail(self._pipeline.photo(index), mask)

    def _is_kept(self, index: int) -> bool:
        return self._out / runs.MASKS / self.target_of[index].name in self._kept

    def _is_stranger(self, index: int) -> bool:
        return self._results[index].stranger and not self._areas[index]

    def _row(self, index: int, is_doubtful: bool) -> list[str]:
        member = self._group[index]
        source = link(member.path, self._out) if member.path else member.name
        plane = member.name if member.place else ""
        if index not in self._results:
            return [source, "", "", "", "", plane, self.failures[index]]
        area, result, note = self._areas[index], self._results[index], ""
        if self._is_kept(index):
            note = _EDITED
        elif self._is_stranger(index):
            note = _STRANGER
        elif is_doubtful and needs_strokes([result]):
            note = _DOUBTFUL
        mask, absent = f"{runs.MASKS}/{self.target_of[index].name}", str(not area).lower()
        return [source, mask, str(area), f"{result.confidence:.3f}", absent, plane, note]

    def _write_file(
        self,
        path: Path,
        target: Target,
        maps: Mapping[int, Packed],
        convert: Callable[[Array], Array],
    ) -> bool:
        def plane(number: int) -> Array:
            packed = maps.get(target.indices[number])
            if packed is None:  # It could not be read.
                return np.zeros_like(convert(next(iter(maps.values())).unpack()))
            return convert(packed.unpack())

        is_written = write_mask(path, self._group[target.indices[0]], plane)
        if not is_written:
            self._kept.add(path)
        return is_written

    def _write_summary(self, name: str, content: bytes) -> None:
        path = self._out / name
        while not ownership.may_write(path):
            path = beside(path)
        ownership.write(path, content)
        if path.name != name:
            self._written_beside.append(path)

    def _write_project(self, *, is_finished: bool) -> None:
        pipeline, entries = self._pipeline, {}
        for index, target in self.target_of.items():
            entry: dict[str, Any] = {"mask": target.name}
            if index in pipeline.survey().readable:
                entry["appearance"] = pipeline.survey().readable[index].appearance
                entry["digest"] = self._group[index].source_digest()
            if index in self._mask_digests:
                entry["mask_digest"] = self._mask_digests[index]
            if index in self._results:
                entry["confidence"] = self._results[index].confidence
                entry["stranger"] = self._is_stranger(index)
            entries[index] = entry
        names = pipeline.named_classes()
        work = Work(
            pipeline.settings, pipeline.annotations, pipeline.overrides, names, pipeline.learned
        )
        key = pipeline.group_key("refine")
        project = Project(self._group, work, key=key, entries=entries, finished_run=is_finished)
        write_atomically(self._out / runs.RUN, encode_project(project, self._out / runs.RUN))


@contextlib.contextmanager
def _locked(out: Path) -> Iterator[None]:
    """Keep a second run out of the folder. The system frees the lock if this one is killed."""
    try:
        with FileLock(out / runs.JOURNAL / "lock", timeout=0):
            yield
    except Timeout:
        raise CosegError(
            f"Another run is writing to {out}. Wait, or choose another folder."
        ) from None


def _check(group: ImageGroup, out: Path, files: list[Target]) -> None:
    """Fail before the work, if its results could not be written or would replace other files."""
    check_writable(out)
    check_writable(out / runs.MASKS)
    paths = [out / path for target in files for path in files_of(target.name)]
    ownership.check_not_input(group, *paths, out / overview.FILE_NAME)
    for path in (out / name for name in SUMMARIES if name not in (runs.MEASUREMENTS, runs.SUMMARY)):
        if path.exists() and not runs.is_run(out):
            raise CosegError(
                f"{path} was not written by coseg and would be overwritten. "
                "Choose another output folder."
            )
