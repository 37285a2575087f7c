"""Saliency from colour contrast alone: the mean of three detectors that need no model."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.sparse.csgraph import shortest_path
from scipy.spatial.distance import cdist

from napari_coseg.arrays import Bools, Bytes, Floats, resize, shape_of, shrunk
from napari_coseg.stages import superpixels
from napari_coseg.stages.blank import is_flat


@dataclass(frozen=True)
class Regions:
    """The graph of an image's superpixels."""

    colour: Floats
    """(N, N) distances in CIELAB."""
    space: Floats
    """(N, N) distances, the image being 1 x 1."""
    touching: Bools
    """(N, N)"""
    sides: Bools
    """(4, N) which regions lie on the top, bottom, left and right border."""

    def affinity(self) -> Floats:
        """Return colour likeness between near neighbours, and between all border regions."""
        border, steps = self.sides.any(0), self.touching.astype(np.float32)
        linked = (steps @ steps + steps > 0) | np.outer(border, border)
        np.fill_diagonal(linked, False)
        affinity: Floats = linked * np.exp(-10 * self.colour / self.colour.max())
        return affinity


def manifold_ranking(regions: Regions) -> Floats:
    """Rank against each border, then against what stands out (Yang et al., CVPR 2013)."""
    affinity = regions.affinity()
    ranking = np.linalg.inv(np.diag(affinity.sum(1)) - 0.99 * affinity)
    np.fill_diagonal(ranking, 0)
    unlike = np.prod([1 - _stretch(ranking @ side) for side in regions.sides], axis=0)
    return _stretch(ranking @ (unlike >= unlike.mean()))


def boundary_contrast(regions: Regions) -> Floats:
    """Contrast with regions well connected to the border (Zhu et al., CVPR 2014)."""
    geodesic = shortest_path(regions.touching * (np.maximum(regions.colour - 3, 0) + 1e-3))
    spread = np.exp(-(geodesic**2) / 200)
    connectivity = spread[:, regions.sides.any(0)].sum(1) / np.sqrt(spread.sum(1))
    background = 1 - np.exp(-(connectivity**2) / 2)
    contrast = (regions.colour * np.exp(-(regions.space**2) / 0.125)) @ background
    return _stretch(contrast * (1 - background))


def cellular_automata(regions: Regions) -> Floats:
    """Contrast with the border, evened out among like neighbours (Qin et al., CVPR 2015)."""
    to_border = np.sort(regions.colour[:, regions.sides.any(0)], axis=1)
    state = _stretch(to_border[:, : max(1, to_border.shape[1] // 3)].mean(1))
    affinity = regions.affinity()
    steadiness = 0.2 + 0.6 * _stretch(1 / affinity.max(1))
    affinity /= affinity.sum(1, keepdims=True)
    for _ in range(20):
        state = steadiness * state + (1 - steadiness) * (affinity @ state)
    return _stretch(state)


DETECTORS: tuple[Callable[[Regions], Floats], ...] = (
    manifold_ranking,
    boundary_contrast,
    cellular_automata,
)


def detect(image: Bytes) -> Floats:
    """Find what stands out by its colour, with no trained model. A flat image has nothing.

    Parameters
    ----------
    image : (Y, X, 3) uint8

    Returns
    -------
    (Y, X) in 0..1.

    Examples
    --------
    >>> mask = detect(image) > 0.5
    """
    small = resize(image, shrunk(shape_of(image), 40_000))
    labels = superpixels.segment(small, count=220, compactness=15)
    lab = superpixels.to_lab(small)
    places = np.meshgrid(*(np.linspace(0, 1, n) for n in labels.shape), indexing="ij")
    colours = np.column_stack([superpixels.means(lab[..., c], labels) for c in range(3)])
    centres = np.column_stack([superpixels.means(place, labels) for place in places])
    colour = cdist(colours, colours)
    if is_flat(image) or colour.max() < 1e-3:
        return np.zeros(shape_of(image), np.float32)
    touching = np.zeros(colour.shape, bool)
    touching[labels[1:], labels[:-1]] = touching[labels[:, 1:], labels[:, :-1]] = True
    borders = labels[0], labels[-1], labels[:, 0], labels[:, -1]
    sides = np.array([np.isin(np.arange(len(colour)), border) for border in borders])
    regions = Regions(colour, cdist(centres, centres), touching | touching.T, sides)
    scores = _stretch(np.mean([detector(regions) for detector in DETECTORS], axis=0))
    smooth = cv2.GaussianBlur(scores.astype(np.float32)[labels], (0, 0), 0.7)
    return resize(np.asarray(smooth, np.float32), shape_of(image)).clip(0, 1)


def _stretch(values: Floats) -> Floats:
    stretched: Floats = (values - values.min()) / max(float(np.ptp(values)), 1e-12)
    return stretched
