"""Correct photos' masks by strokes: 0 nothing, 1 background, 2 object, 3 and up more classes.

Strokes correct and never replace. `observe` takes examples from a stroked image, `combine` joins a
group's, and `correct` applies them to any image. `enforce` makes one mask obey its strokes
without any model.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from napari_coseg.arrays import Array, Bytes, Floats, Shape, resize
from napari_coseg.document.labels import BACKGROUND, OBJECT, as_strokes
from napari_coseg.document.learned import Examples, PatchStatistics
from napari_coseg.models import stroke_head
from napari_coseg.models.loading import as_map, device, shipped
from napari_coseg.models.sizes import DETAIL
from napari_coseg.models.stroke_head import Statistics, StrokeHead
from napari_coseg.stages.saliency import Encoding

MOST_EXAMPLES = 384
"""For each class, of each kind of patch: stroked or grown, wrong or right."""
_REPAIR = 10
"""How many pixels around a stroke `enforce` may change."""


class StrokedPhoto(NamedTuple):
    """One image: its `saliency.look`, a method's (Y, X) probability, and its strokes if any."""

    encoding: Encoding
    prior: Floats
    strokes: Bytes | None = None


def shrink(values: Bytes, shape: Shape, *, finished: bool = False) -> Bytes:
    """Shrink strokes so that even the thinnest survive, or a `finished` mask into strokes."""
    if finished:
        return as_strokes(resize(values, shape, labels=True))
    if shape[0] >= len(values):
        return resize(values, shape, labels=True)
    rows, columns = np.divmod(np.flatnonzero(values), values.shape[1])
    small = np.zeros(shape, np.uint8)
    at = rows * shape[0] // values.shape[0], columns * shape[1] // values.shape[1]
    small[at] = values[rows, columns]
    return small


@torch.inference_mode()
def patch_statistics(images: Sequence[StrokedPhoto]) -> PatchStatistics:
    """Measure what is usual in a group, inside its masks and outside them."""
    descriptors = np.concatenate([image.encoding.descriptors for image in images], 1)
    priors = [F.avg_pool2d(_at_detail(image.prior, image), DETAIL).flatten(1) for image in images]
    means, precisions = stroke_head.measure(
        torch.from_numpy(descriptors), torch.cat(priors, 1).cpu()
    )
    return means.numpy(), precisions.contiguous().numpy()


@torch.inference_mode()
def observe(image: StrokedPhoto, statistics: PatchStatistics, number: int = OBJECT) -> Examples:
    """Return what one image's strokes show of a class."""
    prior, cells = _at_detail(_prior(image, number), image), _cells(image, number)
    alone = stroke_head.correct(prior, _gates(image, prior, cells, statistics, None))
    both = cells, stroke_head.grow(cells, alone)
    roles = torch.cat([stroke_head.roles(marks, prior) for marks in both], 2)
    return Examples(image.encoding.descriptors[0], roles[0].cpu().numpy())


def combine(parts: Sequence[Examples]) -> Examples:
    """Join several images' examples of a class, keeping a bounded number."""
    descriptors, roles = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    wrong, stroked = roles[:, [0, 1, 4, 5]].max(1) > 0.1, roles[:, :4].max(1) > 0.1
    kept = [np.zeros(1, int)]
    for kind in (stroked & wrong, stroked & ~wrong, ~stroked & wrong, ~stroked & ~wrong):
        patches = np.flatnonzero(kind & (roles.max(1) > 0.1))
        kept.append(np.random.default_rng(0).permutation(patches)[:MOST_EXAMPLES])
    return Examples(*(array[np.unique(np.concatenate(kept))] for array in (descriptors, roles)))


@torch.inference_mode()
def correct(
    image: StrokedPhoto,
    examples: Mapping[int, Examples],
    statistics: PatchStatistics,
) -> dict[int, Floats]:
    """Return an image's corrected probability of each class."""
    probabilities = {}
    for number, (descriptors, roles) in examples.items():
        prior, patches = _prior(image, number), _tensor(descriptors)[None]
        marks = _tensor(roles)[None].chunk(2, 2)
        taught = torch.cat([_cues(image, patches, one, statistics) for one in marks], 1)
        gates = _gates(image, _at_detail(prior, image), _cells(image, number), statistics, taught)
        probabilities[number] = as_map(stroke_head.correct(_tensor(prior)[None, None], gates))
    return probabilities


def enforce(image: Bytes, probability: Floats, strokes: Bytes, *, width: float = 0) -> Floats:
    """Make a probability obey strokes, flooding from those it contradicts to the nearest edges.

    Given the `width` of a field's objects, a stroke reaches across the one that it lies on.
    """
    inside, wanted = probability >= 0.5, strokes >= OBJECT
    wrong = (strokes > 0) & (inside != wanted)
    if not wrong.any():
        return probability
    markers = inside.astype(np.int32) + BACKGROUND
    for side in (False, True):
        away = cv2.distanceTransform((~(wrong & (wanted == side))).view(np.uint8), cv2.DIST_L2, 3)
        _, regions = cv2.connectedComponents((inside != side).view(np.uint8))
        touched = np.isin(regions, np.unique(regions[wrong & (wanted == side)]))
        markers[(away < max(_REPAIR, width)) & touched] = 0
    markers = np.where(strokes > 0, wanted + BACKGROUND, markers).astype(np.int32)
    # The watershed marks its lines, and the border of what it is given, with -1.
    padded = np.pad(image, ((1, 1), (1, 1), (0, 0)), "edge")
    flooded = cv2.watershed(padded, np.pad(markers, 1))[1:-1, 1:-1]
    lines = cv2.medianBlur((flooded == OBJECT).view(np.uint8), 3) > 0
    settled = np.where(strokes > 0, wanted, np.where(flooded < 0, lines, flooded == OBJECT))
    return np.where(settled != inside, settled, probability).astype(np.float32)


def _gates(
    image: StrokedPhoto,
    prior: Tensor,
    cells: Tensor,
    statistics: PatchStatistics,
    taught: Tensor | None,
) -> Tensor:
    own = _cues(
        image, _tensor(image.encoding.descriptors), stroke_head.roles(cells, prior), statistics
    )
    hidden = _tensor(image.encoding.hidden)
    gates = shipped(StrokeHead, "stroke-head")(hidden, prior, cells, own, taught)
    return gates if taught is None else stroke_head.restrain(gates, taught)


def _cues(
    image: StrokedPhoto, descriptors: Tensor, roles: Tensor, statistics: PatchStatistics
) -> Tensor:
    marked = roles[0].any(1)
    if not marked.any():
        return roles.new_zeros(1, stroke_head.CUES, image.encoding.descriptors.shape[1])
    model = stroke_head.learn(
        descriptors[:, marked], roles[:, marked], Statistics(*map(_tensor, statistics))
    )
    return stroke_head.cues(_tensor(image.encoding.descriptors), model)


def _prior(image: StrokedPhoto, number: int) -> Floats:
    """The methods know only the object; a further class starts from nothing."""
    return image.prior if number == OBJECT else np.full_like(image.prior, 0.005)


def _tensor(array: Array) -> Tensor:
    return torch.from_numpy(array).to(device())


def _at_detail(values: Floats, image: StrokedPhoto) -> Tensor:
    rows, columns = image.encoding.grid
    return _tensor(resize(values, (rows * DETAIL, columns * DETAIL)))[None, None]


def _cells(image: StrokedPhoto, number: int) -> Tensor:
    """Return (1, 2, y, x): the cells marked as anything else, and as this class."""
    strokes = np.zeros((1, 1), np.uint8) if image.strokes is None else image.strokes
    sides = (strokes > 0) & (strokes != number), strokes == number
    cover = torch.cat([_at_detail(side.astype(np.float32), image) for side in sides], 1)
    return (cover > 10 * cover.flip(1)).float()
