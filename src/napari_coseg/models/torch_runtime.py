"""Run the steps in torch: on a GPU, where threads share batches, or with a user's own network."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from concurrent.futures import Future
from threading import Lock

import numpy as np
import torch
from torch import Tensor, nn

from napari_coseg.arrays import Array
from napari_coseg.models import steps
from napari_coseg.models.loading import device

_Request = tuple[Sequence[Array], Future[list[Array]]]
_waiting: defaultdict[Hashable, list[_Request]] = defaultdict(list)
_queueing, _computing = Lock(), Lock()


def run(
    step: str, inputs: Sequence[Array], network: nn.Module | None, shipped: str | None
) -> list[Array]:
    """Run a step with a `network`, or else with the `shipped` one.

    While a GPU is busy, the threads that ask for the same step on the same shapes line up. The
    first of them to get its turn computes for all, as one batch.
    """
    answer: Future[list[Array]] = Future()
    key = (step, network, *(one.shape for one in inputs)) if device().type == "cuda" else answer
    with _queueing:
        _waiting[key].append((inputs, answer))
    with _computing:
        if not answer.done():
            with _queueing:
                requests = _waiting.pop(key)
            try:
                _answer(step, steps.network(shipped) if network is None else network, requests)
            except BaseException as error:
                for _, failed in requests:
                    failed.set_exception(error)
    return answer.result()


@torch.inference_mode()
def _answer(step: str, network: nn.Module | None, requests: Sequence[_Request]) -> None:
    batch = [_joined(arrays) for arrays in zip(*(inputs for inputs, _ in requests), strict=True)]
    outputs = [one.cpu().numpy() for one in getattr(steps, step)(network, *batch)]
    parts = [np.split(output, len(requests)) for output in outputs]
    for (_, answer), *own in zip(requests, *parts, strict=True):
        answer.set_result([part.copy() for part in own])


def _joined(arrays: Sequence[Array]) -> Tensor:
    """What the whole group shares is sent to the device only once."""
    sent = {id(one): one for one in arrays}
    tensors = {
        key: torch.tensor(np.ascontiguousarray(one), device=device()) for key, one in sent.items()
    }
    return torch.cat([tensors[id(one)] for one in arrays])
