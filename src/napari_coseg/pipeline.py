"""The stages in order, each run on demand and only when its inputs or settings have changed.

Steps that concern the whole group see a bounded sample of it, chosen by content. So time is
linear, memory is flat, and the order of the images does not matter.
"""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, wraps
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np
from threadpoolctl import ThreadpoolController

from napari_coseg import stages
from napari_coseg.arrays import (
    Array,
    Bytes,
    Floats,
    Ints,
    Packed,
    digest,
    painted_over,
    resize,
    shape_of,
    shrunk,
)
from napari_coseg.cache import FeatureCache
from napari_coseg.errors import CosegError, UnreadableImageError
from napari_coseg.group import ImageGroup
from napari_coseg.memo import Memo
from napari_coseg.models import catalog
from napari_coseg.progress import Progress, silent
from napari_coseg.settings import Settings
from napari_coseg.stages.side_information import FOREGROUND

if TYPE_CHECKING:
    from napari_coseg.models.commonness import Summary

WORKING_PIXELS = 190_000
"""Larger images are shrunk to this for every stage; only the final outline sees them whole."""
EXACT_SUPERPIXELS = 32_000
"""MvSGC is fitted to the whole group up to this many superpixels, and to a sample beyond."""

UPSTREAM = {
    "saliency": (),
    "superpixels": (),
    "side": ("saliency", "superpixels"),
    "views": ("superpixels",),
    "mvsgc": ("side", "views"),
    "masks": ("mvsgc",),
    "refine": ("masks",),
}
"""Each stage, named as its settings are, and the stages whose results it reads."""

GIVEN_TO = {
    "saliency": "saliency",
    "depth": "saliency",
    "superpixels": "superpixels",
    "side": "side",
    "side paint": "side",
    "masks": "masks",
    "masks paint": "masks",
}
"""Each kind of map that a user can supply, and the stage that takes it."""

Given = Mapping[str, Mapping[int, Packed]]
"""Users' maps by kind, then by the image's index."""

_Method = TypeVar("_Method", bound=Callable[..., Any])


def upstream_of(*names: str) -> set[str]:
    """Return these stages and all that they depend on."""
    return set(names).union(*(upstream_of(*UPSTREAM[name]) for name in names))


def _step(stage: str | None, *, of_group: bool = False) -> Callable[[_Method], _Method]:
    """Keep a method's result until `stage`, or one upstream of it, changes."""

    def decorate(method: _Method) -> _Method:
        @wraps(method)
        def remembered(self: "Pipeline", *args: Hashable) -> Any:
            key = method.__name__, args, stage and self.fingerprints[stage]
            return self.memo.get(key, lambda: method(self, *args), of_group=of_group)

        return cast(_Method, remembered)

    return decorate


@dataclass(frozen=True)
class Pipeline:
    """One group with its settings. Copies made by `dataclasses.replace` share finished work."""

    group: ImageGroup
    settings: Settings = field(default_factory=Settings)
    given: Given = field(default_factory=dict)
    cache: FeatureCache | None = None
    progress: Progress = silent
    memo: Memo = field(default_factory=Memo)

    @cached_property
    def fingerprints(self) -> dict[str, int]:
        """For each stage, a number that changes when its result may."""
        found: dict[str, int] = {}
        for stage, upstream in UPSTREAM.items():
            given = [
                (kind, tuple(sorted(self.given[kind].items())))
                for kind, taker in GIVEN_TO.items()
                if taker == stage and self.given.get(kind)
            ]
            own = repr(getattr(self.settings, stage))
            found[stage] = hash((own, *given, *(found[name] for name in upstream)))
        return found

    # The images

    @_step(None)
    def image(self, index: int) -> Bytes:
        """Return an image at working size."""
        member = self.group[index]
        return member.read(shrunk(member.shape, WORKING_PIXELS))

    @_step(None, of_group=True)
    def survey(self) -> tuple[dict[int, str], dict[int, str]]:
        """Return the readable images' digests, in the digests' order, and why the rest are not."""
        digests, failures = {}, {}
        for index in self._each("Reading images", range(len(self.group))):
            try:
                digests[index] = digest(self.image(index))
            except UnreadableImageError as error:
                failures[index] = self.failure(index, error)
        if not digests:
            others = f" Nor any of the other {len(failures) - 1}." if len(failures) > 1 else ""
            raise CosegError(failures[0] + others)
        return dict(sorted(digests.items(), key=lambda item: item[1])), failures

    def failure(self, index: int, error: UnreadableImageError) -> str:
        """Say which image could not be read, and why."""
        member = self.group[index]
        return f"Cannot read {member.path or member.name}: {str(error).rstrip('.')}."

    def sample(self, size: int, first: Sequence[int] = ()) -> list[int]:
        """Return up to `size` different images, chosen by content, starting with `first`."""
        digests, _ = self.survey()
        chosen: dict[str, int] = {}
        for index in sorted(digests, key=lambda index: index not in first):
            chosen.setdefault(digests[index], index)
        return list(chosen.values())[:size]

    @_step(None)
    def features(self, index: int, backbone: str, patches: int) -> Floats:
        """Return an image's deep features, from the disk cache if they are there."""
        weights, image = catalog.fetch(backbone, self.progress), self.image(index)

        def compute() -> Floats:
            return stages.features.extract(image, backbone=backbone, patches=patches)

        if self.cache is None:
            return compute()
        model = f"{backbone}-{catalog.fingerprint(weights)}-{patches}"
        return self.cache.get(f"{digest(image)}-{model}", compute)

    # Saliency

    @_step(None)
    def _look(self, index: int, patches: int) -> "stages.saliency.Look":
        features = self.features(index, catalog.DEFAULT_BACKBONE, patches)
        return stages.saliency.look(self.image(index), features)

    @_step(None, of_group=True)
    def _references(self, patches: int) -> tuple[list[str], "Summary"]:
        chosen = self.sample(stages.saliency.REFERENCES)
        looks = [self._look(index, patches) for index in self._each("Comparing images", chosen)]
        return [self.survey()[0][index] for index in chosen], stages.saliency.summarise(looks)

    @_step("saliency")
    def _prior(self, index: int) -> Floats:
        settings, image = self.settings.saliency, self.image(index)
        if (given := self._given("saliency", index)) is not None:
            return resize(given, shape_of(image)).astype(np.float32) / 255
        if stages.classical_saliency.is_flat(image):  # The head would find something anyway.
            return np.zeros(shape_of(image), np.float32)
        if settings.prior == "classical":
            return stages.classical_saliency.detect(image)
        summary, own = None, None
        if settings.use_group:
            digests, summary = self._references(settings.patches)
            mine = self.survey()[0][index]
            own = digests.index(mine) if mine in digests else None
        look = self._look(index, settings.patches)
        return stages.saliency.predict(look, shape_of(image), group=summary, own=own)

    @_step("saliency", of_group=True)
    def _large_is_near(self) -> bool:
        if self.settings.saliency.nearest != "auto":
            return self.settings.saliency.nearest == "large"
        maps = self.given["depth"]
        chosen = [index for index in self.sample(24, list(maps)) if index in maps]
        return sum(stages.depth.lead(maps[i].unpack(), self._prior(i)) for i in chosen) > 0

    def saliency(self, index: int) -> Floats:
        """Return the prior probability of the object, at working size."""
        return (
            self._with_depth(index) if index in self.given.get("depth", ()) else self._prior(index)
        )

    @_step("saliency")
    def _with_depth(self, index: int) -> Floats:
        prior, depth = self._prior(index), self.given["depth"][index].unpack()
        return prior * stages.depth.depth_saliency(
            depth, prior, large_is_near=self._large_is_near()
        )

    # Superpixels, their side information and their views

    @_step("superpixels")
    def superpixels(self, index: int) -> Ints:
        """Return a map of superpixels, at a resolution of its own."""
        if (given := self._given("superpixels", index)) is not None:
            return stages.superpixels.renumber(given)
        settings, image = self.settings.superpixels, self.image(index)
        small = resize(image, shrunk(shape_of(image), settings.resolution**2))
        count = WORKING_PIXELS // settings.size**2
        return stages.superpixels.segment(small, count=count, compactness=settings.compactness)

    @_step("side")
    def side(self, index: int) -> Bytes:
        """Return each superpixel's label: missing, background or foreground."""
        settings, superpixels = self.settings.side, self.superpixels(index)
        if (given := self._given("side", index)) is not None:
            blank = np.zeros(superpixels.max() + 1, np.uint8)
            side = stages.side_information.overrule(blank, superpixels, given + 1)
        else:
            fixed = settings.thresholds == "fixed"
            thresholds = (settings.background, settings.foreground) if fixed else None
            saliency = self.saliency(index)
            side = stages.side_information.label(saliency, superpixels, thresholds=thresholds)
        if (paint := self._given("side paint", index)) is not None:
            side = stages.side_information.overrule(side, superpixels, paint)
        return side

    def _descriptors(self, index: int, view: str) -> Floats:
        small = resize(self.image(index), shape_of(self.superpixels(index)))
        return stages.views.DESCRIPTORS[view](small)

    @_step("superpixels", of_group=True)
    def _vocabulary(self, view: str, words: int) -> Floats:
        chosen = self._each(f"Collecting {view} words", self.sample(24))
        samples = [stages.views.sample(self._descriptors(index, view)) for index in chosen]
        return stages.views.vocabulary(samples, words=words)

    @_step("superpixels")
    def _bag_of_words(self, index: int, view: str, words: int) -> Floats:
        vocabulary, descriptors = self._vocabulary(view, words), self._descriptors(index, view)
        return stages.views.bag_of_words(descriptors, vocabulary, self.superpixels(index))

    @_step("superpixels")
    def _pooled(self, index: int, backbone: str, patches: int) -> Floats:
        features = self.features(index, backbone, patches)
        return stages.views.max_pool(features[:, :, -1], self.superpixels(index))

    def views(self, index: int) -> list[Floats]:
        """Return a (superpixels, D) array for each chosen view."""
        settings = self.settings.views
        return [
            self._pooled(index, settings.backbone, self.settings.saliency.patches)
            if view == "deep"
            else self._bag_of_words(index, view, settings.words)
            for view in settings.use
        ]

    # MvSGC

    def points(self) -> tuple[list[Floats], Bytes]:
        """Return the views and side information of the superpixels that MvSGC is fitted to."""
        painted = list(self.given.get("side paint", ()))
        views, sides, count = [], [], 0
        for index in self._each("Describing superpixels", self.sample(len(self.group), painted)):
            views.append(self.views(index))
            sides.append(self.side(index))
            if (count := count + len(sides[-1])) >= EXACT_SUPERPIXELS:
                break
        return [np.concatenate(view) for view in zip(*views, strict=True)], np.concatenate(sides)

    @_step("mvsgc", of_group=True)
    def clustering(self) -> "stages.mvsgc.Clustering":
        """Return the group's clustering."""
        settings, (views, side) = self.settings.mvsgc, self.points()
        if FOREGROUND not in side and (self.given.get("saliency") or self.given.get("side")):
            raise CosegError(
                "The prior has no foreground: no superpixel of any image is labelled as object. "
                "Choose another layer, or lower the foreground threshold."
            )
        return stages.mvsgc.fit(
            views, side, lam=settings.lam, gamma=settings.gamma, clusters=settings.clusters
        )

    # Masks

    @property
    def clusters(self) -> bool:
        """Whether the masks come from a method that uses the clustering."""
        settings = self.settings.masks
        return not self.given.get("masks") and (settings.method == "mvsgc" or settings.share > 0)

    def _by_method(self, index: int) -> Floats:
        settings, shape = self.settings.masks, shape_of(self.image(index))
        if (given := self._given("masks", index)) is not None:
            return resize((given > 0).astype(np.float32), shape)
        if not self.clusters:
            return self.saliency(index)
        labels = self.clustering().predict(self.views(index), self.side(index))
        clustered = resize(
            (labels == FOREGROUND).astype(np.float32)[self.superpixels(index)], shape
        )
        if settings.method == "mvsgc":
            return clustered
        return (1 - settings.share) * self.saliency(index) + settings.share * clustered

    @_step("masks")
    def coarse(self, index: int) -> Floats:
        """Return the chosen method's probability of the object, at working size."""
        if paint := self.given.get("masks paint", {}).get(index):
            return painted_over(self._by_method(index).copy(), paint).clip(0, 1)
        return self._by_method(index)

    def refined(self, index: int) -> Bytes:
        """Return the final probability as 0..255, at the image's own size."""
        member, image = self.group[index], self.image(index)
        probability = stages.refinement.refine(image, self.coarse(index), self.settings.refine)
        if member.shape[0] < 1.2 * image.shape[0] or self.settings.refine.method == "none":
            return resize(stages.refinement.as_bytes(probability), member.shape)
        return stages.refinement.enlarge(probability, image, member.read(member.shape))

    def confidence(self, index: int) -> float:
        """Return the IoU that the mask would score if the coarse probabilities were exact."""
        probability = self.coarse(index)[::2, ::2]
        inside = probability >= 0.5
        expected = probability.sum(where=inside)
        return float(expected / max(inside.sum() + probability.sum() - expected, 1e-6))

    def run(self, first: Sequence[int] = (), *, refines: bool = True) -> Iterator[int]:
        """Yield the readable images' indices for the caller to work on, reporting progress.

        After `first` they come in the order that reuses most of what is in memory.
        """
        if refines:
            stages.refinement.require(self.settings.refine.method)
        # The matrices outside torch are small, and idle BLAS threads would spin on its cores.
        with ThreadpoolController().select(internal_api="openblas").limit(limits=1):
            order = sorted(self.survey()[0], key=lambda index: index not in first)
            yield from self._each("Masking" if refines else "Working", order)

    def _given(self, kind: str, index: int) -> Array | None:
        packed = self.given.get(kind, {}).get(index)
        return None if packed is None else packed.unpack()

    def _each(self, task: str, indices: Sequence[int]) -> Iterator[int]:
        for done, index in enumerate(indices):
            self.progress(task, done, len(indices))
            yield index
