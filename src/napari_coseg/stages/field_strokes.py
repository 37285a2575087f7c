"""Correct a field by strokes, pixel by pixel.

The correction is added to the prior's logit, and is linear in filter responses and deep features.
It is fitted to the strokes and, more weakly, to the prior's own answer on the pixels between them.
So a few strokes change only what looks like them, while many can overrule a useless prior.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from napari_coseg.arrays import Array, Bools, Bytes, Floats, Shape, resize, shape_of
from napari_coseg.document.labels import OBJECT
from napari_coseg.images.intensity import grey_of

SIZE = 29 + 384
"""How many weights a class has."""
_SAMPLES = 600
_PRIOR_VOTES = 2.5
_RIDGE = 0.08
_DEEP_LENGTH = 10.0


class StrokedField(NamedTuple):
    """One image: `field.normalise`, (y, x, channels) deep features, a prior, and strokes if any."""

    normalised: Floats
    deep: Floats
    prior: Floats
    strokes: Bytes | None = None


class Samples(NamedTuple):
    """Pixels of a stroked image."""

    features: Floats
    prior: Floats
    marks: Bytes
    """The stroke's number, or 0 for a pixel that stands for the prior's own answer."""
    weights: Floats


def patches_for(shape: Shape, width: float) -> int:
    """Return how many patches the deep features should have, for objects of this width."""
    wanted = shape[0] * shape[1] / (2.5 * max(width, 1)) ** 2
    return 432 if wanted < 700 else 972 if wanted < 1300 else 1600


def observe(image: StrokedField, width: float) -> Samples:
    """Sample an image's strokes, and the rest of it away from those that contradict the prior."""
    assert image.strokes is not None
    strokes, inside, rng = image.strokes, image.prior >= 0.5, np.random.default_rng(0)
    wrong = (strokes > 0) & (inside != (strokes == OBJECT))
    away = cv2.distanceTransform((~wrong).view(np.uint8), cv2.DIST_L2, 3) > max(width, 6)
    free = away & (strokes == 0)
    kinds = [strokes == number for number in np.unique(strokes[strokes > 0])]
    # Each separate stroke has a vote. The prior has a few for each side.
    votes = [min(8, _votes(kind)) for kind in kinds]
    kinds += [free & inside, free & ~inside]
    votes += [_PRIOR_VOTES, 2 * _PRIOR_VOTES]
    picked = [
        rng.choice(at, min(len(at), _SAMPLES), replace=False) for at in map(np.flatnonzero, kinds)
    ]
    weights = [
        np.full(len(at), vote / max(1, len(at))) for at, vote in zip(picked, votes, strict=True)
    ]
    y, x = np.divmod(np.concatenate(picked), strokes.shape[1])
    filters = [
        plane[y * len(plane) // len(strokes), x * plane.shape[1] // strokes.shape[1]]
        for plane in _filters(image)
    ]
    deep = _of_fixed_length(image.deep)
    at = [
        (n + 0.5) * cells / pixels - 0.5
        for n, cells, pixels in zip((x, y), deep.shape[1::-1], strokes.shape[::-1], strict=True)
    ]
    features = np.column_stack([*filters, _interpolate(deep, *at)]).astype(np.float32)
    return Samples(features, image.prior[y, x], strokes[y, x], np.concatenate(weights))


def fit(samples: Sequence[Samples], number: int, start: Floats | None = None) -> Floats:
    """Return a class's weights. They stay near `start`, which another group may have taught."""
    features, prior, marks, weights = (np.concatenate(part) for part in zip(*samples, strict=True))
    start = np.zeros(SIZE, np.float32) if start is None else start
    offset = _offset(prior, number) + features @ start
    stroked = marks > 0
    target = np.where(stroked, marks == number, expit(offset))
    # Strokes that also confirm the prior label the image at large, rather than mend it. The more
    # of such strokes the prior gets wrong, the less it counts.
    wrong = weights[stroked] @ np.abs(target - expit(offset))[stroked]
    trust = np.exp(-min(wrong, weights[stroked].sum() - wrong) / 1.5)
    weights = np.where(stroked, weights, trust * weights / len(samples))

    def loss(change: Array) -> tuple[float, Array]:
        logits = offset + features @ change.astype(np.float32)
        entropy = weights @ (np.logaddexp(0, logits) - target * logits)
        slope = (weights * (expit(logits) - target)).astype(np.float32) @ features
        return float(entropy + _RIDGE * change @ change / 2), slope + _RIDGE * change

    found = minimize(loss, np.zeros(SIZE), jac=True, method="L-BFGS-B", options={"maxiter": 80})
    return (start + found.x).astype(np.float32)


def correct(image: StrokedField, weights: Mapping[int, Floats]) -> dict[int, Floats]:
    """Return an image's corrected probability of each class."""
    table, shape = np.array(list(weights.values())), shape_of(image.prior)
    changes: Array = np.zeros(1, np.float32)
    for count, plane in enumerate(_filters(image), 1):
        changes = changes + table[:, count - 1, None, None] * plane
    deep = np.moveaxis(_of_fixed_length(image.deep) @ table[:, count:].T, 2, 0)
    return {
        number: expit(_offset(image.prior, number) + resize(fine, shape) + resize(coarse, shape))
        for number, fine, coarse in zip(weights, changes, deep, strict=True)
    }


def _votes(strokes: Bools) -> float:
    areas = cv2.connectedComponentsWithStats(strokes.view(np.uint8))[2][1:, cv2.CC_STAT_AREA]
    return float(np.minimum(np.sqrt(areas) / 10, 1 + np.sqrt(areas) / 100).sum())


def _offset(prior: Floats, number: int) -> Floats:
    """The prior knows only the object; a further class starts from nothing."""
    return logit(prior.clip(0.01, 0.99) if number == OBJECT else np.full_like(prior, 0.01))


def _of_fixed_length(deep: Floats) -> Floats:
    values = deep.astype(np.float32)
    return _DEEP_LENGTH * values / (np.linalg.norm(values, axis=2, keepdims=True) + 1e-6)


def _interpolate(grid: Floats, x: Floats, y: Floats) -> Floats:
    x, y = x.clip(0, grid.shape[1] - 1), y.clip(0, grid.shape[0] - 1)
    corners = [
        (r, c) for r in (np.floor(y), np.floor(y) + 1) for c in (np.floor(x), np.floor(x) + 1)
    ]
    return sum(  # type: ignore[return-value]
        ((1 - np.abs(y - r)) * (1 - np.abs(x - c)))[:, None].astype(np.float32)
        * grid[r.astype(int) % grid.shape[0], c.astype(int) % grid.shape[1]]
        for r, c in corners
    )


def _filters(image: StrokedField) -> Iterator[Floats]:
    """Yield responses at half resolution, one at a time so as to need little memory."""
    half = (len(image.prior) + 1) // 2, (image.prior.shape[1] + 1) // 2
    colour, prior = resize(image.normalised[..., :3], half), resize(image.prior, half)
    grey = grey_of(colour)

    def blurred(values: Array, sigma: float) -> Floats:
        return np.asarray(cv2.GaussianBlur(values, (0, 0), sigma), np.float32)

    yield from (np.full(half, 2, np.float32), logit(prior.clip(0.01, 0.99)), 3 * prior)
    edges: Array = np.hypot(cv2.Sobel(grey, -1, 1, 0), cv2.Sobel(grey, -1, 0, 1)) / 2
    for sigma in (1, 3, 8):
        smooth = blurred(colour, sigma)
        level = grey_of(smooth)
        yield from (2 * level, level**2, 2 * blurred(edges, sigma), 2 * blurred(prior, sigma))
        yield 3 * np.sqrt(np.maximum(blurred(grey**2, sigma) - level**2, 0))
        yield np.asarray(2 * sigma**2 * cv2.Laplacian(level, -1), np.float32)
        yield from (4 * (smooth[..., channel] - level) for channel in (0, 2))
    yield from (2 * grey, grey**2)
