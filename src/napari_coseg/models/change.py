"""What has moved or changed in an image, against other frames of the same scene.

An image is compared with the others in two ways. In place, as suits a fixed camera. And after the
camera's motion has been undone, which is found by matching patches. No order of the frames is
needed. Nothing is decided here: the head learns what these measures are worth, and that they are
worth nothing where the images show different scenes.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from napari_coseg.models.sizes import DETAIL, KEY

_IN_PLACE = 12
"""The most frames that are compared in place."""
_MATCHED = (0, 1, 2, 5)
"""The frames that are matched, by rank in similarity. The closest may show too little motion."""
_SHARPNESS = 40
_TOLERANCES = (3.0, 1.5, 0.8, 0.5)
"""How many patches a match may stray from the camera's motion, in each round of fitting that."""


class Sketch(NamedTuple):
    """What is compared of an image."""

    colours: Tensor
    """(..., 3, DETAIL y, DETAIL x) in 0..1"""
    keys: Tensor
    """(..., y, x, KEY) of length 1"""


class Change(NamedTuple):
    """Measures of change, all about 0..1."""

    fine: Tensor
    """(B, FINE_CHANGES, DETAIL y, DETAIL x)"""
    coarse: Tensor
    """(B, COARSE_CHANGES, y, x)"""


def sketch(features: Tensor, colours: Tensor) -> Sketch:
    """Fold the three deepest layers of backbone features into keys that are quick to match."""
    layers = features[:, :, :, 1:].float()
    layers = F.normalize(layers - 0.5 * layers.mean((1, 2), keepdim=True), dim=-1)
    folded = layers.unflatten(4, (-1, KEY))
    shifted = sum(folded[:, :, :, n].sum(3).roll(n, 3) for n in range(1, 3))
    return Sketch(colours, F.normalize(folded[:, :, :, 0].sum(3) + shifted, dim=-1))


def measure(own: Sketch, saliency: Tensor, others: Sketch, usable: Tensor) -> Change:
    """Compare images with others. All measures are zero for an image without others.

    `others` holds (B, R, ...) sketches on the same grid, and `usable` (B, R) is 1 for those that
    count and 0 for the rest. `saliency` is (B, patches).
    """
    first = Sketch(others.colours[:, :_IN_PLACE], others.keys[:, :_IN_PLACE])
    in_place = _in_place(own, first, usable[:, :_IN_PLACE])
    matched = _matched(own, saliency, *_most_similar(own, others, usable))
    has_others = usable.amax(1)[:, None, None, None]
    return Change(
        *(torch.cat(both, 1) * has_others for both in zip(in_place, matched, strict=True))
    )


def _in_place(own: Sketch, others: Sketch, usable: Tensor) -> Change:
    counts = usable[..., None, None, None]
    shares = counts / counts.sum(1, keepdim=True).clamp(min=1)
    # The scene without what passes through it: a mean that gives less and less say to outliers.
    scene = (shares * others.colours).sum(1, keepdim=True)
    for tolerance in (0.05, 0.015):
        weights = shares / (tolerance + _distance(others.colours, scene)) ** 2 + 1e-6
        scene = (weights * others.colours).sum(1, keepdim=True) / weights.sum(1, keepdim=True)
    colours = own.colours[:, None]
    differences = _squashed(_distance(others.colours, colours), 0.06)
    fine = [
        _squashed(_distance(colours, scene), 0.06)[:, 0],
        _squashed(_distance(_hue(colours), _hue(scene)), 0.05)[:, 0],  # A shadow keeps the hue.
        (shares * _squashed(_distance(others.colours, scene), 0.06)).sum(1),
        (shares * differences).sum(1),
        (differences + 1 - counts).amin(1),
    ]
    similarity = (others.keys * own.keys[:, None]).sum(-1)[:, :, None]
    coarse = [(shares * similarity).sum(1), (counts * similarity).amax(1)]
    return Change(torch.cat(fine, 1), torch.cat(coarse, 1))


def _most_similar(own: Sketch, others: Sketch, usable: Tensor) -> tuple[Sketch, Tensor]:
    gist = F.normalize(others.keys.mean((2, 3)), dim=-1)
    similarity = (gist * F.normalize(own.keys.mean((1, 2)), dim=-1)[:, None]).sum(-1)
    spare = _MATCHED[-1] + 1  # With too few frames, the later ranks are not usable.
    scores = F.pad(similarity + 4 * usable, (0, spare), value=-2.0)
    chosen = scores.topk(spare).indices[:, list(_MATCHED)]
    is_usable = F.pad(usable, (0, spare)).gather(1, chosen)
    chosen = chosen * is_usable.long()
    rows = torch.arange(chosen.shape[0], device=chosen.device)[:, None]
    return Sketch(others.colours[rows, chosen], others.keys[rows, chosen]), is_usable


def _matched(own: Sketch, saliency: Tensor, others: Sketch, usable: Tensor) -> Change:
    rows, columns = own.keys.shape[1:3]
    places = _places(rows, columns, own.keys).flatten(0, 1)
    similarity = own.keys.flatten(1, 2)[:, None] @ others.keys.flatten(2, 3).mT
    best = similarity.amax(-1, keepdim=True)
    moments = torch.cat([places, places.square().sum(-1, keepdim=True)], -1)
    expected = (_SHARPNESS * similarity).softmax(-1) @ moments
    matches = expected[..., :2]
    variance = (expected[..., 2:] - matches.square().sum(-1, keepdim=True)).clamp(min=0)
    sure = best.clamp(min=0) ** 4 / (1 + variance) ** 2

    background = (1 - 0.9 * saliency)[:, None, :, None]
    slope, shift = _camera_motion(places, matches, sure * background)
    moved = places @ slope + shift
    residual = _length(matches - moved)
    fits = (sure * background / (1 + (2 * residual) ** 2)).sum(2, keepdim=True)
    quality = fits / background.sum(2, keepdim=True)

    half = places[-1] + 0.5
    keys = _warped(others.keys.movedim(4, 2), (moved / half).unflatten(2, (rows, columns)))
    aligned = (F.normalize(keys, dim=2) * own.keys.movedim(3, 1)[:, None]).sum(2)
    is_seen = (half + 0.25 - moved.abs()).amin(-1, keepdim=True).clamp(0, 1)
    counts = usable[..., None, None] * is_seen
    weights = (counts + 0.01 * usable[..., None, None]) * (quality + 0.01) ** 2 + 1e-9
    measures = [
        best,
        aligned.flatten(2)[..., None],
        sure,
        sure * _squashed(residual, 0.5),
        _squashed(residual, 1.5),
        _squashed(_length(matches - places), 2),
        _squashed(_length(moved - places), 2),
        quality.expand_as(best),
        counts,
    ]
    mean = (torch.cat(measures, -1) * weights).sum(1) / weights.sum(1)
    extremes = (counts * measures[1]).amax(1), (counts * measures[3]).amax(1)
    coarse = torch.cat([mean, *extremes], -1).mT.unflatten(2, (rows, columns))

    cells = _places(DETAIL * rows, DETAIL * columns, own.keys).flatten(0, 1) / DETAIL
    grid = ((cells @ slope + shift) / half).unflatten(2, (DETAIL * rows, DETAIL * columns))
    differences = _misfit(own.colours, _warped(others.colours, grid))
    weights, counts = (
        F.interpolate(part[..., 0].unflatten(2, (rows, columns)), scale_factor=DETAIL)[:, :, None]
        for part in (weights, counts)
    )
    fine = (differences * weights).sum(1) / weights.sum(1), (differences + 1 - counts).amin(1)
    return Change(torch.cat(fine, 1), coarse)


def _camera_motion(places: Tensor, matches: Tensor, sure: Tensor) -> tuple[Tensor, Tensor]:
    """Fit matches = places @ slope + shift, by least squares that leave out ever more outliers."""
    identity = torch.eye(2, device=places.device)
    flow, weights = matches - places, sure + 1e-6
    for tolerance in (*_TOLERANCES, 1):
        weights = weights / weights.sum(2, keepdim=True)
        centre, drift = (weights * places).sum(2, True), (weights * flow).sum(2, True)
        centred = (weights * (places - centre)).mT
        gradient = _inverse(centred @ (places - centre) + 0.5 * identity) @ centred @ (flow - drift)
        error = _length(flow - drift - (places - centre) @ gradient)
        weights = sure / (1 + (error / tolerance) ** 2) ** 2 + 1e-9
    return identity + gradient, drift - centre @ gradient


def _misfit(own: Tensor, others: Tensor) -> Tensor:
    """Return (B, R, 1, Y, X): how far each colour is from those near it in the others."""
    flat = others.flatten(0, 1)
    highest, lowest = F.max_pool2d(flat, 3, 1, 1), -F.max_pool2d(-flat, 3, 1, 1)
    nearest = own[:, None].minimum(highest.view_as(others)).maximum(lowest.view_as(others))
    return _squashed(_distance(own[:, None], nearest), 0.03)


def _warped(maps: Tensor, grid: Tensor) -> Tensor:
    warped = F.grid_sample(maps.flatten(0, 1), grid.flatten(0, 1), "bilinear", "border", False)
    return warped.unflatten(0, maps.shape[:2])


def _places(rows: int, columns: int, like: Tensor) -> Tensor:
    """Return (rows, columns, 2): each cell's x and y, counted from the middle."""
    y, x = (torch.arange(n, device=like.device).float() for n in (rows, columns))
    return torch.stack(torch.meshgrid(y - y.mean(), x - x.mean(), indexing="ij")[::-1], -1)


def _inverse(matrices: Tensor) -> Tensor:
    a, b, c, d = matrices.flatten(-2).chunk(4, -1)
    return (torch.cat([d, -b, -c, a], -1) / (a * d - b * c)).unflatten(-1, (2, 2))


def _length(vectors: Tensor) -> Tensor:
    return vectors.square().sum(-1, keepdim=True).sqrt()


def _distance(colours: Tensor, others: Tensor) -> Tensor:
    red, green, blue = (colours - others).abs().chunk(3, 2)
    return (red + green + blue) / 3


def _hue(colours: Tensor) -> Tensor:
    return colours / (colours.mean(2, keepdim=True) + 0.05)


def _squashed(values: Tensor, half: float) -> Tensor:
    """Map values from 0 up into 0..1, so that `half` gives one half."""
    return values / (values + half)
