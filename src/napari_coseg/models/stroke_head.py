"""A trained head that corrects any method's masks by what strokes on the group have taught.

As in `commonness`, it sees only how like each patch is to the stroked ones, so it serves for any
kind of object. Its answer is two gates, of what to remove and what to add: where the strokes say
nothing, the mask stays as it was.

It runs twice. First on each stroked image with its own strokes only, which `grow` into a whole
corrected mask. Then on every image, with lessons from both the strokes and those masks. The masks
say what the user left alone, which keeps a stroke on a sliver from removing the whole object.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from napari_coseg.models.blocks import decoder
from napari_coseg.models.saliency_head import WIDTH
from napari_coseg.models.sizes import DETAIL, EMBEDDING

_COLOUR_SHARES = (0.0, 0.3, 0.65)
CUES = 4 * len(_COLOUR_SHARES) + 2


class Statistics(NamedTuple):
    """How a group's patches vary inside its masks and outside them."""

    means: Tensor
    """(B, 2, D)"""
    precisions: Tensor
    """(B, 2, D, D)"""


class StrokeModel(NamedTuple):
    """What a group's strokes teach."""

    descriptors: Tensor
    """(B, L, D) of stroked patches."""
    roles: Tensor
    """(B, L, 4) how far each is: wrongly in the mask, wrongly out, rightly out, rightly in."""
    directions: Tensor
    """(B, 2, D + 1) linear scores: 1 for the wrong patches, 0 for the usual ones on their side."""


def roles(strokes: Tensor, prior: Tensor) -> Tensor:
    """Return (B, patches, 4) roles of (B, 2, Y, X) background and object strokes at DETAIL."""
    background, foreground = strokes.chunk(2, 1)
    inside = (2 * prior - 0.5).clamp(0, 1)
    wrong = background * inside, foreground * (1 - inside)
    cells = torch.cat([*wrong, background - wrong[0], foreground - wrong[1]], 1)
    return (DETAIL * F.avg_pool2d(cells, DETAIL)).clamp(max=1).flatten(2).mT


def measure(descriptors: Tensor, prior: Tensor) -> Statistics:
    """Measure (B, N, D) descriptors on both sides of their (B, N) probabilities."""
    weights = torch.stack([prior, 1 - prior], 1) + 0.01
    weights = weights / weights.sum(2, keepdim=True)
    means = weights @ descriptors
    moments = (weights[..., None] * descriptors[:, None]).mT @ descriptors[:, None]
    ridge = 0.01 * torch.eye(descriptors.shape[2], device=descriptors.device)
    covariances = moments - means[..., None] * means[:, :, None] + ridge
    return Statistics(means, torch.linalg.inv_ex(covariances).inverse)


def learn(descriptors: Tensor, roles: Tensor, statistics: Statistics) -> StrokeModel:
    """Find what sets the wrong patches apart from the usual ones, by linear discriminants."""
    wrong = roles[..., :2].mT
    mass = wrong.sum(2, keepdim=True)
    offset = wrong @ descriptors / mass.clamp(min=1e-6) - statistics.means
    slopes = (statistics.precisions @ offset[..., None])[..., 0]
    slopes = slopes / ((slopes * offset).sum(2, keepdim=True) + 0.1) * (mass > 0.2)
    intercepts = -(slopes * statistics.means).sum(2, keepdim=True)
    return StrokeModel(descriptors, roles, torch.cat([slopes, intercepts], 2))


def _likeness(descriptors: Tensor, stroked: Tensor, roles: Tensor) -> Tensor:
    """Return (B, 12, N): each patch's best match in each role, by meaning and by colour too."""
    meaning = stroked[..., :EMBEDDING] @ descriptors[..., :EMBEDDING].mT
    colour = stroked[..., EMBEDDING:] @ descriptors[..., EMBEDDING:].mT
    penalties = (2 * roles - 1).clamp(max=0).unbind(2)
    best = []
    for share in _COLOUR_SHARES:
        similarity = meaning.lerp(colour, share)
        best += [(similarity + penalty[..., None]).amax(1) for penalty in penalties]
    return torch.stack(best, 1).clamp(min=0) * (roles.amax(1) > 0.1).repeat(1, 3)[..., None]


def cues(descriptors: Tensor, model: StrokeModel) -> Tensor:
    """Return (B, 14, N) measures of how a model bears on (B, N, D) descriptors."""
    scores = model.directions[..., :-1] @ descriptors.mT + model.directions[..., -1:]
    return torch.cat([_likeness(descriptors, model.descriptors, model.roles), scores], 1)


class StrokeHead(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        inputs = 5 * CUES + 3 * DETAIL**2 + 4
        self.context = nn.Sequential(
            nn.GroupNorm(1, WIDTH),
            nn.Dropout2d(0.2),
            nn.Conv2d(WIDTH, WIDTH, 1),
        )
        self.evidence = nn.Sequential(
            nn.Conv2d(inputs, WIDTH, 1), nn.GELU(), nn.Conv2d(WIDTH, WIDTH, 3, padding=1)
        )
        self.gates = decoder(WIDTH, blocks=4, outputs=2)

    def forward(
        self, hidden: Tensor, prior: Tensor, strokes: Tensor, own: Tensor, taught: Tensor | None
    ) -> Tensor:
        """Return (B, 2, Y, X) gates in 0..1, for `correct`.

        Parameters
        ----------
        hidden : the saliency head's state
        prior, strokes : (B, 1, Y, X) and (B, 2, Y, X), DETAIL times as fine as the patches
        own : `cues` from this image's own strokes
        taught : `cues` from the group's strokes, then from its grown masks; None in the first run
        """
        taught = torch.zeros_like(own).repeat(1, 2, 1) if taught is None else taught
        relative = taught - taught.amax(2, keepdim=True)
        matches = 4 * torch.cat([taught, relative, own], 1).unflatten(2, hidden.shape[2:])
        near = F.max_pool2d(strokes, DETAIL)
        reach = [F.avg_pool2d(F.max_pool2d(near, n, 1, n // 2), n, 1, n // 2) for n in (3, 7)]
        fine = F.pixel_unshuffle(torch.cat([2 * prior - 1, 2 * strokes], 1), DETAIL)
        evidence = self.evidence(torch.cat([matches, fine, *reach], 1))
        return (self.gates(0.5 * self.context(hidden) + evidence).float() - 2).sigmoid()


def correct(prior: Tensor, gates: Tensor) -> Tensor:
    """Apply gates to a (B, 1, Y, X) probability of any resolution."""
    remove, add = F.interpolate(gates, prior.shape[2:], mode="bilinear").chunk(2, 1)
    return prior * (1 - remove) + (1 - prior) * add


def grow(strokes: Tensor, corrected: Tensor) -> Tensor:
    """Return strokes widened to every cell of which the corrected mask is sure."""
    sure = torch.cat([corrected < 0.1, corrected > 0.8], 1).float()
    return torch.where(strokes.amax(1, keepdim=True) > 0, strokes, sure)


def restrain(gates: Tensor, taught: Tensor) -> Tensor:
    """Shut the gates on patches far more like what the user left alone than like any mistake."""
    wrongly_in, wrongly_out, rightly_out, rightly_in = taught[:, CUES + 4 : CUES + 8].unbind(1)
    margins = torch.stack([wrongly_in - rightly_in, wrongly_out - rightly_out], 1)
    grid = [side // DETAIL for side in gates.shape[2:]]
    allowed = torch.sigmoid(25 * (margins + 0.17)).unflatten(2, grid)
    return gates * F.interpolate(allowed, gates.shape[2:], mode="bilinear")
