"""The stages in order, each run on demand and only when its inputs or settings have changed."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from napari_coseg import outcomes, photo_priors, priors, stages, teaching
from napari_coseg.arrays import (
    Bools,
    Bytes,
    Floats,
    Ints,
    Packed,
    painted_over,
    resize,
    shape_of,
    shrunk,
)
from napari_coseg.cache import FeatureCache
from napari_coseg.errors import CosegError
from napari_coseg.learned import Learned
from napari_coseg.outcomes import Outcome, Wanted
from napari_coseg.stages.side_information import FOREGROUND
from napari_coseg.steps import WORKING_PIXELS, Steps, step

EXACT_SUPERPIXELS = 32_000
"""MvSGC is fitted to the whole group up to this many superpixels, and to a sample beyond."""
MOST_SUPERPIXELS = 20_000
"""In one image."""


class Verdict(NamedTuple):
    """How a group was seen."""

    plan: priors.Plan
    mixed: bool
    """Whether its images share no one kind of object."""

    @property
    def remark(self) -> str:
        """What the user should know, after a space; or nothing."""
        return " The images share no one kind of object, so each keeps its own." * self.mixed


class Pipeline(Steps):
    """Each method gives a stage's result for the image of that index, or for the group."""

    def plan(self) -> priors.Plan:
        """Return the group's prior and working scale."""
        return priors.plan(self)

    def image(self, index: int) -> Bytes:
        """Return an image as 8-bit RGB at working size, the size of every stage's map."""
        return priors.image(self, index)

    # Saliency

    @step("saliency")
    def _prior(self, index: int) -> Floats:
        if (given := self.unpacked("saliency", index)) is not None:
            self._check_given_prior()
            return resize(given, shape_of(self.image(index))).astype(np.float32) / 255
        return priors.prior(self, index)

    @step("saliency", of_group=True)
    def _check_given_prior(self) -> None:
        if not any(packed.unpack().any() for packed in self.given["saliency"].values()):
            raise CosegError(
                "The prior has no foreground: it is 0 everywhere. Choose another layer."
            )

    @step("saliency", of_group=True)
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

    @step("saliency")
    def _with_depth(self, index: int) -> Floats:
        prior, depth = self._prior(index), self.given["depth"][index].unpack()
        return prior * stages.depth.depth_saliency(
            depth, prior, large_is_near=self._large_is_near()
        )

    # Superpixels, their side information and their views

    @step("superpixels")
    def superpixels(self, index: int) -> Ints:
        """Return a map of superpixels, at a resolution of its own."""
        if (given := self.unpacked("superpixels", index)) is not None:
            return stages.superpixels.renumber(given)
        settings, image = self.settings.superpixels, self.image(index)
        if (plan := self.plan()).prior == "field":  # Half an object wide, at the usual size.
            size = max(3, plan.width * settings.size / 48)
            count = min(MOST_SUPERPIXELS, round(image[..., 0].size / size**2) + 1)
        else:
            image = resize(image, shrunk(shape_of(image), settings.resolution**2))
            count = WORKING_PIXELS // settings.size**2
        return stages.superpixels.segment(image, count=count, compactness=settings.compactness)

    @step("side")
    def side(self, index: int) -> Bytes:
        """Return each superpixel's label: missing, background or foreground."""
        settings, superpixels = self.settings.side, self.superpixels(index)
        if (given := self.unpacked("side", index)) is not None:
            blank = np.zeros(superpixels.max() + 1, np.uint8)
            side = stages.side_information.overrule(blank, superpixels, given + 1)
        else:
            fixed = settings.thresholds == "fixed"
            thresholds = (settings.background, settings.foreground) if fixed else None
            saliency = self.saliency(index)
            side = stages.side_information.label(saliency, superpixels, thresholds=thresholds)
        if (paint := self.unpacked("side paint", index)) is not None:
            side = stages.side_information.overrule(side, superpixels, paint)
        return side

    def _descriptors(self, index: int, view: str) -> Floats:
        small = resize(self.image(index), shape_of(self.superpixels(index)))
        return stages.views.DESCRIPTORS[view](small)

    @step("superpixels", of_group=True)
    def _vocabulary(self, view: str, words: int) -> Floats:
        chosen = self.each(f"Collecting {view} words", self.sample(24))
        samples = [stages.views.sample(self._descriptors(index, view)) for index in chosen]
        return stages.views.vocabulary(samples, words=words)

    @step("superpixels")
    def _bag_of_words(self, index: int, view: str, words: int) -> Floats:
        vocabulary, descriptors = self._vocabulary(view, words), self._descriptors(index, view)
        return stages.views.bag_of_words(descriptors, vocabulary, self.superpixels(index))

    @step("superpixels")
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
        for index in self.each("Describing superpixels", self.sample(len(self.group), painted)):
            views.append(self.views(index))
            sides.append(self.side(index))
            if (count := count + len(sides[-1])) >= EXACT_SUPERPIXELS:
                break
        return [np.concatenate(view) for view in zip(*views, strict=True)], np.concatenate(sides)

    @step("mvsgc", of_group=True)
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
        return self.may_cluster and (
            self.settings.masks.method == "mvsgc" or self.plan().prior != "field"
        )

    def _share(self, index: int) -> float:
        """Return the clustering's say. It has all of it where the user has supplied its input."""
        supplied = any(map(self.given.get, ("side", "superpixels")))
        decides = supplied or index in self.given.get("side paint", ())
        settings = self.settings.masks
        return self.clusters * (1.0 if decides or settings.method == "mvsgc" else settings.share)

    def _by_method(self, index: int) -> Floats:
        settings, shape = self.settings.masks, shape_of(self.image(index))
        if (given := self.unpacked("masks", index)) is not None:
            return resize((given > 0).astype(np.float32), shape)
        if settings.method == "network":
            return resize(photo_priors.network(self, index), shape)
        if not (share := self._share(index)):
            return self.saliency(index)
        labels = self.clustering().predict(self.views(index), self.side(index))
        clustered = (labels == FOREGROUND).astype(np.float32)[self.superpixels(index)]
        return (1 - share) * self.saliency(index) + share * resize(clustered, shape)

    @step("masks")
    def coarse(self, index: int) -> Floats:
        """Return the chosen method's probability of the object, at working size."""
        if paint := self.given.get("masks paint", {}).get(index):
            return painted_over(self._by_method(index).copy(), paint).clip(0, 1)
        return self._by_method(index)

    # Strangers

    @property
    def _is_own_prior(self) -> bool:
        """Whether the masks follow from our prior, and not from a network or the user's maps."""
        supplied = any(map(self.given.get, ("saliency", "side", "masks")))
        return self.settings.masks.method != "network" and not supplied

    def is_stranger(self, index: int) -> bool:
        """Say whether an image lacks the group's object, unless the user has shown it there."""
        if not (self.settings.masks.empty_strangers and self._is_own_prior):
            return False
        shown = ("present", "accepted", "masks paint", "side paint")
        if any(index in self.given.get(kind, ()) for kind in shown):
            return False
        if not priors.is_stranger(self, index):
            return False
        marks = teaching.marks(self, index)
        return marks is None or marks.max() < FOREGROUND

    def kept(self, index: int) -> Floats:
        """Return the `coarse` probability, or none at all for a stranger."""
        coarse = self.coarse(index)
        return np.zeros_like(coarse) if self.is_stranger(index) else coarse

    def verdict(self) -> Verdict:
        """Return what was found out about the group as a whole."""

        def mixed() -> Bools:
            return np.array(self._is_own_prior and priors.is_mixed(self))

        cache = self._cache_of_results
        return Verdict(
            self.plan(), bool(cache.get(outcomes.group_key(self), mixed) if cache else mixed())
        )

    # Strokes and accepted masks

    @step("strokes")
    def corrected(self, index: int) -> tuple[Floats, Bytes | None]:
        """Return the probability after strokes and, given several classes, each pixel's."""
        return teaching.correct(self, index)

    @property
    def classes(self) -> list[int]:
        """The classes' numbers: 2 for the object, then any further ones."""
        return teaching.classes(self)

    def to_learned(self) -> Learned:
        """Return what another group needs in order to be masked as this one is."""
        return teaching.learned(self)

    # Refinement

    @step("strokes")
    def _palette(self, index: int) -> Bytes:
        return stages.grabcut.palette(self.image(index), self.corrected(index)[0])

    def _partners(self, index: int) -> list[Bytes]:
        digests = self.survey().digests
        others = [self._palette(i) for i in self.sample(16) if digests[i] != digests[index]]
        return stages.grabcut.choose_partners(self._palette(index), others)

    def refined(self, index: int) -> Bytes:
        """Return the final probability as 0..255, at the image's own size."""
        if (accepted := self.unpacked("accepted", index)) is not None:
            return (accepted > 0).view(np.uint8) * np.uint8(255)
        member, image, settings = self.group[index], self.image(index), self.settings.refine
        if self.plan().prior == "field" and settings.method == "edges":
            settings = replace(settings, method="none")  # The field's prior has found its edges.
        partners = self._partners(index) if settings.method == "grabcut" else []
        probability = stages.refinement.refine(image, self.corrected(index)[0], settings, partners)
        if (marks := teaching.marks(self, index)) is not None:
            probability = stages.strokes.enforce(image, probability, marks, width=self.plan().width)
        if member.shape[0] < 1.2 * image.shape[0] or settings.method == "none":
            result = resize(stages.refinement.as_bytes(probability), member.shape)
        else:
            result = stages.refinement.enlarge(probability, image, member.read(member.shape))
        if (strokes := self.unpacked("strokes", index)) is not None:
            np.copyto(
                result, (strokes >= FOREGROUND).view(np.uint8) * np.uint8(255), where=strokes > 0
            )
        return result

    def labels(self, index: int, refined: Bytes) -> Bytes:
        """Return an image's `refined` mask as labels: 1 for the object, 3 and up for classes."""
        inside = (refined >= 128).view(np.uint8)
        if len(self.classes) == 1:
            return inside
        numbers = self.unpacked("accepted", index)
        if numbers is None:
            found = self.corrected(index)[1]
            numbers = inside if found is None else resize(found, shape_of(inside), labels=True)
            if (strokes := self.unpacked("strokes", index)) is not None:
                numbers = np.where(strokes > 0, strokes, numbers)
        return np.where(numbers > FOREGROUND, numbers, 1).astype(np.uint8) * inside

    def instances(self, index: int, mask: Bools) -> Ints:
        """Return the objects of an image's mask, numbered from 1, with touching ones apart."""
        plan = self.plan()
        cores = priors.field(self, index, plan)[1] if plan.prior == "field" else None
        return stages.instances.split(mask, cores)

    def confidence(self, index: int) -> float:
        """Return the IoU that the mask would score if the coarse probabilities were exact."""
        if index in self.given.get("accepted", ()):
            return 1.0
        return stages.confidence.sureness(self.corrected(index)[0][::2, ::2])

    def uncertainty(self, index: int) -> Floats:
        """Return a map in 0..1 of where a stroke would tell most, at working size."""
        return stages.confidence.doubt(self.corrected(index)[0]) * (self.confidence(index) < 1)

    # Finished results

    @property
    def _cache_of_results(self) -> FeatureCache | None:
        """Results are cached unless the user has given maps, which change with every stroke."""
        return None if any(self.given.values()) else self.cache

    @step("refine")
    def outcome(self, index: int, wanted: Wanted) -> Outcome:
        """Return an image's result."""
        cache = self._cache_of_results
        if cache and (found := outcomes.stored(cache, outcomes.key(self, index), wanted)):
            return found
        refined = self.refined(index)
        labels = self.labels(index, refined)
        found = Outcome(
            Packed.of(labels),
            self.confidence(index),
            self.is_stranger(index) and not labels.any(),
            Packed.of(refined) if wanted.probability else None,
            Packed.of(self.instances(index, labels > 0)) if wanted.pieces else None,
        )
        if cache:
            outcomes.store(cache, outcomes.key(self, index), found)
        return found

    def outcomes(
        self, indices: Sequence[int], wanted: Wanted
    ) -> Iterator[tuple[int, Outcome | str]]:
        """Yield each index with its `outcome`, or with why its file can no longer be read."""
        with self.working():
            yield from self.attempt(lambda index: self.outcome(index, wanted), indices)
