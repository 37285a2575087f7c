"""Draw made-up scenes and their masks, many at once, on the device."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from napari_coseg.arrays import Floats, Shape
from napari_coseg.training.data.bank import SIDE, Bank
from napari_coseg.training.data.layers import Layer, Scene, random_exposure
from napari_coseg.training.data.textures import Rng

FURTHER_SALIENCY = 0.6
"""How salient an object counts that was not its photo's subject."""
_BEND_CELLS = 7, 9


class Batch(NamedTuple):
    """Images of several groups, one group after the other. All values are in 0..1."""

    images: Tensor
    """(B, 3, Y, X)"""
    salient: Tensor
    """(B, 1, Y, X) every object."""
    common: Tensor
    """(B, 1, Y, X) the objects that the group shares."""
    stranger: Tensor
    """(B,) as in `Scene`."""

    @property
    def member(self) -> Tensor:
        """(B,) 0 for a stranger, whose mask does not count."""
        return (self.stranger < 1).float()


@dataclass(frozen=True)
class Renderer:
    """Draws on a canvas of one shape."""

    bank: Bank
    rng: Rng
    shape: Shape
    further: Tensor | None = None
    """The bank's `FurtherObjects.bits`."""

    def render(self, scenes: Sequence[Scene]) -> Batch:
        """Lay each scene's objects over its background, and expose the result."""
        backgrounds = [scene.layers[0] for scene in scenes]
        pixels = self.draw(backgrounds, "reflection")
        images, labelled = pixels[:, :3], pixels[:, 3:4]
        common = labelled * self._each([layer.common for layer in backgrounds])
        salient = labelled.maximum(FURTHER_SALIENCY * pixels[:, 4:])
        for depth in range(1, max(len(scene.layers) for scene in scenes)):
            rows = [row for row, scene in enumerate(scenes) if len(scene.layers) > depth]
            layers, at = [scenes[row].layers[depth] for row in rows], self.tensor(rows).long()
            pixels = self.draw(layers, "zeros")
            cover = (2 * pixels[:, 3:4] - 0.7).clamp(0, 1)
            shadow = self._each([layer.shadow for layer in layers])
            alpha = cover * (shadow == 0)
            saliency = self._each([FURTHER_SALIENCY if one.further else 1 for one in layers])
            images[at] = images[at].lerp(pixels[:, :3], alpha) * (1 - shadow * _softened(cover))
            salient[at] = salient[at].lerp(saliency, alpha)
            common[at] = common[at].lerp(self._each([layer.common for layer in layers]), alpha)
        exposures = [
            random_exposure(self.rng) if s.exposure is None else s.exposure for s in scenes
        ]
        strangers = self.tensor([scene.stranger for scene in scenes])
        return Batch(self._exposed(images, exposures), salient, common, strangers)

    def draw(self, layers: Sequence[Layer], outside: str) -> Tensor:
        """Return (B, 5, Y, X): the layers' colours, their objects, and all further objects."""
        grid = self._grid(layers)
        pixels = F.grid_sample(self._sources(layers), grid, "bilinear", outside, False)
        if any(layer.hue for layer in layers):
            pixels[:, :3] = self._recoloured(pixels[:, :3], layers)
        if any(layer.shirt is not None for layer in layers):
            pixels[:, :3] = self._dyed(pixels, grid, layers)
        if any(layer.blur for layer in layers):
            smeared = F.avg_pool2d(pixels, (1, 5), 1, (0, 2), count_include_pad=False)
            pixels = pixels.lerp(smeared, self._each([layer.blur for layer in layers]))
        return pixels

    def tensor(self, values: object) -> Tensor:
        """Return numbers as float32 on the bank's device."""
        array = np.array(values, np.float32)
        return torch.from_numpy(array).to(self.bank.pixels.device, non_blocking=True)

    def _each(self, values: Sequence[float]) -> Tensor:
        return self.tensor(values)[:, None, None, None]

    def _grid(self, layers: Sequence[Layer]) -> Tensor:
        """Return (B, Y, X, 2): where in its source each pixel of a layer lies."""
        warps = np.array([layer.warp for layer in layers])
        bends = np.array([layer.bend for layer in layers])[:, None, None, None]
        y, x = np.meshgrid(*(np.linspace(-1, 1, n) for n in _BEND_CELLS), indexing="ij")
        places = np.stack([x, y]) + bends * self.rng.normal(size=(len(layers), 2, *_BEND_CELLS))
        coarse = np.einsum("bij,bjyx->biyx", warps[..., :2], places) + warps[..., 2, None, None]
        fine = F.interpolate(self.tensor(coarse), self.shape, mode="bilinear", align_corners=True)
        return fine.movedim(1, 3)

    def _sources(self, layers: Sequence[Layer]) -> Tensor:
        chosen = self.tensor([layer.source for layer in layers]).long()
        sources = F.pad(self.bank.pixels[chosen], (0, 0, 0, 0, 0, 1)) / 255
        if self.further is not None:
            bits, wanted = self.further[chosen, None], self._each([x.further for x in layers])
            sources[:, 4:] = bits > 0
            sources[:, 3:4] = torch.where(wanted > 0, (bits & wanted.byte()) > 0, sources[:, 3:4])
        erased = [row for row, layer in enumerate(layers) if layer.erased]
        if erased:
            at = self.tensor(erased).long()
            sources[at] = _without_object(sources[at])
        for row, layer in enumerate(layers):
            if layer.plain is not None:
                shading = F.interpolate(
                    F.avg_pool2d(sources[None, row, :1], 112), SIDE, mode="bicubic"
                )
                sources[row, :3] = self.tensor(layer.plain)[:, None, None] + 0.2 * shading[0] - 0.1
                sources[row, 3:] = 0
        return sources

    def _recoloured(self, colours: Tensor, layers: Sequence[Layer]) -> Tensor:
        turns = self.tensor([_hue_turn(layer.hue) for layer in layers])
        inverted = self._each([layer.hue > np.pi for layer in layers])
        colours = torch.einsum("bij,bjyx->biyx", turns, colours)
        return colours + inverted * (1 - 2 * colours.mean(1, keepdim=True))

    def _dyed(self, pixels: Tensor, grid: Tensor, layers: Sequence[Layer]) -> Tensor:
        y = 1 - ((grid[:, None, :, :, 1] + 1) % 4 - 2).abs()  # Mirrored, as the image is.
        boxes = self.tensor(self.bank.boxes[[layer.source for layer in layers]])
        _, top, _, bottom = boxes.T[..., None, None, None]
        down = (y - top) / (bottom - top)
        is_dyed = self._each([layer.shirt is not None for layer in layers])
        cover = pixels[:, 3:4] * is_dyed * torch.sigmoid(60 * (0.27 - (down - 0.48).abs()))
        shirts = self.tensor([np.zeros(3) if x.shirt is None else x.shirt for x in layers])
        light = pixels[:, :3].mean(1, keepdim=True)
        usual = (light * cover).sum((2, 3), True) / (cover.sum((2, 3), True) + 1)
        colours = (shirts[..., None, None] + 0.7 * (light - usual)).clamp(0, 1)
        return pixels[:, :3].lerp(colours, cover)

    def _exposed(self, images: Tensor, exposures: Sequence[Floats]) -> Tensor:
        values = self.tensor(exposures)[..., None, None]
        saturation, gamma, gain, haze, noise, balance = values.split([1, 1, 1, 1, 1, 3], 1)
        grey = images.mean(1, keepdim=True)
        images = (grey + saturation * (images - grey)).clamp(0, 1) ** gamma * gain * balance
        generator = torch.Generator(images.device).manual_seed(int(self.rng.integers(2**62)))
        grain = torch.randn(grey.shape, generator=generator, device=images.device)
        return (images + haze * (0.6 - images) + noise * grain).clamp(0, 1)


def _softened(cover: Tensor) -> Tensor:
    return F.avg_pool2d(F.avg_pool2d(cover, (7, 1), 1, (3, 0)), (1, 7), 1, (0, 3))


def _without_object(sources: Tensor) -> Tensor:
    """Fill each object's place with the colours around it and texture from elsewhere."""
    small = F.avg_pool2d(sources, 8)
    hole = F.max_pool2d((small[:, 3:4] > 0).float(), 3, 1, 1)
    known = torch.cat([small[:, :3], torch.ones_like(hole)], 1) * (1 - hole)
    near = F.avg_pool2d(F.avg_pool2d(known, 7, 1, 3), 7, 1, 3)
    spread = near + 0.02 * known.mean((2, 3), keepdim=True)
    smooth = spread[:, :3] / spread[:, 3:].clamp(min=1e-6)
    smooth, hole = (F.interpolate(part, SIDE, mode="bilinear") for part in (smooth, hole))
    texture = ((sources[:, :3] - smooth) * (1 - hole)).roll(SIDE // 2, 3)
    colours = sources[:, :3].lerp(smooth + texture, hole)
    return torch.cat([colours, torch.zeros_like(hole), sources[:, 4:] * (1 - hole)], 1)


def _hue_turn(angle: float) -> Floats:
    """Return the matrix that turns RGB about the grey axis."""
    cross = np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]]) / np.sqrt(3)
    turn: Floats = np.eye(3) + np.sin(angle) * cross + (1 - np.cos(angle)) * cross @ cross
    return turn
