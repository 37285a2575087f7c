"""The stages in order, each run on demand and only when its key has changed."""

from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cache, partial
from typing import Any, Self, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from napari_coseg import stages
from napari_coseg.arrays import Bools, Bytes, Floats, Ints, Packed, resize, shape_of
from napari_coseg.document.annotations import Annotations, Maps
from napari_coseg.document.labels import OBJECT, default_name, mask_of
from napari_coseg.document.learned import Learned, LearnedField
from napari_coseg.document.objects import Objects
from napari_coseg.document.results import ImageResult
from napari_coseg.document.work import Work
from napari_coseg.images.group import ImageGroup
from napari_coseg.pipeline import (
    clustering,
    coarse,
    correction,
    kinds,
    mending,
    objects,
    plan,
    refinement,
    results,
    saliency,
    splitting,
)
from napari_coseg.pipeline.context import Context
from napari_coseg.pipeline.parallel import attempt
from napari_coseg.pipeline.plan import Plan
from napari_coseg.pipeline.results import Wanted

_T = TypeVar("_T")


class Pipeline(Context):
    """Each method gives a stage's result for the image of that index, or for the group.

    Maps have the working size, which `image` shows, unless a method says otherwise.

    Examples
    --------
    >>> from napari_coseg import Settings
    >>> from napari_coseg.api import prepare
    >>> pipeline = prepare("photos", Settings())
    >>> pipeline.saliency(0).shape == pipeline.image(0).shape[:2]
    True
    """

    @classmethod
    def of(cls, group: ImageGroup, work: Work, **keywords: Any) -> Self:
        """Return the pipeline for a document's work. Keywords give its other fields."""
        inputs = work.settings, work.annotations, work.overrides, work.learned
        return cls(group, *inputs, class_names=work.class_names, **keywords)

    # The stages

    def image(self, index: int) -> Bytes:
        """Return the (Y, X, 3) uint8 image: a photo shrunk, or a field at its objects' scale."""
        return kinds.working_image(self, index)

    def saliency(self, index: int) -> Floats:
        """Return the (Y, X) prior probability of the object."""
        return saliency.saliency(self, index)

    def superpixels(self, index: int) -> Ints:
        """Return a (y, x) map of N superpixels, at a resolution of its own."""
        return clustering.superpixels(self, index)

    def side(self, index: int) -> Bytes:
        """Return the (N,) labels of the superpixels: 0 missing, 1 background or 2 object."""
        return clustering.side(self, index)

    def views(self, index: int) -> list[Floats]:
        """Return an (N, D) description of the superpixels for each chosen view."""
        return clustering.views(self, index)

    def clustering(self) -> "stages.mvsgc.Clustering":
        """Return the group's MvSGC clustering."""
        return clustering.clustering(self)

    def clustered(self, index: int) -> Floats:
        """Return the (y, x) probability by the clustering, whichever method makes the masks."""
        clustering_always = replace(self, settings=self.settings.changed({"masks.method": "mvsgc"}))
        return clustering.clustered_mask(clustering_always, index)

    def coarse(self, index: int) -> Floats:
        """Return the chosen method's (Y, X) probability of the object."""
        return coarse.coarse(self, index)

    def corrected(self, index: int) -> Floats:
        """Return the (Y, X) probability after what the group's examples teach."""
        return resize(correction.corrected(self, index).probability, shape_of(self.image(index)))

    def refined(self, index: int) -> Bytes:
        """Return the final probability as 0..255, at the image's own size."""
        return refinement.refined(self, index)

    def instances(self, index: int, mask: Bools) -> Ints:
        """Return the objects of one mask of the image's own size, numbered from 1."""
        return splitting.split(self, index, Packed.of(mask_of(mask))).unpack()

    def objects(self, masks: Maps, split: Maps | None = None) -> Objects:
        """Return the measured objects of some images' masks, with the user's edits."""
        return objects.find(self, masks, split)

    def result(
        self, index: int, *, probability: bool = False, instances: bool = False
    ) -> ImageResult:
        """Return the mask and its confidence, with the further maps that are asked for."""
        return results.result(self, index, Wanted(probability, instances))

    # What the viewer needs in order to answer a click at once

    def prepare_click(self, index: int, point: tuple[float, float]) -> None:
        """Do beforehand the slow part of a click near a (y, x) point of an image."""
        if self.settings.strokes.select_objects:
            mending.prepare(self, index, point)

    def mended(self, index: int, mask: Packed) -> Packed:
        """Return any mask of an image as its own marks mend it, without waiting for the group."""
        one = replace(self.annotations_of(index), imported=mask)
        alone = replace(self, annotations={index: one}, surveyed=self.survey().findings)
        return Packed.of(refinement.mask(alone, index, refinement.refined(alone, index)))

    def selected(self, index: int, mask: Packed, point: tuple[int, int]) -> Bools:
        """Return the object that a click on a (y, x) point outside a mask would add to it."""
        click = np.zeros(mask.shape, np.uint8)
        click[point] = OBJECT
        clicked = replace(self, annotations={index: Annotations(strokes=Packed.of(click))})
        return (clicked.mended(index, mask).unpack() > 0) & (mask.unpack() == 0)

    def has_better_answer(self) -> bool:
        """Say whether a copy of the pipeline that is `quick` would give other masks, sooner."""
        return correction.has_better_answer(self)

    # What the stages have found out

    def uncertainty(self, index: int) -> Floats:
        """Return a (Y, X) map in 0..1 of where a stroke would tell most."""
        is_open = not self.annotations_of(index).is_locked
        return stages.confidence.doubt(self.corrected(index)) * is_open

    def plan(self) -> Plan:
        """Return how the group is masked."""
        return plan.plan(self)

    def classes(self) -> tuple[int, ...]:
        """Return the classes' numbers: 2 for the object, then any further ones."""
        return correction.classes(self)

    def named_classes(self) -> dict[int, str]:
        """Return the name of each class, by its number."""
        names = {number: default_name(number) for number in self.classes()}
        return dict(sorted({**names, **self.class_names}.items()))

    def to_learned(self) -> Learned:
        """Return what another group needs in order to be masked as this one is."""
        learned = correction.learned(self)
        is_of_fields = isinstance(learned, LearnedField)
        return replace(learned, splitting=splitting.way(self)) if is_of_fields else learned

    # Whole runs

    def turns(self, urgent: Callable[[], int] = lambda: -1, task: str = "Masking") -> Iterator[int]:
        """Yield every index, reporting progress. That which `urgent` names comes next if it can."""
        to_do = OrderedDict.fromkeys(self.survey().order())
        for _ in self.each(task, range(len(to_do))):
            index = urgent()
            if index not in to_do:
                index = next(iter(to_do))
            del to_do[index]
            yield index

    def run(self) -> Iterator[int]:
        """Yield the readable images' indices for the caller to mask, reporting progress."""
        with self._working(refines=True):
            yield from (index for index in self.turns() if index in self.survey().readable)

    def for_each(
        self, work: Callable[["Pipeline", int], _T], indices: Iterable[int], *, refines: bool = True
    ) -> Iterator[tuple[int, _T | str]]:
        """Yield each index with the result of some work on its image, or why that is unreadable.

        The work runs on several threads or on a cluster, and the results come in any order.
        """
        survey = self.survey()

        def if_readable(index: int) -> _T | str:
            reading = survey.reading(index)
            return reading if isinstance(reading, str) else work(self, index)

        with self._working(refines):
            yield from attempt(self.group, if_readable, indices)

    def results(
        self, indices: Iterable[int], wanted: Wanted
    ) -> Iterator[tuple[int, ImageResult | str]]:
        """Yield each index with its `result`, or with why its image cannot be read."""
        return self.for_each(partial(_result, wanted), indices)

    def all_results(self, wanted: Wanted) -> Iterator[tuple[int, ImageResult | str]]:
        """Yield the `results` of every image as they are made, reporting progress."""
        return self.reported(self.results(self.survey().order(), wanted), len(self.group))

    def reported(self, masked: Iterable[_T], total: int) -> Iterator[_T]:
        """Pass on what is made of each of a number of images, reporting progress."""
        self.progress("Masking", 0, total)
        for done, one in enumerate(masked, 1):
            yield one
            self.progress("Masking", done, total)

    def _working(self, refines: bool) -> AbstractContextManager[object]:
        """Check that the work can be done, and return the context to do it in."""
        if refines:
            stages.refinement.require(self.settings.refine.method)
        # The matrices outside torch are small, and idle BLAS threads would spin on its cores.
        return _openblas().limit(limits=1)


def _result(wanted: Wanted, pipeline: Pipeline, index: int) -> ImageResult:
    return results.result(pipeline, index, wanted)


@cache
def _openblas() -> ThreadpoolController:
    return ThreadpoolController().select(internal_api="openblas")
