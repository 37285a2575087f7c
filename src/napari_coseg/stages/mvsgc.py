"""Multi-view saliency-guided clustering (Tao, Liu, Fu and Fu, IEEE TIP 2019, Algorithm 1).

With r views, the objective is

    sum_i  SCALE * r^(γ-1) * w_i^γ * D_i  +  λ * D_side

where D sums the distance of Eq. 3, |a| (1 - cos(a, centroid)), over the points. The two constants
only rescale λ. Without them w^γ is about 1e-60 at the paper's settings and λ does nothing.

Eq. 3 needs only a centroid's direction, so a cluster is kept as the sum of its members, and D is
the points' total length less the lengths of those sums.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from napari_coseg.arrays import Array, Floats, Ints

SCALE = 200.0
"""With rows of length 1, this makes the side information prevail from about λ = 100."""
FLOOR = 1e-6
"""This share of a view's total length is added to its D, which keeps Eq. 15 finite."""
_MOST_ROUNDS, _MOST_STEPS, _TOLERANCE = 20, 100, 1e-7


@dataclass(frozen=True)
class Clustering:
    """A fitted model. Its size does not depend on the number of points."""

    directions: tuple[Floats, ...]
    """A (K, D) array of unit centroids for each view, and last for the side information."""
    strengths: Floats
    """What each of those distances is multiplied by."""
    weights: Floats
    """The learned w, one a view, summing to 1."""
    names: Ints
    """The side label that each cluster stands for."""
    objective: Floats
    """The objective after each step."""

    def assign(self, views: Sequence[Floats], side: Ints) -> Ints:
        """Return the nearest cluster of each point, by Eq. 11."""
        parts = [*views, _one_hot(side, self.directions[-1].shape[1])]
        return _assign(parts, self.directions, self.strengths)

    def predict(self, views: Sequence[Floats], side: Ints) -> Ints:
        """Return the side label of each point's cluster: 1 for background, 2 for foreground."""
        return self.names[self.assign(views, side)]


def fit(
    views: Sequence[Floats],
    side: Ints,
    *,
    lam: float = 1000.0,
    gamma: float = 100.0,
    clusters: int = 2,
    seed: int = 0,
    random_start: bool = False,
) -> Clustering:
    """Cluster points that are described in several views and partly labelled.

    Parameters
    ----------
    views : one (N, D) array a view
    side : (N,) 0 for a missing label, or else a class from 1
    lam : λ, the weight of the side information
    gamma : γ > 1; the larger, the more even the weights of the views
    clusters : K
    seed : picks the first centroid of each cluster that no class starts
    random_start : start every cluster from a random point, not from the side information

    Examples
    --------
    >>> labels = fit(views, side).predict(views, side)
    """
    parts = [*views, _one_hot(side, max(2, int(side.max())))]
    lengths = np.array([np.sqrt(np.einsum("ij,ij->i", p, p)).sum(dtype=float) for p in parts])
    floors = FLOOR * lengths
    # A view in which all points are alike has no distortion, and would take all the weight.
    live = np.array([any((row != view[0]).any() for row in view) for view in views])
    count = max(1, int(live.sum()))
    weights, strengths = live / count, np.append(SCALE * live / count, lam)

    labels = np.where((side > clusters) | random_start, 0, side).astype(int) - 1
    sums = [_moved(part, labels, np.full_like(labels, -1), clusters) for part in parts]
    directions = _directions(sums)
    unstarted = np.setdiff1d(np.arange(clusters), labels)
    picks = np.random.default_rng(seed).choice(len(side), len(unstarted), len(side) < clusters)
    for direction, start in zip(directions, _directions([p[picks] for p in parts]), strict=True):
        direction[unstarted] = start

    objective: list[float] = []
    for _ in range(_MOST_ROUNDS):
        for _ in range(_MOST_STEPS):
            previous, labels = labels, _assign(parts, directions, strengths)
            for total, part in zip(sums, parts, strict=True):  # Eq. 10
                total += _moved(part, labels, previous, clusters)
            directions = _directions(sums)
            kept = np.array([np.linalg.norm(total, axis=1).sum() for total in sums])
            distortions = np.maximum(lengths - kept, 0) + floors
            objective.append(float(strengths @ distortions))
            if np.array_equal(labels, previous):
                break
        if not live.any():
            break
        log_weights = np.log(distortions[:-1][live]) / (1 - gamma)  # Eq. 15
        log_weights -= logsumexp(log_weights)
        weights[live] = np.exp(log_weights)
        strengths[:-1][live] = SCALE * np.exp(gamma * log_weights + (gamma - 1) * np.log(count))
        objective.append(float(strengths @ distortions))
        if objective[-2] - objective[-1] <= _TOLERANCE * objective[-2]:
            break

    # A cluster stands for the class of which it holds the largest part.
    names = (sums[-1] / np.maximum(sums[-1].sum(0), 1)).argmax(1) + 1
    weights = weights if live.any() else np.full(len(views), 1 / len(views))
    return Clustering(tuple(directions), strengths, weights, names, np.array(objective))


def _one_hot(side: Ints, classes: int) -> Floats:
    """A missing label is a zero vector, which Eq. 3 puts at no distance from anything."""
    return (side[:, None] == np.arange(1, classes + 1)).astype(np.float32)


def _assign(parts: Sequence[Floats], directions: Sequence[Floats], strengths: Floats) -> Ints:
    closeness: Array = sum(  # type: ignore[assignment]
        strength * (part @ direction.T.astype(part.dtype)).astype(float)
        for part, direction, strength in zip(parts, directions, strengths, strict=True)
    )
    return np.asarray(closeness.argmax(1))


def _moved(part: Floats, labels: Ints, previous: Ints, clusters: int) -> Floats:
    """Return what each cluster's sum gains from the points that changed cluster."""
    moved = np.flatnonzero(labels != previous)
    each = np.arange(clusters)[:, None]
    gain = np.zeros((clusters, part.shape[1]))
    for block in np.array_split(moved, len(moved) // 256 + 1):
        signs = (labels[block] == each).astype(float) - (previous[block] == each)
        gain += signs @ part[block]
    return gain


def _directions(sums: Sequence[Floats]) -> list[Floats]:
    """An empty cluster gets the zero vector, whatever rounding has left in its sum."""
    lengths = [np.linalg.norm(total, axis=1, keepdims=True) for total in sums]
    return [
        np.divide(total, length, out=np.zeros_like(total), where=length > 1e-9)
        for total, length in zip(sums, lengths, strict=True)
    ]
