"""What the trainer hands a recipe, and what it gets back."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from napari_coseg.models import catalog
from napari_coseg.models.loading import device
from napari_coseg.progress import Progress
from napari_coseg.training.data.examples import Example

_Network = TypeVar("_Network", bound=nn.Module)
Networks = Mapping[str, nn.Module]
"""The network that is trained and, under "detail", any edge network that is tuned with it."""
ParameterGroups = Iterable[dict[str, object]]


@dataclass(frozen=True)
class Choices:
    """How to train. `coseg train --help` describes each."""

    model: str = catalog.DEFAULT_NETWORK
    from_scratch: bool = False
    alone: bool = False
    steps: int | None = None
    held_out: float = 0.1
    rate: float = 1.0
    seed: int = 0
    hold_out: tuple[str, ...] = ()


class Task(NamedTuple):
    """One training."""

    taught: Sequence[Example]
    held: Sequence[Example]
    choices: Choices
    weights: Mapping[str, Tensor]
    """Those to start from; none, from scratch."""
    progress: Progress


class Recipe(NamedTuple):
    """How to train a network."""

    networks: Networks
    groups: ParameterGroups
    losses: Callable[[int, np.random.Generator], dict[str, Tensor]]
    """Given the step's number and its own random generator, so that a training can resume."""
    steps: int
    """How many suit the data."""
    score: Callable[[Networks], float]
    """Of averaged networks on the held-out examples, in percent."""
    data: str
    """A digest of the examples that are taught."""


def trainable(network: _Network, weights: Mapping[str, Tensor]) -> _Network:
    """Return a network on the device and ready to train, with these weights if there are any."""
    if weights:
        network.load_state_dict({name: weights[name] for name in network.state_dict()})
    return network.to(device(), memory_format=torch.channels_last).train()  # type: ignore[call-overload]


@contextmanager
def seeded(task: Task, number: int) -> Iterator[np.random.Generator]:
    """Seed a batch that serves several steps, so that it is the same whichever asks first."""
    rng = np.random.default_rng([task.choices.seed, 0, number])
    with torch.random.fork_rng():
        torch.manual_seed(rng.integers(2**62))
        yield rng


def mask_loss(logits: Tensor, truth: Tensor, weights: Tensor, overlap: float = 1.0) -> Tensor:
    """Cross-entropy plus `overlap` times 1 - soft IoU, averaged over images with (B,) weights."""
    logits = logits.float()
    entropy = F.binary_cross_entropy_with_logits(logits, truth, reduction="none").mean((1, 2, 3))
    probability = logits.sigmoid()
    shared = (probability * truth).mean((1, 2, 3))
    union = (probability + truth).mean((1, 2, 3)) - shared
    loss = entropy + overlap * (1 - (shared + 1e-4) / (union + 1e-4))
    return (loss * weights).sum() / weights.sum().clamp(min=1)


def batch_iou(logits: Tensor, truth: Tensor, weights: Tensor) -> float:
    """Return the IoU in percent, averaged over images with (B,) weights."""
    found, wanted = logits > 0, truth > 0.5
    shared, union = (found & wanted).sum((1, 2, 3)), (found | wanted).sum((1, 2, 3))
    ious = torch.where(union > 0, shared / union.clamp(min=1), 1)
    return 100 * float((ious * weights).sum() / weights.sum().clamp(min=1))
