"""What co-segmenting a group gives."""

import os
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar, overload

import numpy as np

from napari_coseg.arrays import Array, Bools, Bytes, Floats, Packed
from napari_coseg.files import write_atomically
from napari_coseg.io.exports import Labelled, as_classes, export
from napari_coseg.io.learned_file import encode_learned
from napari_coseg.learned import Learned
from napari_coseg.memo import Memo
from napari_coseg.objects import gather
from napari_coseg.outcomes import Wanted, finish
from napari_coseg.pipeline import Pipeline

_T = TypeVar("_T")


class Lazy(Sequence[_T | None]):
    """Arrays that are unpacked when asked for, with None for an image that failed."""

    def __init__(self, items: Sequence[Packed | None], convert: Callable[[Array], _T]) -> None:
        self._items, self._convert = items, convert

    def __len__(self) -> int:
        return len(self._items)

    @overload
    def __getitem__(self, index: int) -> _T | None: ...
    @overload
    def __getitem__(self, index: slice) -> "Lazy[_T]": ...
    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return Lazy(self._items[index], self._convert)
        packed = self._items[index]
        return None if packed is None else self._convert(packed.unpack())

    def __repr__(self) -> str:
        return f"<{len(self)} arrays>"


class Result:
    """The masks of a group. Every sequence is in input order, at each image's own size.

    Attributes
    ----------
    names : the images' file names, or their numbers
    confidences : from 0 to 1, the IoU that the model expects of each mask; NaN for a failed image
    strangers : whether each image was found to lack the object, and so has an empty mask
    mixed : whether the images share no one kind of object, so that each keeps its own
    failures : why each image without a mask could not be read, by its index
    settings : those of the run
    plan : the prior that the group got and, for a field, its scale
    """

    def __init__(self, pipeline: Pipeline, *, instances: bool = False) -> None:
        """Run a pipeline to its end, keeping the results compressed."""
        count = len(pipeline.group)
        self.names = [member.name for member in pipeline.group]
        self.settings, self.confidences = pipeline.settings, [float("nan")] * count
        self.failures = dict(pipeline.survey().failures)
        self._probabilities: list[Packed | None] = [None] * count
        self._labels: list[Packed | None] = [None] * count
        pieces = {}
        self.strangers = [False] * count
        for index, outcome in finish(pipeline, Wanted(True, instances), self.failures):
            self._probabilities[index], self._labels[index] = outcome.probability, outcome.labels
            self.confidences[index], self.strangers[index] = outcome.confidence, outcome.stranger
            if outcome.pieces:
                pieces[index] = outcome.pieces
        self._objects = gather(pipeline.group, pieces) if instances else None
        self.plan, self.mixed = pipeline.verdict()
        self._several = len(pipeline.classes) > 1
        inputs = pipeline.group, pipeline.settings, pipeline.given, pipeline.learned, pipeline.cache
        self._pipeline = Pipeline(*inputs, memo=Memo(0))  # Frees the stages, and any cluster.

    @property
    def masks(self) -> Lazy[Bools]:
        """A boolean (Y, X) array an image."""
        return Lazy(self._labels, lambda labels: labels > 0)

    @property
    def probabilities(self) -> Lazy[Floats]:
        """A float32 (Y, X) array an image, in steps of 1/255. The mask is what exceeds 0.5."""
        return Lazy(self._probabilities, lambda values: values / np.float32(255))

    @property
    def classes(self) -> Lazy[Bytes] | None:
        """With further classes, each pixel's stroke number or 0 for background. Else None."""
        return Lazy(self._labels, as_classes) if self._several else None

    @property
    def instances(self) -> Lazy[Array] | None:
        """If asked for, a uint32 (Y, X) array an image, with a label for each object."""
        if self._objects is None:
            return None
        return Lazy([self._objects.labels.get(i) for i in range(len(self.names))], np.asarray)

    @property
    def measurements(self) -> dict[str, list[object]] | None:
        """With `instances`, columns that have a row for each object in each frame."""
        return self._objects.columns if self._objects else None

    @cached_property
    def learned(self) -> Learned:
        """What the group has learned, for the `learned` option of another."""
        return replace(self._pipeline, memo=Memo()).to_learned()

    def save_learned(self, path: str | os.PathLike[str]) -> None:
        """Write `learned` to a safetensors file."""
        write_atomically(Path(path), encode_learned(self.learned), durable=True)

    def export(self, path: str | os.PathLike[str], format: str = "png") -> None:
        """Write the masks: a folder of "png" or "cutouts", or one "tiff" or "coco" file."""
        labels = {index: packed.unpack for index, packed in enumerate(self._labels) if packed}
        names = self._pipeline.learned.class_names if self._pipeline.learned else {}
        for problem in export(Labelled(self._pipeline.group, labels, names), format, Path(path)):
            warnings.warn(problem, stacklevel=2)

    def __repr__(self) -> str:
        return f"<Result of {len(self.names)} images, {len(self.failures)} failed>"
