"""The stages in order, each run on demand and only when its inputs or settings have changed."""

from collections.abc import Hashable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from napari_coseg import stages
from napari_coseg.arrays import Bytes, Floats, Ints, Packed, painted_over, resize, shape_of, shrunk
from napari_coseg.errors import CosegError, UnreadableImageError
from napari_coseg.learned import Examples, Learned, Usual
from napari_coseg.models import catalog
from napari_coseg.stages.side_information import FOREGROUND
from napari_coseg.steps import WORKING_PIXELS, Steps, step

if TYPE_CHECKING:
    from napari_coseg.models.commonness import Summary

EXACT_SUPERPIXELS = 32_000
"""MvSGC is fitted to the whole group up to this many superpixels, and to a sample beyond."""
TEACHERS = 64
"""The most images, stroked ones before accepted ones, that teach the rest."""


class Pipeline(Steps):
    """Each method gives a stage's result for the image of that index, or for the group."""

    # Saliency

    @step(None)
    def _look(self, index: int, patches: int) -> "stages.saliency.Look":
        features = self.features(index, catalog.DEFAULT_BACKBONE, patches)
        return stages.saliency.look(self.image(index), features)

    @step(None, of_group=True)
    def _references(self, patches: int) -> tuple[list[str], "Summary"]:
        chosen = self.sample(stages.saliency.REFERENCES)
        looks = [self._look(index, patches) for index in self._each("Comparing images", chosen)]
        return [self.survey()[0][index] for index in chosen], stages.saliency.summarise(looks)

    @step(None)
    def _encoding(self, index: int) -> Floats:
        return stages.network.encode(self.image(index))

    @step(None, of_group=True)
    def _mean_encoding(self) -> Floats:
        chosen = self._each("Comparing images", self.sample(stages.network.REFERENCES))
        return stages.network.summarise(map(self._encoding, chosen))

    @step(None)
    def network(self, index: int) -> Floats:
        """Return the fusion network's probability of the object, at working size."""
        shape = shape_of(self.image(index))
        if stages.classical_saliency.is_flat(self.image(index)):
            return np.zeros(shape, np.float32)
        return stages.network.predict(self._encoding(index), self._mean_encoding(), shape)

    @step("saliency")
    def _prior(self, index: int) -> Floats:
        settings, image = self.settings.saliency, self.image(index)
        if (given := self._given("saliency", index)) is not None:
            return resize(given, shape_of(image)).astype(np.float32) / 255
        if stages.classical_saliency.is_flat(image):  # The head would find something anyway.
            return np.zeros(shape_of(image), np.float32)
        if settings.prior == "classical":
            return stages.classical_saliency.detect(image)
        if settings.prior == "network":
            return self.network(index)
        summary, own = None, None
        if settings.use_group:
            digests, summary = self._references(settings.patches)
            mine = self.survey()[0][index]
            own = digests.index(mine) if mine in digests else None
            if self.learned is not None:
                summary = stages.saliency.joined(summary, self.learned.references)
        look = self._look(index, settings.patches)
        return stages.saliency.predict(look, shape_of(image), group=summary, own=own)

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
        if (given := self._given("superpixels", index)) is not None:
            return stages.superpixels.renumber(given)
        settings, image = self.settings.superpixels, self.image(index)
        small = resize(image, shrunk(shape_of(image), settings.resolution**2))
        count = WORKING_PIXELS // settings.size**2
        return stages.superpixels.segment(small, count=count, compactness=settings.compactness)

    @step("side")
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

    @step("superpixels", of_group=True)
    def _vocabulary(self, view: str, words: int) -> Floats:
        chosen = self._each(f"Collecting {view} words", self.sample(24))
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
        for index in self._each("Describing superpixels", self.sample(len(self.group), painted)):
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
        settings = self.settings.masks
        shares = {"auto": settings.share, "mvsgc": 1}
        return not self.given.get("masks") and shares.get(settings.method, 0) > 0

    def _by_method(self, index: int) -> Floats:
        settings, shape = self.settings.masks, shape_of(self.image(index))
        if (given := self._given("masks", index)) is not None:
            return resize((given > 0).astype(np.float32), shape)
        if not self.clusters:
            return self.network(index) if settings.method == "network" else self.saliency(index)
        labels = self.clustering().predict(self.views(index), self.side(index))
        clustered = resize(
            (labels == FOREGROUND).astype(np.float32)[self.superpixels(index)], shape
        )
        if settings.method == "mvsgc":
            return clustered
        return (1 - settings.share) * self.saliency(index) + settings.share * clustered

    @step("masks")
    def coarse(self, index: int) -> Floats:
        """Return the chosen method's probability of the object, at working size."""
        if paint := self.given.get("masks paint", {}).get(index):
            return painted_over(self._by_method(index).copy(), paint).clip(0, 1)
        return self._by_method(index)

    # Strokes and accepted masks

    def _marked(self, index: int) -> tuple[Packed, bool] | None:
        """Return an image's accepted mask and True, or else its strokes and False."""
        accepted, strokes = (self.given.get(k, {}).get(index) for k in ("accepted", "strokes"))
        return (accepted, True) if accepted else (strokes, False) if strokes else None

    @step(None)
    def _shrunk(self, index: int, given: Packed, finished: bool) -> tuple[Bytes, list[int]]:
        marks = stages.strokes.shrink(
            given.unpack(), shape_of(self.image(index)), finished=finished
        )
        return marks, np.unique(marks[marks > FOREGROUND]).tolist()

    def marks(self, index: int) -> Bytes | None:
        """Return an image's accepted mask or else its strokes, as strokes at working size."""
        marked = self._marked(index)
        return self._shrunk(index, *marked)[0] if marked else None

    def _seen(self, index: int) -> "stages.strokes.Seen":
        look = self._look(index, self.settings.saliency.patches)
        return stages.strokes.Seen(look, self.coarse(index), self.marks(index))

    @step("masks", of_group=True)
    def _spread(self) -> Usual:
        if self.learned is not None:
            return self.learned.spread
        return stages.strokes.spread([self._seen(index) for index in self.sample(16)])

    @step("masks")
    def _observed(self, index: int, number: int, _marked: Hashable) -> Examples:
        return stages.strokes.observe(self._seen(index), self._spread(), number)

    @step("strokes", of_group=True)
    def examples(self) -> dict[int, Examples]:
        """Return what strokes and accepted masks show of each class."""
        marked = [(index, marks) for index in self.survey()[0] if (marks := self._marked(index))]
        teachers = sorted(marked, key=lambda item: item[1][1])[:TEACHERS]
        examples = dict(self.learned.examples) if self.learned else {}
        further = {number for index, marks in marked for number in self._shrunk(index, *marks)[1]}
        for number in {FOREGROUND, *further, *examples} if teachers else ():
            earlier = [examples[number]] if number in examples else []
            seen = [self._observed(index, number, marks) for index, marks in teachers]
            examples[number] = stages.strokes.combine(earlier + seen)
        return dict(sorted(examples.items()))

    def to_learned(self) -> Learned:
        """Return what another group needs in order to be masked as this one is."""
        summary = self._references(self.settings.saliency.patches)[1]
        earlier = self.learned.references if self.learned else None
        references = stages.saliency.as_arrays(summary, earlier)
        names = self.learned.class_names if self.learned else {}
        return Learned(references, self._spread(), self.examples(), names)

    @step("strokes")
    def corrected(self, index: int) -> tuple[Floats, Bytes | None]:
        """Return the probability after strokes and, given several classes, each pixel's."""
        examples, by_group = self.examples(), self.settings.strokes.teach_group
        taught = examples and (by_group or self.marks(index) is not None)
        if not taught or stages.classical_saliency.is_flat(self.image(index)):
            return self.coarse(index), None
        return stages.strokes.correct(
            self._seen(index), examples, self._spread(), by_group=by_group
        )

    # Refinement

    @step("strokes")
    def _palette(self, index: int) -> Bytes:
        return stages.grabcut.palette(self.image(index), self.corrected(index)[0])

    def _partners(self, index: int) -> list[Bytes]:
        digests = self.survey()[0]
        others = [self._palette(i) for i in self.sample(16) if digests[i] != digests[index]]
        return stages.grabcut.choose_partners(self._palette(index), others)

    def refined(self, index: int) -> Bytes:
        """Return the final probability as 0..255, at the image's own size."""
        if (accepted := self._given("accepted", index)) is not None:
            return (accepted > 0).view(np.uint8) * np.uint8(255)
        member, image, settings = self.group[index], self.image(index), self.settings.refine
        partners = self._partners(index) if settings.method == "grabcut" else []
        probability = stages.refinement.refine(image, self.corrected(index)[0], settings, partners)
        if (marks := self.marks(index)) is not None:
            probability = stages.strokes.enforce(image, probability, marks)
        if member.shape[0] < 1.2 * image.shape[0] or settings.method == "none":
            result = resize(stages.refinement.as_bytes(probability), member.shape)
        else:
            result = stages.refinement.enlarge(probability, image, member.read(member.shape))
        if (strokes := self._given("strokes", index)) is not None:
            np.copyto(
                result, (strokes >= FOREGROUND).view(np.uint8) * np.uint8(255), where=strokes > 0
            )
        return result

    def finish(self, failures: dict[int, str]) -> Iterator[tuple[int, Bytes]]:
        """Yield each index with its `refined` result. Files that go in mid-run join `failures`."""
        for index in self.run():
            try:
                yield index, self.refined(index)
            except UnreadableImageError as error:
                failures[index] = self.failure(index, error)

    @property
    def classes(self) -> list[int]:
        """The classes' numbers: 2 for the object, then any further ones."""
        return sorted({FOREGROUND, *self.examples()})

    def labels(self, index: int, refined: Bytes) -> Bytes:
        """Return an image's `refined` mask as labels: 1 for the object, 3 and up for classes."""
        inside = (refined >= 128).view(np.uint8)
        if len(self.classes) == 1:
            return inside
        numbers = self._given("accepted", index)
        if numbers is None:
            found = self.corrected(index)[1]
            numbers = inside if found is None else resize(found, shape_of(inside), labels=True)
            if (strokes := self._given("strokes", index)) is not None:
                numbers = np.where(strokes > 0, strokes, numbers)
        return np.where(numbers > FOREGROUND, numbers, 1).astype(np.uint8) * inside

    def confidence(self, index: int) -> float:
        """Return the IoU that the mask would score if the coarse probabilities were exact."""
        if index in self.given.get("accepted", ()):
            return 1.0
        probability = self.corrected(index)[0][::2, ::2]
        inside = probability >= 0.5
        expected = probability.sum(where=inside)
        return float(expected / max(inside.sum() + probability.sum() - expected, 1e-6))

    def uncertainty(self, index: int) -> Floats:
        """Return a map in 0..1 of where a stroke would tell most, at working size."""
        return stages.strokes.doubt(self.corrected(index)[0]) * (self.confidence(index) < 1)
