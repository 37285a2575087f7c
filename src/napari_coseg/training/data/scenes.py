"""Make up groups of images from a bank: crops, pasted objects, distractors and strangers."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from napari_coseg.arrays import Floats, Ints
from napari_coseg.training.data.bank import Bank

_PASTES = 3
_KINDS = {"class": 0.33, "similar": 0.3, "same": 0.22, "unrelated": 0.15}
_UNLIKE = 0.2
"""Objects less alike than this are taken to be of different kinds."""


class Batch(NamedTuple):
    """Images of several groups, one group after the other. All values are in 0..1."""

    images: Tensor
    """(B, 3, Y, X)"""
    salient: Tensor
    """(B, 1, Y, X) every object."""
    common: Tensor
    """(B, 1, Y, X) the objects that the group shares."""
    member: Tensor
    """(B,) 0 for a stranger, which is there only to mislead the others."""


@dataclass
class Layer:
    """One image of the bank, or its object, placed on the canvas."""

    source: int
    warp: Floats
    """(2, 3) from the canvas to the source, both in -1..1."""
    common: bool
    hue: float = 0.0
    shirt: Floats | None = None
    """A colour to dye the middle of the object."""


class Scenes:
    """A seeded source of training batches. `clutter` scales how often objects are pasted."""

    def __init__(self, bank: Bank, seed: int, clutter: float = 1.0) -> None:
        self.bank, self.clutter = bank, clutter
        self.rng = np.random.default_rng(seed)
        self._neighbours = np.argsort(-bank.likeness, axis=1)[:, :16]

    def batch(self, groups: int, size: int, shape: tuple[int, int]) -> Batch:
        """Return `groups` groups of `size` images of the given height and width."""
        aspect = shape[1] / shape[0]
        scenes = [scene for _ in range(groups) for scene in self._group(size, aspect)]
        return self._render(scenes, shape)

    def pair(self, source: int, shape: tuple[int, int]) -> tuple[tuple[int, int], Batch]:
        """Return a scene of one image's object, and the unlike image that may intrude, or -1."""
        rng, aspect, others = self.rng, shape[1] / shape[0], self._unlike(np.array([source]))
        kind = self.bank.classes[source]
        if kind >= 0 and rng.random() < 0.3:  # Of another class, however alike.
            others = np.flatnonzero((self.bank.classes >= 0) & (self.bank.classes != kind))
        other = int(rng.choice(others)) if len(others) else -1
        if other >= 0 and rng.random() < 0.2 * self.clutter:
            layers = self._touching(source, other, aspect)
        else:
            layers = self._scene(
                source, np.array([other]), aspect, self.clutter * (other >= 0), False
            )
        if len(layers) == 1 and rng.random() < 0.12:  # A close-up, in which it may fill the frame.
            layers[0].warp[:, :2] *= rng.uniform(0.4, 0.7)
        return (source, other), self._render([layers], shape)

    def studio(self, source: int, shape: tuple[int, int]) -> tuple[tuple[int, int], Batch]:
        """Return a scene as `pair` does: an object or its silhouette, on a plain ground."""
        rng = self.rng
        layer = self._paste(source, shape[1] / shape[0], rng.uniform(0.25, 0.9), True)
        pixels = self._draw([layer], shape, "zeros")[0]
        alpha = (2 * pixels[:, 3:] - 0.7).clamp(0, 1)

        def noise(rows: int, columns: int, amount: float) -> Tensor:
            values = self._tensor(amount * rng.normal(size=(1, rng.choice([1, 3]), rows, columns)))
            return F.interpolate(values, shape, mode="bilinear")

        colour = self._tensor(rng.beta(0.6, 0.6, (1, rng.choice([1, 3]), 1, 1)))
        ground = (colour + noise(2, 2, 0.15 * rng.random() ** 2)).expand(-1, 3, -1, -1)
        thing = pixels[:, :3]
        if rng.random() < 0.2:
            thing = (colour + self._tensor(rng.uniform(0.25, 0.75, (1, 3, 1, 1)))) % 1
        coarse = rng.uniform(1, 4)
        grain = noise(round(shape[0] / coarse), round(shape[1] / coarse), 0.06 * rng.random() ** 2)
        image = (ground + alpha * (thing - ground) + grain).clamp(0, 1)
        return (source, -1), Batch(image, alpha, alpha, alpha.new_ones(1))

    def pool(self) -> Ints | None:
        """Return images whose objects could make a group, or None for a group of unrelated ones."""
        kind = self._kind()
        return None if kind == "unrelated" else self._pool(kind)[1]

    def _kind(self) -> str:
        return str(self.rng.choice(list(_KINDS), p=list(_KINDS.values())))

    def _unlike(self, members: Ints) -> Ints:
        classes = self.bank.classes
        others = np.flatnonzero(self.bank.likeness[members].max(0) < _UNLIKE)
        return others[(classes[others] < 0) | ~np.isin(classes[others], classes[members])]

    def _group(self, size: int, aspect: float) -> list[list[Layer]]:
        rng, kind, everything = self.rng, self._kind(), len(self.bank.classes)
        if kind == "unrelated":
            return [[self._crop(i, aspect, True)] for i in rng.choice(everything, size)]
        members = np.resize(rng.permutation(self._pool(kind)[1]), size)
        others = self._unlike(members)
        # With two images a distractor is hard to tell; groups also differ in how busy they are.
        clutter = self.clutter * rng.choice([0.3, 1.0, 1.5]) if len(others) else 0.0
        twins = kind == "same" and rng.random() < 0.35
        return [self._scene(i, others, aspect, clutter, twins) for i in members]

    def _pool(self, kind: str) -> tuple[int, Ints]:
        """Return an image, and those of its class, those similar to it, or just that one."""
        rng, bank, everything = self.rng, self.bank, np.arange(len(self.bank.classes))
        suitable = everything[(bank.classes >= 0) == (kind == "class")]
        first = rng.choice(suitable if len(suitable) else everything)
        if kind == "class":
            pool = everything[bank.classes == bank.classes[first]]
        elif kind == "similar":
            pool = self._neighbours[first]
            pool = pool[bank.likeness[first, pool] >= min(0.35, bank.likeness[first, first])]
        else:
            pool = np.array([first])
        return first, pool

    def _scene(
        self, source: int, others: Ints, aspect: float, clutter: float, twins: bool
    ) -> list[Layer]:
        rng = self.rng
        if rng.random() < 0.04 * clutter:
            return [self._crop(rng.choice(others), aspect, False)]
        if rng.random() < 0.2 * clutter:
            base = self._crop(rng.choice(others), aspect, False)
            copies = rng.choice([1, 1, 2, 3])
            reach = rng.uniform(0.1, 0.7) / np.sqrt(copies)
            return [base] + [self._paste(source, aspect, reach, True) for _ in range(copies)]
        layers = [self._crop(source, aspect, True)]
        if rng.random() < 0.3 * clutter:
            layers.append(self._paste(rng.choice(others), aspect, rng.uniform(0.2, 0.55), False))
        if rng.random() < (0.45 if twins else 0.1 * clutter):
            # The same object again: in other colours it is a look-alike, like the other team.
            layers.append(self._paste(source, aspect, rng.uniform(0.2, 0.6), True))
            if twins and rng.random() < 0.7:
                layers[-1].common, layers[-1].hue = False, rng.uniform(0.5, 1.5) * np.pi
        return layers

    def _touching(self, source: int, other: int, aspect: float) -> list[Layer]:
        """One object over the upper part of the other, as a rider is on a bicycle."""
        rng, on_top = self.rng, bool(self.rng.random() < 0.35)
        under, over = (other, source) if on_top else (source, other)
        base = self._crop(under, aspect, not on_top)
        pasted = self._paste(over, aspect, rng.uniform(0.3, 0.65), on_top)
        left, top, right, bottom = self.bank.boxes[under]
        spot = (
            left + (right - left) * rng.uniform(0.2, 0.8),
            top + (bottom - top) * rng.uniform(-0.1, 0.5),
        )
        on_canvas = np.linalg.solve(base.warp[:, :2], spot - base.warp[:, 2]).clip(-0.7, 0.7)
        middle = self.bank.boxes[over].reshape(2, 2).mean(0)
        pasted.warp[:, 2] = middle - pasted.warp[:, :2] @ on_canvas
        return [base, pasted]

    def _crop(self, source: int, aspect: float, common: bool) -> Layer:
        """A view of a whole image. Zooming out mirrors it, which gives several small objects."""
        rng = self.rng
        zoom = rng.uniform(1.1, 2.4) if rng.random() < 0.15 else rng.uniform(0.65, 1.05)
        ratio = aspect / self.bank.aspect[source] * np.exp(rng.uniform(-0.15, 0.15))
        half = zoom * np.array([ratio, 1]) / max(ratio, 1) * max(ratio, 1 / ratio) ** 0.2
        centre = self.bank.boxes[source].reshape(2, 2).mean(0) + rng.uniform(-0.5, 0.5, 2) * half
        room = np.abs(1 - half)
        return Layer(source, self._warp(half, aspect, centre.clip(-room, room), 0.06), common)

    def _paste(self, source: int, aspect: float, reach: float, common: bool) -> Layer:
        """An object cut out, its longer side about `reach` of the canvas."""
        low, high = self.bank.boxes[source].reshape(2, 2)
        source_aspect = np.array([self.bank.aspect[source], 1])
        longer = ((high - low) / 2 * source_aspect).max()
        half = longer / reach * np.array([aspect, 1]) / np.sqrt(aspect) / source_aspect
        centre = (low + high) / 2 + self.rng.uniform(-0.8, 0.8, 2) * half * (1 - reach / 2)
        return Layer(source, self._warp(half, aspect, centre, 0.15), common)

    def _warp(self, half: Floats, aspect: float, centre: Floats, tilt: float) -> Floats:
        angle = self.rng.normal(0, tilt)
        cos, sin = np.cos(angle), np.sin(angle)
        turn = np.array([[cos, -sin / aspect], [sin * aspect, cos]]) * [self.rng.choice([-1, 1]), 1]
        return np.column_stack([half[:, None] * turn, centre])

    def _render(self, scenes: list[list[Layer]], shape: tuple[int, int]) -> Batch:
        pixels, is_common = self._draw([scene[0] for scene in scenes], shape, "reflection")
        images, salient = pixels[:, :3], pixels[:, 3:]
        common = salient * is_common
        for depth in range(1, _PASTES + 1):
            rows = [row for row, scene in enumerate(scenes) if len(scene) > depth]
            if not rows:
                break
            pixels, is_common = self._draw([scenes[row][depth] for row in rows], shape, "zeros")
            alpha = (2 * pixels[:, 3:] - 0.7).clamp(0, 1)
            at = torch.tensor(rows).to(alpha.device, non_blocking=True)
            images[at] = images[at].lerp(pixels[:, :3], alpha)
            salient[at] = salient[at].maximum(alpha)
            common[at] = common[at] * (1 - alpha) + alpha * is_common
        member = self._tensor([any(layer.common for layer in scene) for scene in scenes])
        return Batch(self._develop(images), salient, common, member)

    def _draw(
        self, layers: list[Layer], shape: tuple[int, int], outside: str
    ) -> tuple[Tensor, Tensor]:
        warps = self._tensor([layer.warp for layer in layers])
        grid = F.affine_grid(warps, [len(layers), 4, *shape], align_corners=False)
        sources = self.bank.pixels[self._tensor([layer.source for layer in layers]).long()] / 255
        pixels = F.grid_sample(sources, grid, padding_mode=outside, align_corners=False)
        turns = self._tensor([_hue_turn(layer.hue) for layer in layers])
        inverted = self._tensor([layer.hue > np.pi for layer in layers])[:, None, None, None]
        colours = torch.einsum("bij,bjyx->biyx", turns, pixels[:, :3])
        pixels[:, :3] = colours + inverted * (1 - 2 * colours.mean(1, keepdim=True))
        return pixels, self._tensor([layer.common for layer in layers])[:, None, None, None]

    def _develop(self, images: Tensor) -> Tensor:
        """Vary exposure, contrast, white balance and saturation, as cameras do."""
        rng, count = self.rng, len(images)
        saturation = rng.uniform(0.7, 1.3, count) * (rng.random(count) > 0.04)
        gamma, gain, haze = rng.lognormal(0, 0.18, count), *rng.uniform(0, 1, (2, count))
        values = self._tensor([saturation, gamma, 0.75 + 0.4 * gain, 0.35 * haze**4])
        saturation_t, gamma_t, gain_t, haze_t = values[..., None, None, None]
        balance = self._tensor(rng.normal(1, 0.03, (count, 3, 1, 1)))
        grey = images.mean(1, keepdim=True)
        images = (grey + saturation_t * (images - grey)).clamp(0, 1) ** gamma_t * gain_t * balance
        return (images + haze_t * (0.6 - images)).clamp(0, 1)

    def _tensor(self, values: object) -> Tensor:
        array = np.array(values, np.float32)
        return torch.from_numpy(array).to(self.bank.pixels.device, non_blocking=True)


def _hue_turn(angle: float) -> Floats:
    """Return the matrix that turns RGB about the grey axis."""
    cross = np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]]) / np.sqrt(3)
    turn: Floats = np.eye(3) + np.sin(angle) * cross + (1 - np.cos(angle)) * cross @ cross
    return turn
