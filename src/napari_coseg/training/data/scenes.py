"""Make up groups of photos from a bank: crops, pasted objects, distractors and strangers."""

import numpy as np
from torch import Tensor
from torch.nn import functional as F

from napari_coseg.arrays import Ints, Shape
from napari_coseg.training.data.bank import Bank
from napari_coseg.training.data.layers import Layer, Placer, Scene
from napari_coseg.training.data.rendering import Batch, Renderer

_KINDS = {"class": 0.47, "similar": 0.26, "same": 0.15, "unrelated": 0.12}
UNLIKE, ALIKE = 0.2, 0.35
"""Objects less alike than the first are of different kinds, and from the second on of one kind."""
_NEIGHBOURS = 24


class Scenes:
    """A seeded source of training batches. `clutter` scales how often objects are pasted."""

    def __init__(self, bank: Bank, seed: int, clutter: float = 1.0) -> None:
        self.bank, self.clutter = bank, clutter
        self.rng = np.random.default_rng(seed)
        # A small data set, such as one of cluttered scenes, is drawn from more than its share.
        chances = np.bincount(bank.datasets)[bank.datasets] ** (-2 / 3) * (bank.classes >= 0)
        self._class_chances = chances / chances.sum() if chances.any() else None

    def batch(self, groups: int, size: int, shape: Shape) -> Batch:
        """Return `groups` groups of `size` images of the given height and width."""
        placer = self._placer(shape)
        scenes = [scene for _ in range(groups) for scene in self._group(size, placer)]
        return self._renderer(shape).render(scenes)

    def pair(self, source: int, shape: Shape) -> tuple[tuple[int, int], Batch]:
        """Return a scene of one image's object, and the unlike image that may intrude, or -1."""
        rng, placer, others = self.rng, self._placer(shape), self._unlike(np.array([source]))
        kind = self.bank.classes[source]
        if kind >= 0 and rng.random() < 0.3:  # Of another class, however alike.
            others = np.flatnonzero((self.bank.classes >= 0) & (self.bank.classes != kind))
        other = int(rng.choice(others)) if len(others) else -1
        if other >= 0 and rng.random() < 0.2 * self.clutter:
            layers = self._touching(source, other, placer)
        else:
            layers = self._layers(source, other, placer, self.clutter * (other >= 0))
        if len(layers) == 1 and rng.random() < 0.12:  # A close-up, in which it may fill the frame.
            layers[0].warp[:, :2] *= rng.uniform(0.4, 0.7)
        return (source, other), self._renderer(shape).render([Scene(layers)])

    def studio(self, source: int, shape: Shape) -> tuple[tuple[int, int], Batch]:
        """Return a scene as `pair` does: an object or its silhouette, on a plain ground."""
        rng, renderer = self.rng, self._renderer(shape)
        layer = self._placer(shape).paste(source, rng.uniform(0.25, 0.9), True)
        pixels = renderer.draw([layer], "zeros")
        alpha = (2 * pixels[:, 3:4] - 0.7).clamp(0, 1)

        def noise(rows: int, columns: int, amount: float) -> Tensor:
            values = amount * rng.normal(size=(1, rng.choice([1, 3]), rows, columns))
            return F.interpolate(renderer.tensor(values), shape, mode="bilinear")

        colour = renderer.tensor(rng.beta(0.6, 0.6, (1, rng.choice([1, 3]), 1, 1)))
        ground = (colour + noise(2, 2, 0.15 * rng.random() ** 2)).expand(-1, 3, -1, -1)
        thing = pixels[:, :3]
        if rng.random() < 0.2:
            thing = (colour + renderer.tensor(rng.uniform(0.25, 0.75, (1, 3, 1, 1)))) % 1
        coarse = rng.uniform(1, 4)
        grain = noise(round(shape[0] / coarse), round(shape[1] / coarse), 0.06 * rng.random() ** 2)
        image = (ground + alpha * (thing - ground) + grain).clamp(0, 1)
        return (source, -1), Batch(image, alpha, alpha, alpha.new_zeros(1))

    def pool(self) -> Ints | None:
        """Return images whose objects could make a group, or None for a group of unrelated ones."""
        kind = self._kind()
        return None if kind == "unrelated" else self._pool(kind)

    def _placer(self, shape: Shape) -> Placer:
        return Placer(self.bank, self.rng, shape[1] / shape[0])

    def _renderer(self, shape: Shape) -> Renderer:
        return Renderer(self.bank, self.rng, shape)

    def _kind(self) -> str:
        return str(self.rng.choice(list(_KINDS), p=list(_KINDS.values())))

    def _unlike(self, members: Ints, limit: float = UNLIKE) -> Ints:
        classes = self.bank.classes
        others = np.flatnonzero(self.bank.likeness[members].max(0) < limit)
        return others[(classes[others] < 0) | ~np.isin(classes[others], classes[members])]

    def _pool(self, kind: str) -> Ints:
        """Return the images of a class, those similar to one image, or just that one."""
        rng, bank = self.rng, self.bank
        if kind == "class":
            first = rng.choice(len(bank.classes), p=self._class_chances)
            return np.flatnonzero(bank.classes == bank.classes[first])
        first = int(rng.integers(len(bank.classes)))
        return self._similar(first) if kind == "similar" else np.array([first])

    def _similar(self, source: int) -> Ints:
        likeness = self.bank.likeness[source]
        alike = np.flatnonzero(likeness >= min(ALIKE, likeness[source]))
        return alike[np.argsort(-likeness[alike])[:_NEIGHBOURS]]

    def _group(self, size: int, placer: Placer) -> list[Scene]:
        rng, kind = self.rng, self._kind()
        is_studio = rng.random() < 0.08
        if kind == "unrelated":
            members = rng.integers(len(self.bank.classes), size=size)
        else:
            members = np.resize(rng.permutation(self._pool(kind)), size)
        others = self._unlike(members)
        if is_studio:
            backdrop, reach = placer.backdrop(), rng.uniform(0.3, 0.8)
            shadow = rng.uniform(0, 0.8)
            things = [placer.paste(i, reach, True) for i in members]
            scenes = [Scene([backdrop, placer.shadow(one, shadow), one]) for one in things]
        elif kind == "unrelated" or not len(others):
            scenes = [Scene([placer.crop(i, True)]) for i in members]
        else:
            scenes = self._cluttered(members, others, placer, kind == "same")
        return scenes if kind == "unrelated" else self._with_strangers(scenes, members, placer)

    def _cluttered(self, members: Ints, others: Ints, placer: Placer, same: bool) -> list[Scene]:
        rng = self.rng
        clutter = self.clutter * rng.choice([0.2, 1.0, 1.6, 2.2])
        twins = same and rng.random() < 0.35
        distractors = rng.choice(others, len(members))
        if rng.random() < 0.4:  # One kind comes along in many images, as riders do with bicycles.
            companions = np.intersect1d(self._similar(distractors[0]), others)
            recurs = rng.random(len(members)) < 0.5
            distractors[recurs] = rng.choice(companions, recurs.sum())
        scenes = []
        for source, other in zip(members, distractors, strict=True):
            if rng.random() < 0.12 * clutter:
                scenes.append(Scene(self._touching(source, other, placer)))
            else:
                scenes.append(Scene(self._layers(source, other, placer, clutter, twins)))
        return scenes

    def _with_strangers(self, scenes: list[Scene], members: Ints, placer: Placer) -> list[Scene]:
        """Replace some scenes by strangers, or by a minority that shares another object."""
        rng, count, chance = self.rng, len(scenes), self.rng.random()
        others = self._unlike(members, 1.3 * ALIKE)
        if chance >= 0.45 or not len(others):
            return scenes
        if chance < 0.07 and count >= 8:
            pool = np.intersect1d(self._similar(rng.choice(others)), others)
            minority = rng.permutation(pool)[: rng.integers(max(3, count // 6), count // 2)]
            doubt = 0.5 if len(minority) >= 3 else 1.0
            added = [Scene([placer.crop(i, doubt < 1)], stranger=doubt) for i in minority]
        else:
            strangers = rng.choice(others, rng.integers(1, max(1, count // 4) + 1))
            added = [Scene([placer.crop(i, False)], stranger=1.0) for i in strangers]
        return scenes[len(added) :] + added

    def _layers(
        self, source: int, other: int, placer: Placer, clutter: float, twins: bool = False
    ) -> list[Layer]:
        """Show the `source` image's object, perhaps in the `other` image or beside its object."""
        rng = self.rng
        if rng.random() < 0.22 * clutter:
            copies = rng.choice([1, 1, 1, 2, 3])
            reach = rng.uniform(0.1, 0.65) / np.sqrt(copies)
            pasted = [placer.paste(source, reach, True) for _ in range(copies)]
            return [placer.crop(other, False), *pasted]
        layers = [placer.crop(source, True)]
        if rng.random() < 0.28 * clutter:
            layers.append(placer.paste(other, rng.uniform(0.2, 0.6), False))
        if rng.random() < (0.45 if twins else 0.08 * clutter):
            # The same object again: in other colours it is a look-alike, like the other team.
            layers.append(placer.paste(source, rng.uniform(0.2, 0.6), True))
            if twins and rng.random() < 0.7:
                layers[-1].common, layers[-1].hue = False, rng.uniform(0.5, 1.5) * np.pi
        return layers

    def _touching(self, source: int, other: int, placer: Placer) -> list[Layer]:
        """One object over the upper part of the other, as a rider is on a bicycle."""
        rng, on_top = self.rng, bool(self.rng.random() < 0.35)
        under, over = (other, source) if on_top else (source, other)
        base = placer.crop(under, not on_top)
        left, top, right, bottom = self.bank.boxes[under]
        spot = (
            left + (right - left) * rng.uniform(0.2, 0.8),
            top + (bottom - top) * rng.uniform(-0.1, 0.5),
        )
        on_canvas = np.linalg.solve(base.warp[:, :2], spot - base.warp[:, 2]).clip(-0.7, 0.7)
        return [base, placer.paste(over, rng.uniform(0.3, 0.65), on_top, on_canvas)]
