"""The optimisation loop and the loss that every recipe shares."""

import math
from collections.abc import Callable, Iterable
from pathlib import Path

import torch
from safetensors.torch import save
from torch import Tensor, nn
from torch.nn import functional as F
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from napari_coseg.errors import CosegError
from napari_coseg.files import write_atomically
from napari_coseg.models.catalog import file_name
from napari_coseg.models.loading import device

_CHECKPOINTS = 10


def half_precision() -> torch.autocast:
    """Return a context that computes in bfloat16 on a CUDA device."""
    return torch.autocast("cuda", torch.bfloat16, enabled=device().type == "cuda")


def mask_loss(logits: Tensor, truth: Tensor, weights: Tensor, overlap: float = 1.0) -> Tensor:
    """Cross-entropy plus `overlap` times 1 - soft IoU, averaged over images with (B,) weights."""
    logits = logits.float()
    entropy = F.binary_cross_entropy_with_logits(logits, truth, reduction="none").mean((1, 2, 3))
    probability = logits.sigmoid()
    shared = (probability * truth).mean((1, 2, 3))
    union = (probability + truth).mean((1, 2, 3)) - shared
    loss = entropy + overlap * (1 - (shared + 1e-4) / (union + 1e-4))
    return (loss * weights).sum() / weights.sum().clamp(min=1)


def optimise(
    networks: dict[str, nn.Module],
    parameter_groups: Iterable[dict[str, object]],
    losses: Callable[[], dict[str, Tensor]],
    steps: int,
    out: Path,
) -> None:
    """Minimise the sum of `losses()` by AdamW on a cosine schedule.

    A moving average of each network goes to `out/<name>.safetensors`, in float16, at every tenth
    of the way.
    """
    optimiser = torch.optim.AdamW(parameter_groups, fused=device().type == "cuda")
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser,
        lambda step: min(
            (step + 1) / (0.04 * steps), 0.5 + 0.49 * math.cos(math.pi * step / steps)
        ),
    )
    average = get_ema_multi_avg_fn(max(0.0, 1 - 12 / steps))
    averages = {
        name: AveragedModel(net, multi_avg_fn=average, use_buffers=True)
        for name, net in networks.items()
    }
    recent: list[Tensor] = []
    for step in range(1, steps + 1):
        named = losses()
        values = torch.stack(list(named.values()))
        optimiser.zero_grad()
        values.sum().backward()
        for network in networks.values():
            nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimiser.step()
        schedule.step()
        recent.append(values.detach())
        if step % 4 == 0 or step == steps:
            for name, network in networks.items():
                averages[name].update_parameters(network)
        if step % math.ceil(steps / _CHECKPOINTS) == 0 or step == steps:
            means, recent = torch.stack(recent).mean(0), []
            if not means.isfinite().all():
                raise CosegError(
                    f"The loss diverged by step {step}; {out} has the last good weights."
                )
            print(step, *(f"{k} {v:.4f}" for k, v in zip(named, means, strict=True)), flush=True)
            for name, averaged in averages.items():
                state = {k: v.half().contiguous() for k, v in averaged.module.state_dict().items()}
                write_atomically(out / file_name(name), save(state))
