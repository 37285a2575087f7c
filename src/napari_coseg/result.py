"""What co-segmenting a group gives."""

import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar, cast, overload

import numpy as np

from napari_coseg.arrays import Array, Bools, Bytes, Floats, Packed
from napari_coseg.cutout_options import DEFAULT_CUTOUT, Colour, Cutout
from napari_coseg.document.labels import as_classes
from napari_coseg.document.learned import Learned
from napari_coseg.document.objects import as_columns
from napari_coseg.document.results import needs_strokes
from napari_coseg.io import ownership
from napari_coseg.io.exports import export
from napari_coseg.io.exports.labelled import Labelled
from napari_coseg.io.learned_file import encode_learned
from napari_coseg.pipeline import objects
from napari_coseg.pipeline.group_results import GroupResults, OnDemand
from napari_coseg.pipeline.memo import Memo
from napari_coseg.pipeline.pipeline import Pipeline
from napari_coseg.pipeline.results import Wanted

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
    mixed : whether the images share no one kind of object, so that each keeps its own
    class_names : the name of each class, by its number
    settings : those of the run
    plan : how the group was masked: its `prior` and, for fields, `scale` and `object_width`
    """

    def __init__(self, pipeline: Pipeline, *, instances: bool = False, wait: bool = True) -> None:
        """Run a pipeline to its end or, without `wait`, mask each image when it is asked for."""
        self.names = [member.name for member in pipeline.group]
        self.settings = pipeline.settings
        self._results = GroupResults(pipeline, Wanted(probability=wait, instances=instances))
        done = self._results.all() if wait else {}
        self.plan = pipeline.plan()
        self.mixed = self.plan.mixed
        self._labels = OnDemand(range(len(self.names)), self._results.mask)
        self._probabilities = OnDemand(range(len(self.names)), self._results.probability)
        split = {index: one.instances for index, one in done.items() if one.instances}
        self._objects = pipeline.objects(self._masks, split) if instances else None
        self.class_names = pipeline.named_classes()
        self._several = len(pipeline.classes()) > 1
        self._pipeline = Pipeline(  # A plain copy frees the stages' results, and any cluster.
            pipeline.group,
            pipeline.settings,
            pipeline.annotations,
            pipeline.overrides,
            pipeline.learned,
            pipeline.cache,
            class_names=self.class_names,
        )
        if wait:
            self._results.pipeline = self._pipeline

    @cached_property
    def confidences(self) -> list[float]:
        """From 0 to 1, the IoU that the model expects of each mask; NaN for a failed image."""
        done = self._results.all()
        return [done[i].confidence if i in done else float("nan") for i in range(len(self.names))]

    @cached_property
    def strangers(self) -> list[bool]:
        """Whether each image was found to lack the object, and so has an empty mask."""
        done = self._results.all()
        return [index in done and bool(done[index].stranger) for index in range(len(self.names))]

    @cached_property
    def suspects(self) -> list[bool]:
        """Whether each image may lack the object. Such an image keeps its mask."""
        done = self._results.all()
        return [index in done and done[index].suspect for index in range(len(self.names))]

    @cached_property
    def failures(self) -> dict[int, str]:
        """Why each image without a mask could not be read, by its index."""
        self._results.all()
        return dict(sorted(self._results.failures.items()))

    @cached_property
    def needs_strokes(self) -> bool:
        """Whether the masks are too doubtful to use until some strokes are given."""
        return needs_strokes(self._results.all().values())

    @property
    def _masks(self) -> dict[int, Packed]:
        return {index: one.mask for index, one in self._results.all().items()}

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

    @property
    def summary(self) -> dict[str, list[object]] | None:
        """With `instances`, columns of each image's or frame's count and area covered."""
        return as_columns(self._objects.summary) if self._objects else None

    @cached_property
    def learned(self) -> Learned:
        """What the group has learned, for the `learned` option of another."""
        return replace(self._pipeline, memo=Memo()).to_learned()

    def save_learned(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write `learned` to a safetensors file. `overwrite` is as for `export`."""
        ownership.check_not_input(self._pipeline.group, Path(path))
        ownership.write(Path(path), encode_learned(self.learned), overwrite=overwrite, durable=True)

    def export(
        self,
        path: str | os.PathLike[str],
        format: str = "png",
        *,
        overwrite: bool = False,
        every: int = 1,
        edges: str = DEFAULT_CUTOUT.edges,
        crop: bool = DEFAULT_CUTOUT.crop,
        margin: int = DEFAULT_CUTOUT.margin,
        background: str | Colour | None = DEFAULT_CUTOUT.background,
    ) -> None:
        """Write the masks or the objects under the images' names and sizes.

        Parameters
        ----------
        path : a file for "tiff" and "coco", and a folder for any other format
        format : "png", "cutouts", "tiff", "coco", "yolo", "labels", "rois", "geojson" or "colmap"
        every : of a video or a time-lapse, take only every Nth frame
        overwrite : also replace files that we did not write, or that were changed since
        edges : of cut-outs, "soft" for matted alpha and clean colours, or "hard" for the mask's
        crop : trim each cut-out to its object
        margin : crop, and leave this many pixels on each side of the object
        background : lay cut-outs on a colour, such as "white", "#f0e6d2" or (240, 230, 210)

        Examples
        --------
        >>> cosegment("photos").export("masks.json", "coco")
        >>> cosegment("photos").export("shop", "cutouts", margin=40, background="white")
        """
        cutout = Cutout(edges=edges, crop=crop, margin=margin, background=cast(str, background))
        masks = {index: packed.unpack for index, packed in self._masks.items()}
        labelled = Labelled(self._pipeline.group, masks, self.class_names, self._object_labels)
        problems = export(
            labelled, format, Path(path), overwrite=overwrite, every=every, cutout=cutout
        )
        for problem in problems:
            warnings.warn(problem, stacklevel=2)

    def _object_labels(self) -> Mapping[int, Packed]:
        if self._objects:
            return self._objects.labels
        return objects.labels_of(replace(self._pipeline, memo=Memo()), self._masks)

    def __repr__(self) -> str:
        return f"<Result of {len(self.names)} images, {len(self._results.failures)} failed>"
