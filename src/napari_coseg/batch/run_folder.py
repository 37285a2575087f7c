"""Write a run's folder of results: masks, tables, an overview, the settings and a project."""

import contextlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from napari_coseg.arrays import Array, Bytes, Packed
from napari_coseg.batch.earlier_run import SUMMARIES, EarlierRun, beside, files_of
from napari_coseg.batch.journal import Journal
from napari_coseg.batch.masking import Job, Masked, Summary, overview_tile
from napari_coseg.document.annotations import Maps
from napari_coseg.document.labels import mask_of
from napari_coseg.document.objects import Objects, as_columns
from napari_coseg.document.results import are_doubtful
from napari_coseg.document.work import Work
from napari_coseg.errors import CosegError, UnreadableImageError
from napari_coseg.files import check_writable, link, remove_partial_files, write_atomically
from napari_coseg.images.group import ImageGroup
from napari_coseg.io import overview, ownership, runs
from napari_coseg.io.maps import read_target
from napari_coseg.io.mask_files import (
    EncodedMask,
    Target,
    encode_mask,
    targets,
    write_labels,
    write_mask,
)
from napari_coseg.io.projects import Project, encode_project
from napari_coseg.io.settings_file import encode_settings
from napari_coseg.io.tables import encode_columns, encode_table
from napari_coseg.pipeline.pipeline import Pipeline
from napari_coseg.pipeline.plan import Plan
from napari_coseg.pipeline.survey import Fingerprint

_COLUMNS = ("input", "mask", "area", "confidence", "absent", "plane", "note")
_EDITED = "edited, so not replaced"
_STRANGER = "stranger: it lacks the object that the others share"
_SUSPECT = "suspect: it may lack the object that the others share"
_DOUBTFUL = "not to be trusted: it needs strokes"


@dataclass(frozen=True)
class Report:
    """What a run did."""

    written: int
    empty: int
    strangers: int
    suspects: int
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
        run.mask_all()
        return run.finish()


class _Run:
    """Collects what the tables and the overview need while the masks are written."""

    def __init__(self, pipeline: Pipeline, out: Path, files: list[Target], instances: bool) -> None:
        self._pipeline, self._group, self._out = pipeline, pipeline.group, out
        self._job = Job(instances, has_classes=len(pipeline.named_classes()) > 1)
        self._journal = Journal(out / runs.JOURNAL)
        self._target_of = {index: target for target in files for index in target.indices}
        self._earlier = EarlierRun(out, self._group, files)
        self._has_begun = False
        self._failures: dict[int, str] = {}
        self._summaries: dict[int, Summary] = {}
        self._mask_digests: dict[int, str] = {}
        self._tiles: dict[int, Bytes | None] = {}
        self._measured: dict[int, Objects] = {}
        self._kept: set[Path] = set()
        self._written_beside: list[Path] = []

    def mask_all(self) -> None:
        """Mask every image, and write each input's files when its last image is done."""
        to_come = Counter(target.name for target in self._target_of.values())
        finished = self._journal.fill(self._pipeline, self._job)
        for index, found in self._pipeline.reported(finished, len(self._group)):
            if isinstance(found, str):
                self._failures[index] = found
            else:
                self._summaries[index], self._tiles[index] = found
            target = self._target_of[index]
            to_come[target.name] -= 1
            if not to_come[target.name]:
                self._write(target)

    def finish(self) -> Report:
        """Write the files that concern the whole group, and mark the run as finished."""
        self._begin()
        masked = {self._target_of[index].name for index in self._summaries}
        for name in {self._target_of[index].name for index in self._failures} - masked:
            for path in files_of(name):
                ownership.remove_if_ours(self._out / path)
        summaries = self._summaries.values()
        is_doubtful = _are_doubtful(summaries)
        rows = [self._row(index, is_doubtful) for index in range(len(self._group))]
        self._write_summary(runs.TABLE, encode_table(_COLUMNS, rows))
        self._write_summary(runs.SETTINGS, encode_settings(self._pipeline.settings))
        if self._job.instances:
            measured = Objects.joined(part for _, part in sorted(self._measured.items()))
            self._write_summary(runs.MEASUREMENTS, encode_columns(measured.columns))
            self._write_summary(runs.SUMMARY, encode_columns(as_columns(measured.summary)))
        in_order = sorted(self._tiles.items())
        tiles = [(self._group[index].name, tile) for index, tile in in_order if tile is not None]
        if tiles:
            self._write_summary(overview.FILE_NAME, overview.encode(tiles))
        self._write_project(is_finished=True)
        for folder in ("", runs.MASKS, runs.CLASSES, runs.INSTANCES, runs.JOURNAL):
            remove_partial_files(self._out / folder)
        return Report(
            written=sum(not self._is_kept(index) for index in self._summaries),
            empty=sum(not summary.area for summary in summaries),
            strangers=sum(summary.stranger for summary in summaries),
            suspects=sum(summary.suspect for summary in summaries),
            needs_strokes=is_doubtful,
            kept=sorted(self._kept),
            written_beside=self._written_beside,
            set_aside=self._earlier.set_aside,
            failures=[message for _, message in sorted(self._failures.items())],
            plan=self._pipeline.plan(),
        )

    def _begin(self) -> None:
        """Take the folder over, once there is a first mask to put in it."""
        if not self._has_begun:
            self._has_begun = True
            self._mask_digests = self._earlier.mask_digests()
            self._earlier.clear()
            self._write_project(is_finished=False)
            self._earlier.bring_back()

    def _write(self, target: Target) -> None:
        """Write one input's files. If its mask was edited, the rest describe that mask."""
        masked = [index for index in target.indices if index in self._summaries]
        if not masked:
            return
        self._begin()
        mask_file, class_file, instance_file = (self._out / p for p in files_of(target.name))
        if self._job.has_classes:
            self._write_mask(class_file, target, attrgetter("class_file"))
        else:
            ownership.remove_if_ours(class_file)
        self._write_mask(mask_file, target, attrgetter("mask_file"))
        edited = None
        if mask_file in self._kept:
            edited = self._describe_edited(mask_file, target)
        else:
            self._mask_digests |= {index: self._summaries[index].mask_digest for index in masked}
        if self._job.instances:
            self._write_instances(instance_file, target, masked, edited)
        else:
            ownership.remove_if_ours(instance_file)

    def _write_mask(
        self, path: Path, target: Target, part: Callable[[Masked], EncodedMask]
    ) -> None:
        first = self._group[target.indices[0]]

        def plane(number: int) -> EncodedMask:
            index = target.indices[number]
            if index in self._failures:
                return encode_mask(np.zeros(first.shape, np.uint8), first)
            return part(self._journal[index])

        if not write_mask(path, first, plane):
            self._kept.add(path)

    def _describe_edited(self, path: Path, target: Target) -> dict[int, Packed] | None:
        """Let the table and the overview show an edited file. Return its masks, if it has any."""
        try:
            planes = read_target(path, target, self._group, "mask")
            masks = {i: Packed.of(mask_of(plane)) for i, plane in planes if i in self._summaries}
        except CosegError:
            return None
        for index, mask in masks.items():
            ours = self._summaries[index]
            self._summaries[index] = Summary.of(mask.unpack(), ours)
            self._tiles[index] = overview_tile(self._pipeline, index, mask)
        return masks

    def _write_instances(
        self, path: Path, target: Target, masked: list[int], edited: Maps | None
    ) -> None:
        if edited is None:
            masks, split = {}, {}
            for index in masked:
                one = self._journal[index]
                assert one.instances is not None
                masks[index], split[index] = one.mask, one.instances
            found = self._pipeline.objects(masks, split)
        else:
            found = self._pipeline.objects(edited)
        self._measured[target.indices[0]] = Objects(rows=found.rows, summary=found.summary)

        def plane(number: int) -> Array:
            labels = found.labels.get(target.indices[number])
            if labels is None:  # It could not be read.
                return np.zeros_like(found.labels[masked[0]].unpack())
            return labels.unpack()

        if not write_labels(path, self._group[target.indices[0]], plane):
            self._kept.add(path)

    def _is_kept(self, index: int) -> bool:
        return self._out / runs.MASKS / self._target_of[index].name in self._kept

    def _row(self, index: int, is_doubtful: bool) -> list[str]:
        member = self._group[index]
        source = link(member.path, self._out) if member.path else member.name
        plane = member.name if member.place else ""
        if index in self._failures:
            return [source, "", "", "", "", plane, self._failures[index]]
        summary, note = self._summaries[index], ""
        if self._is_kept(index):
            note = _EDITED
        elif summary.stranger:
            note = _STRANGER
        elif summary.suspect:
            note = _SUSPECT
        elif is_doubtful and _are_doubtful([summary]):
            note = _DOUBTFUL
        mask, absent = f"{runs.MASKS}/{self._target_of[index].name}", str(not summary.area).lower()
        return [source, mask, str(summary.area), f"{summary.confidence:.3f}", absent, plane, note]

    def _write_summary(self, name: str, content: bytes) -> None:
        path = self._out / name
        while not ownership.may_write(path):
            path = beside(path)
        ownership.write(path, content)
        if path.name != name:
            self._written_beside.append(path)

    def _write_project(self, *, is_finished: bool) -> None:
        pipeline = self._pipeline
        entries = {index: self._entry(index, is_finished) for index in self._target_of}
        names = pipeline.named_classes()
        work = Work(
            pipeline.settings, pipeline.annotations, pipeline.overrides, names, pipeline.learned
        )
        key = pipeline.group_key("refine") if is_finished else ""
        project = Project(self._group, work, key=key, entries=entries, finished_run=is_finished)
        write_atomically(self._out / runs.RUN, encode_project(project, self._out / runs.RUN))

    def _entry(self, index: int, is_finished: bool) -> dict[str, Any]:
        """Return what the project records of an image, without decoding one that is unread."""
        member, reading = self._group[index], self._pipeline.survey().findings.readings.get(index)
        entry: dict[str, Any] = {"mask": self._target_of[index].name}
        if isinstance(reading, Fingerprint):
            entry["appearance"] = reading.appearance
        if isinstance(reading, Fingerprint) or not (reading or member.is_in_long_stack):
            with contextlib.suppress(UnreadableImageError):
                entry["digest"] = member.source_digest()
        if index in self._mask_digests:
            entry["mask_digest"] = self._mask_digests[index]
        if is_finished and index in self._summaries:
            entry["confidence"] = self._summaries[index].confidence
            entry["stranger"] = self._summaries[index].stranger
            entry["suspect"] = self._summaries[index].suspect
        return entry


def _are_doubtful(summaries: Iterable[Summary]) -> bool:
    return are_doubtful([(summary.confidence, not summary.area) for summary in summaries])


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
