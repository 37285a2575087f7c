"""Generated microscopy: objects of many shapes under many kinds of contrast."""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from napari_coseg.arrays import Array, Floats, Ints
from napari_coseg.training.data import field_layouts as layouts
from napari_coseg.training.data.field_targets import geometry
from napari_coseg.training.data.textures import (
    SIDE,
    Rng,
    blur,
    clouds,
    fibres,
    granules,
    log_uniform,
    sometimes,
)

_EMPTY_SHARE, _LOPSIDED_SHARE = 0.045, 0.12


class Specimen:
    """A field's objects, and the maps of their parts from which images are rendered."""

    def __init__(self, rng: Rng, labels: Ints, radius: float) -> None:
        self.rng, self.labels, self.radius = rng, labels, radius
        self.inside = (labels > 0).astype(np.float32)
        self.distance, self.depth, _, _ = geometry(labels)
        self.smooth_depth = blur(self.depth, 0.15 * radius)
        self.grain = max(0.8, radius * log_uniform(rng, 0.04, 0.16))
        """The size of granules."""

    def each(self, spread: float) -> Floats:
        """Return a map with a random factor for each object."""
        factors = self.rng.lognormal(0, spread, self.labels.max() + 1)
        return factors.astype(np.float32)[self.labels]

    def some(self, share: float) -> Floats:
        """Return a map that is 1 on a random share of the objects."""
        return (self.rng.random(self.labels.max() + 1) < share)[self.labels] * self.inside

    def dome(self) -> Floats:
        """Return a thickness in 0..1, between that of a disc and that of a sphere."""
        rise = np.minimum(self.depth / self.rng.uniform(0.15, 1), 1)
        edge = min(1, self.rng.uniform(0.2, 1.2))
        return (edge + (1 - edge) * np.sqrt(rise * (2 - rise))) * self.inside

    def rim(self, width: float) -> Floats:
        """Return a map that is 1 on each object's outline, and fades inwards."""
        return np.exp(-(((self.distance - 0.5) / max(width, 0.7)) ** 2)) * self.inside

    def nucleus(self) -> Floats:
        """Return a map in 0..1 of a nucleus near the middle of each object."""
        depth = self.smooth_depth + 0.05 * clouds(self.rng, 0.6 * self.radius)
        return (14 * (depth - self.rng.uniform(0.42, 0.66))).clip(0, 1) * self.inside

    def texture(self, most: float) -> Floats:
        """Return a factor around 1 that is mottled at a fine and at a coarse scale."""
        fine, coarse = self.rng.uniform(0, most, 2).tolist()
        rng = self.rng
        return np.exp(fine * clouds(rng, self.grain) + coarse * clouds(rng, 0.45 * self.radius))


def _haze(specimen: Specimen, light: Floats) -> Floats:
    """Add light from out of focus, and a background that is not quite even."""
    rng, radius = specimen.rng, specimen.radius
    glow = sometimes(rng, 0.6, 0, 0.7) * blur(light, radius * rng.uniform(0.3, 1.5))
    ground = sometimes(rng, 0.5, 0, 0.08) * np.abs(clouds(rng, radius * rng.uniform(1, 6)))
    return 0.05 + 0.4 * (light + glow + ground)


def _stained_nuclei(specimen: Specimen) -> Floats:
    rng, radius = specimen.rng, specimen.radius
    light = specimen.dome() * specimen.texture(0.35)
    nucleoli = granules(rng, 0.3 * radius, rng.uniform(0.6, 1.3)) * (specimen.depth > 0.25)
    light *= 1 - sometimes(rng, 0.4, 0.3, 0.9) * nucleoli
    light *= 1 + sometimes(rng, 0.3, 0.5, 3) * granules(rng, specimen.grain)
    light += sometimes(rng, 0.15, 0.3, 1.2) * specimen.rim(0.15 * radius)
    light *= specimen.each(rng.uniform(0.1, 0.9))
    cytoplasm = blur(specimen.inside, radius) * specimen.texture(0.5) * (1 - specimen.inside)
    image = _haze(specimen, light + sometimes(rng, 0.3, 0.05, 0.4) * cytoplasm)
    return image[..., None] * rng.random(3) if rng.random() < 0.2 else image


def _stained_cells(specimen: Specimen) -> Floats:
    rng, radius, nucleus = specimen.rng, specimen.radius, specimen.nucleus()
    thinnest = log_uniform(rng, 0.08, 0.9)
    body = thinnest + (1 - thinnest) * specimen.smooth_depth ** rng.uniform(0.8, 2.5)
    light = body * specimen.inside * specimen.texture(0.4)
    light *= np.exp(sometimes(rng, 0.3, 0.1, 0.4) * fibres(rng, 1.5 * specimen.grain))
    light *= 1 + sometimes(rng, 0.4, 0.5, 2.5) * granules(rng, specimen.grain)
    light *= 1 + rng.uniform(-0.9, 0.9) * nucleus
    light *= specimen.each(rng.uniform(0.1, 0.7))
    if rng.random() < 0.25:  # A membrane stain.
        light = rng.uniform(0.1, 0.6) * light + specimen.rim(0.1 * radius) * specimen.texture(0.4)
    else:
        light *= 1 - rng.uniform(0, 0.6) * specimen.rim(0.1 * radius)
    image = _haze(specimen, light)
    if rng.random() < 0.65:
        return image
    colours = rng.permutation(np.eye(3)) + 0.3 * rng.random((3, 3)) ** 3
    second = 0.4 * nucleus * specimen.each(0.3) * specimen.texture(0.2)
    return image[..., None] * colours[0] + second[..., None] * colours[1]


def _optical_path(specimen: Specimen) -> Floats:
    """Return how much a transparent, adherent cell delays the light."""
    rng, radius, nucleus = specimen.rng, specimen.radius, specimen.nucleus()
    body = specimen.smooth_depth ** rng.uniform(0.8, 2.2)
    lamella = (rng.uniform(0.12, 0.7) + rng.uniform(0.05, 0.3) * clouds(rng, radius)).clip(0.05)
    path = lamella + rng.uniform(0.3, 1.5) * body * specimen.each(0.35)
    organelles = (0.2 + body) * (1 - 0.8 * nucleus)
    path += rng.uniform(0.03, 0.25) * clouds(rng, specimen.grain) * organelles
    path += rng.uniform(-0.3, 0.9) * granules(rng, specimen.grain) * organelles
    path += nucleus * (rng.uniform(-0.3, 0.1) + 0.6 * granules(rng, 0.18 * radius, 1.1))
    ruffles = specimen.rim(0.15 * radius) * granules(rng, 0.5 * radius, 0.4)
    path += sometimes(rng, 0.6, 0.1, 0.8) * ruffles
    return path * specimen.inside * (1 - rng.uniform(0, 0.5) * specimen.rim(0.08 * radius))


def _phase_contrast(specimen: Specimen) -> Floats:
    """Thin cells show only as a dark rim, a halo and a grain; thick ones shine."""
    rng, radius, path = specimen.rng, specimen.radius, _optical_path(specimen)
    halo = max(1.2, radius * log_uniform(rng, 0.1, 0.7))
    relief = blur(path, halo) - path
    relief += np.maximum(relief, 0) ** 2 * rng.uniform(0, 6) - rng.uniform(-0.05, 0.2) * path
    thick = specimen.some(rng.random() ** 4) * (specimen.smooth_depth > rng.uniform(0, 0.35))
    core = blur(thick, 0.3 * radius) ** 3
    relief += rng.uniform(0.5, 1.5) * (blur(thick, 0.08 * radius) - rng.uniform(0, 1.1) * core)
    return 0.45 + 0.28 * np.tanh(rng.uniform(0.6, 2) * relief) + 0.004 * clouds(rng, 25)


def _dark_phase(specimen: Specimen) -> Floats:
    """Bacteria and yeast in phase contrast: dark bodies, and a halo around the colony."""
    rng, radius = specimen.rng, specimen.radius
    path = specimen.dome() * specimen.texture(0.1) * specimen.each(0.1)
    path *= 1 - rng.uniform(0.1, 0.7) * specimen.rim(0.25 * radius)
    halo = rng.uniform(0.2, 1.1) * blur(path, radius * rng.uniform(0.8, 3))
    return 0.5 + 0.3 * (halo - blur(path, radius * rng.uniform(0.05, 0.3)))


def _relief(specimen: Specimen) -> Floats:
    """Differential interference contrast, or transparent objects a little out of focus."""
    rng, radius = specimen.rng, specimen.radius
    is_adherent = rng.random() < 0.6
    path = _optical_path(specimen) if is_adherent else specimen.dome() * specimen.texture(0.15)
    focus = max(0.6, radius * log_uniform(rng, 0.03, 0.15))
    smooth, turn = blur(path, focus), 7 * rng.random()
    down, across = (focus * slope for slope in np.gradient(smooth))
    shadow = np.cos(turn) * down + np.sin(turn) * across
    if rng.random() < 0.45:
        return 0.55 + 0.5 * shadow + rng.uniform(-0.03, 0.03) * smooth
    rings = rng.choice([-1, 1]) * (smooth - blur(smooth, 1.6 * focus))
    edges = rng.uniform(0, 0.6) * np.hypot(down, across)
    return 0.55 + 0.7 * rings - edges + rng.uniform(0, 0.2) * shadow - rng.uniform(0, 0.05) * path


def _absorbing(specimen: Specimen) -> Floats:
    rng = specimen.rng
    density = specimen.dome() * specimen.texture(0.3) * specimen.each(rng.uniform(0.05, 0.4))
    return 0.85 * np.exp(-rng.uniform(0.15, 1.8) * density)


def _cysts(specimen: Specimen) -> Floats:
    """Hollow or lumpy bodies with a dark wall, among the shadows of others out of focus."""
    rng, radius = specimen.rng, specimen.radius
    wall = specimen.rim(radius * log_uniform(rng, 0.05, 0.35)) * specimen.texture(0.35)
    lumen = specimen.dome() * specimen.texture(0.5) * specimen.each(0.8)
    density = rng.uniform(0.3, 1.2) * wall * specimen.each(0.3) + rng.uniform(-0.08, 0.4) * lumen
    shadows = blur(np.rot90(specimen.inside), radius * rng.uniform(0.45, 1))
    density += sometimes(rng, 0.6, 0.05, 0.35) * shadows + 0.03 * clouds(rng, 3 * radius)
    return 0.7 * np.exp(-density) + sometimes(rng, 0.5, 0, 0.2) * blur(wall, 0.25 * radius)


def _histology(specimen: Specimen) -> Floats:
    """Nuclei in one dye, within tissue in another."""
    rng, radius = specimen.rng, specimen.radius
    chromatin = specimen.dome() * specimen.texture(0.35)
    chromatin *= 1 - rng.uniform(0, 0.65) * specimen.some(rng.random()) * (specimen.depth > 0.25)
    chromatin += rng.uniform(0, 0.5) * granules(rng, 0.25 * radius) * specimen.inside
    chromatin *= specimen.each(rng.uniform(0.1, 0.4))
    tissue = blur(clouds(rng, radius * rng.uniform(0.7, 4)) > rng.normal(-0.7, 0.7), 1.2)
    tissue *= specimen.texture(0.35) * np.exp(rng.uniform(0, 0.45) * fibres(rng, 0.3 * radius + 1))
    tissue += sometimes(rng, 0.5, 0, 1.5) * blur(specimen.inside, radius)
    haematoxylin = np.abs(rng.normal([0.65, 0.75, 0.3], 0.12)) * rng.uniform(0.6, 2)
    dye = haematoxylin if rng.random() < 0.8 else rng.uniform(0.3, 1.6, 3)
    counterstain = np.abs(rng.normal([0.2, 0.7, 0.3], 0.17)) * rng.uniform(0.1, 0.8)
    tissue *= 1 - 0.6 * specimen.inside
    return 0.92 * np.exp(-chromatin[..., None] * dye - tissue[..., None] * counterstain)


def _pigment(specimen: Specimen) -> Floats:
    """Opaque things of any colour on a ground of another: colonies, seeds, beads."""
    rng = specimen.rng
    ground, colour = rng.uniform(0.05, 0.9, (2, 3))
    if rng.random() < 0.4:
        ground, colour = ground[:1].repeat(3), colour[:1].repeat(3)
    if np.abs(colour - ground).max() < 0.2:
        colour = np.where(ground < 0.5, ground + 0.3, ground - 0.3)
    cover = specimen.dome() * specimen.texture(0.15) * specimen.each(0.15)
    cover *= 1 - sometimes(rng, 0.25, 0.3, 0.8) * specimen.smooth_depth**2
    lit = sometimes(rng, 0.5, 0, 0.6) * specimen.radius * np.gradient(specimen.smooth_depth)[0]
    rough = 1 + 0.08 * rng.random() ** 2 * clouds(rng, rng.uniform(1.2, 8)) + 0.4 * lit
    return (ground + (colour - ground) * cover[..., None]) * rough[..., None]


class _Modality(NamedTuple):
    share: float
    render: Callable[[Specimen], Array]
    layouts: tuple[layouts.Layout, ...]


_CELLS = (*3 * [layouts.spread_cells], layouts.branched_cells, layouts.sheet)
_RODS = (layouts.rods, layouts.rod_colony)
_MODALITIES = (
    _Modality(0.14, _stained_nuclei, (*4 * [layouts.nuclei], layouts.sheet, *_RODS)),
    _Modality(0.14, _stained_cells, (*_CELLS, layouts.sheet, layouts.nuclei)),
    _Modality(0.23, _phase_contrast, (*_CELLS, *_CELLS, layouts.nuclei)),
    _Modality(0.08, _dark_phase, (*_RODS, layouts.rod_colony, layouts.nuclei)),
    _Modality(0.12, _relief, (*_CELLS, *_RODS, layouts.nuclei, layouts.nuclei, layouts.worms)),
    _Modality(0.08, _absorbing, (layouts.drops, layouts.rods, layouts.worms, layouts.worms)),
    _Modality(0.08, _cysts, (layouts.drops, layouts.drops, layouts.nuclei)),
    _Modality(0.06, _histology, (layouts.nuclei,)),
    _Modality(0.07, _pigment, (layouts.drops, layouts.nuclei, layouts.grains, layouts.rods)),
)


def generate(rng: Rng, width: float) -> tuple[Floats, Ints]:
    """Return a noiseless (SIDE, SIDE, 3) field of about 0..1, and its objects' labels."""
    modality = _MODALITIES[rng.choice(len(_MODALITIES), p=[m.share for m in _MODALITIES])]
    layout = modality.layouts[rng.integers(len(modality.layouts))]
    radius = width / 2
    if layout in (*_RODS, layouts.worms):  # Long objects are seen whole only when they are thin.
        radius = 1.25 * radius**0.75
    labels = layout(rng, radius)
    if rng.random() < _EMPTY_SHARE:
        labels[:] = 0
    elif rng.random() < _LOPSIDED_SHARE:  # Much of a real frame is far from any object.
        crossing = np.unique(labels[:, : rng.integers(SIDE // 4, SIDE * 3 // 4)])
        labels[np.isin(labels, crossing)] = 0
    image = modality.render(Specimen(rng, labels, radius)).astype(np.float32)
    image = blur(image, rng.uniform(0.4, 1) * (0.65 + radius / 25))
    if image.ndim == 2:
        image = np.asarray(cv2.merge([image] * 3))
    return image.reshape(SIDE, SIDE, 3), labels


def close_up(rng: Rng) -> tuple[Floats, Ints]:
    """Return one large stained cell near the middle, perhaps among paler neighbours."""
    radius = SIDE * rng.uniform(0.16, 0.38)
    cell = Specimen(rng, layouts.centred(rng, radius), radius)
    around = layouts.nuclei(rng, radius * rng.uniform(0.4, 0.9)) * (cell.labels == 0)
    neighbours = Specimen(rng, around, radius).dome() * sometimes(rng, 0.75, 0.1, 0.6)
    body = rng.uniform(0.15, 1) * cell.dome() * cell.texture(0.3)
    nucleus = blur(np.roll(cell.nucleus(), rng.integers(-12, 13, 2), (0, 1)), 1.5) * cell.inside
    density = body + sometimes(rng, 0.8, 0.4, 1.6) * nucleus * cell.texture(0.2)
    dye, counterstain, paper = rng.uniform(0.25, 1.2, (3, 3))
    absorbed = density[..., None] * dye + neighbours[..., None] * counterstain + 0.2 * paper
    return blur(np.exp(-absorbed), rng.uniform(0.7, 2.5)), cell.labels
