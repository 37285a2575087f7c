"""Select the object or part that a click, a stroke or a box lies on, in one view of an image."""

from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from napari_coseg.arrays import Array, Bools, Bytes, Floats, logit, resize, shape_of
from napari_coseg.models import sam
from napari_coseg.models.click_net import ClickNet
from napari_coseg.models.loading import as_batch, device, shipped

GRID = sam.MASK_SIDE, sam.MASK_SIDE
_POINTS_A_MARK, _MOST_POINTS = 4, 12
_POINT_SPACING = 6
"""In cells of the GRID."""


class View(NamedTuple):
    """An image, or a part of one, that SAM has looked at."""

    colours: Bytes
    """(*GRID, 3)"""
    features: list[Tensor]


class Request(NamedTuple):
    """One mark that the mask contradicts. All maps have the shape of the view's image."""

    mark: Bools
    done: Floats
    """The probability that a pixel is already what the mark asks for."""
    agreeing: Bools
    """All marks that ask for the same."""
    opposing: Bools
    """All marks that ask for something else."""
    removes: bool
    """Whether it asks for background."""


def view(image: Bytes) -> View:
    """Run SAM's encoder on a (Y, X, 3) uint8 image. This is the slow step."""
    features = sam.encode(as_batch(resize(image, (sam.SIDE, sam.SIDE))))
    return View(resize(image, GRID), features)


@torch.inference_mode()
def by_mark(seen: View, request: Request, network: ClickNet | None = None) -> Floats:
    """Return the logit that each pixel belongs to what a mark means."""
    network = network or shipped(ClickNet, "click-net")
    logits = network(evidence(seen, request)[None].to(device()))
    return resize(logits[0, 0].float().cpu().numpy(), shape_of(request.mark))


def by_box(seen: View, corners: Floats, shape: tuple[int, int]) -> Floats:
    """Return the logits of the object that fills a box, whose (2, 2) corners are (y, x)."""
    points = torch.tensor(np.array(corners / shape * sam.SIDE)[:, ::-1].copy()).float()
    answer = sam.decode(seen.features, points, torch.tensor([2, 3]), alternatives=False)
    return resize(answer.logits[0].numpy(), shape)


def guesses(seen: View, mark: Bools, opposing: Bools) -> sam.Answer:
    """Return SAM's three guesses at the thing under a mark, from a part to the whole."""
    return sam.decode(seen.features, *_prompt(_on_grid(mark), _on_grid(opposing)))


def evidence(seen: View, request: Request) -> Tensor:
    """Return the (click_net.INPUTS, *GRID) maps from which the network decides."""
    mark, agreeing, opposing = map(_on_grid, (request.mark, request.agreeing, request.opposing))
    done = resize(request.done.astype(np.float32), GRID)
    parts = guesses(seen, request.mark, request.opposing)
    if request.removes:
        wholes = _mended_wholes(seen, 1 - done, opposing, agreeing)
        wholes = wholes._replace(logits=-wholes.logits)
    else:
        wholes = _mended_wholes(seen, done, agreeing, opposing)
    scores = torch.cat([parts.scores, wholes.scores]).numpy()
    _, regions = cv2.connectedComponents(((done < 0.5) | mark).view(np.uint8))
    planes: list[Array] = [
        *torch.tanh(torch.cat([parts.logits, wholes.logits]) / 5).numpy(),
        *(np.full(GRID, value) for value in (*scores, request.removes)),
        *np.moveaxis(seen.colours / 128 - 1, 2, 0),
        logit(done, 0.002) / 6,
        np.isin(regions, regions[mark]),
        _nearness(mark, 3),
        _nearness(mark, 25),
        _nearness(agreeing, 5),
        _nearness(opposing, 5),
        *_likeness(seen, mark),
    ]
    return torch.from_numpy(np.array(planes, np.float32))


def _mended_wholes(seen: View, probability: Floats, on: Bools, off: Bools) -> sam.Answer:
    """Return what SAM makes of the whole mask with all marks: given the mask, and given its box."""
    inside = (probability >= 0.5) | on
    if not inside.any():
        return sam.Answer(torch.full((2, *GRID), -20.0), torch.zeros(2))
    points, labels = _prompt(on, off)
    given = torch.from_numpy(logit(probability, 0.002))
    from_mask = sam.decode(seen.features, points, labels, given, alternatives=False)
    left, top, width, height = cv2.boundingRect(inside.view(np.uint8))
    corners = torch.tensor([[left, top], [left + width, top + height]]) * sam.SIDE / GRID[0]
    points, labels = torch.cat([corners, points]), torch.cat([torch.tensor([2, 3]), labels])
    from_box = sam.decode(seen.features, points, labels, alternatives=False)
    return sam.Answer(*(torch.cat(pair) for pair in zip(from_mask, from_box, strict=True)))


def _on_grid(marks: Bools) -> Bools:
    """Shrink marks so that even the thinnest survive."""
    on_grid = np.zeros(GRID, bool)
    rows, columns = np.nonzero(marks)
    cells = (np.stack([rows, columns], 1) + 0.5) / shape_of(marks) * GRID
    on_grid[tuple(cells.astype(int).T)] = True
    return on_grid | resize(marks, GRID, labels=True)


def _prompt(on: Bools, off: Bools) -> tuple[Tensor, Tensor]:
    positive, negative = _points(on), _points(off)
    cells = np.array([*positive, *negative], np.float32).reshape(-1, 2)
    points = (cells[:, ::-1] + 0.5) * sam.SIDE / GRID[0]
    return torch.from_numpy(points).float(), torch.tensor([1] * len(positive) + [0] * len(negative))


def _points(marks: Bools) -> list[Array]:
    """Return the middle of each mark, and a few more points that are spread along a long one."""
    count, labels = cv2.connectedComponents(marks.view(np.uint8))
    ranked = []
    for number in range(1, count):
        cells = np.argwhere(labels == number)
        chosen = cells[np.linalg.norm(cells - cells.mean(0), axis=1).argmin()]
        gaps = np.full(len(cells), np.inf)
        for rank in range(_POINTS_A_MARK):
            ranked.append((rank, chosen))
            gaps = np.minimum(gaps, np.linalg.norm(cells - chosen, axis=1))
            if gaps.max() < _POINT_SPACING:
                break
            chosen = cells[gaps.argmax()]
    return [point for _, point in sorted(ranked, key=lambda pair: pair[0])[:_MOST_POINTS]]


def _nearness(marks: Bools, reach: float) -> Floats:
    if not marks.any():
        return np.zeros(GRID, np.float32)
    return np.exp(-cv2.distanceTransform((~marks).view(np.uint8), cv2.DIST_L2, 3) / reach)


def _likeness(seen: View, mark: Bools) -> list[Floats]:
    """Return how like the mark each place is, by SAM's middle and deepest features."""
    weights = torch.from_numpy(mark).float()[None, None]
    maps = []
    for level in seen.features[1:]:
        centred = level.cpu() - level.cpu().mean((2, 3), keepdim=True)
        at_mark = (centred * F.adaptive_avg_pool2d(weights, level.shape[2])).sum((2, 3), True)
        maps.append(resize(F.cosine_similarity(centred, at_mark)[0].numpy(), GRID))
    return maps
