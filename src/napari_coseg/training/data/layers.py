"""What a made-up image consists of, and where its layers are placed."""

from dataclasses import dataclass, replace

import numpy as np

from napari_coseg.arrays import Floats
from napari_coseg.training.data.bank import Bank
from napari_coseg.training.data.textures import Rng


@dataclass
class Layer:
    """One image of the bank as a background, or an object that is cut out of it."""

    source: int
    warp: Floats
    """(2, 3) from the canvas to the source, both in -1..1."""
    common: bool
    further: int = 0
    """The bits of the source's `FurtherObjects` to cut out, in place of its labelled object."""
    erased: bool = False
    """Whether a background's own object is painted out."""
    plain: Floats | None = None
    """A colour that nearly hides a background, as in a studio."""
    hue: float = 0.0
    shirt: Floats | None = None
    """A colour to dye the middle of the object."""
    bend: float = 0.0
    """How far a smooth random field displaces the layer, in halves of the canvas."""
    blur: float = 0.0
    """How much of it, from 0 to 1, is smeared sideways."""
    shadow: float = 0.0
    """Above 0, the object is not drawn, but darkens what lies below by this share."""

    def seen_by(self, camera: Floats) -> "Layer":
        """Return the layer after a (3, 3) map from the new canvas to the old one."""
        return replace(self, warp=self.warp @ camera)


@dataclass
class Scene:
    """One image: a background, and then objects from back to front."""

    layers: list[Layer]
    exposure: Floats | None = None
    """See `random_exposure`. None gives the image one of its own."""
    stranger: float = 0.0
    """1 if it lacks the group's object, and 0.5 if it belongs to a minority with another object."""


def random_exposure(rng: Rng) -> Floats:
    """Return saturation, gamma, gain, haze, noise and three factors of white balance."""
    saturation = rng.uniform(0.7, 1.3) * (rng.random() > 0.04)
    gain, haze, noise = rng.random(3)
    tone = saturation, rng.lognormal(0, 0.18), 0.75 + 0.4 * gain, 0.35 * haze**4, 0.04 * noise**6
    return np.concatenate([tone, rng.normal(1, 0.03, 3)])


@dataclass(frozen=True)
class Placer:
    """Places images of a bank at random on a canvas whose width over its height is `aspect`."""

    bank: Bank
    rng: Rng
    aspect: float

    def crop(
        self, source: int, common: bool, zoom: float | None = None, box: Floats | None = None
    ) -> Layer:
        """View a whole image around its object, or a `box`. A `zoom` above 1 mirrors it."""
        rng = self.rng
        if zoom is None:
            zoom = rng.uniform(1.1, 2.4) if rng.random() < 0.1 else rng.uniform(0.7, 1.05)
        box = self.bank.boxes[source] if box is None else box
        ratio = self.aspect / self.bank.aspect[source] * np.exp(rng.uniform(-0.15, 0.15))
        half = zoom * np.array([ratio, 1]) / max(ratio, 1) * max(ratio, 1 / ratio) ** 0.2
        centre = (box[:2] + box[2:]) / 2 + rng.uniform(-0.5, 0.5, 2) * half
        room = np.abs(1 - half)
        return Layer(source, self._warp(half, centre.clip(-room, room), 0.06), common)

    def paste(
        self,
        source: int,
        reach: float,
        common: bool,
        at: Floats | None = None,
        box: Floats | None = None,
    ) -> Layer:
        """Cut an object out, with its longer side about `reach` of the canvas, and lay it `at`."""
        box = self.bank.boxes[source] if box is None else box
        source_aspect = np.array([self.bank.aspect[source], 1])
        longer = ((box[2:] - box[:2]) / 2 * source_aspect).max()
        half = longer / reach * np.array([self.aspect, 1]) / np.sqrt(self.aspect) / source_aspect
        if at is None:
            at = self.rng.uniform(-0.8, 0.8, 2) * (1 - reach / 2)
        warp = self._warp(half, (box[:2] + box[2:]) / 2, 0.15)
        warp[:, 2] -= warp[:, :2] @ at
        return Layer(source, warp, common)

    def shadow(self, layer: Layer, darkness: float) -> Layer:
        """Return the shadow that a pasted object casts on the ground, a little below itself."""
        left, top, right, bottom = self.bank.boxes[layer.source]
        foot = np.array([(left + right) / 2, bottom - self.rng.uniform(0, 0.15) * (bottom - top)])
        slant, flatness = self.rng.normal(0, 1.5), self.rng.uniform(2, 6)
        flatten = np.array([[self.rng.uniform(0.85, 1), slant], [0, flatness]])
        middle = np.array([foot[0], (top + bottom) / 2])
        warp = flatten @ layer.warp
        warp[:, 2] += middle - flatten @ foot
        return replace(layer, warp=warp, shadow=max(darkness, 0.01), blur=1.0)

    def backdrop(self) -> Layer:
        """Return a nearly plain background."""
        rng = self.rng
        layer = self.crop(int(rng.integers(len(self.bank.classes))), False)
        colour = rng.beta(0.6, 0.4) + rng.normal(0, rng.choice([0.01, 0.2]), 3)
        return replace(layer, erased=True, plain=colour.clip(0, 1))

    def _warp(self, half: Floats, centre: Floats, tilt: float) -> Floats:
        angle, mirror = self.rng.normal(0, tilt), 1 - 2 * self.rng.integers(2)
        cos, sin = np.cos(angle), np.sin(angle)
        turn = np.array([[mirror * cos, -sin / self.aspect], [mirror * sin * self.aspect, cos]])
        return np.column_stack([half[:, None] * turn, centre])
