"""The optimisation loop that every recipe shares."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from napari_coseg.errors import CosegError
from napari_coseg.models.loading import device, under
from napari_coseg.models.triton_guard import isolate_triton
from napari_coseg.training.recipe import Networks, ParameterGroups

_ABSURD = 200
"""No loss or weight of a sound training comes near this."""


class DivergedError(CosegError):
    """The loss or the weights have run away."""


class Loop:
    """AdamW on a cosine schedule, with a moving average of each network as its result."""

    def __init__(
        self,
        networks: Networks,
        groups: ParameterGroups,
        steps: int,
        rate: float = 1,
    ) -> None:
        isolate_triton()
        self.steps, self.done = steps, 0
        self._networks = nn.ModuleDict(networks)
        self._optimiser = torch.optim.AdamW(groups, fused=device().type != "mps")
        self._rates = [rate * group["lr"] for group in self._optimiser.param_groups]
        average = get_ema_multi_avg_fn(max(0.0, 1 - 40 / steps))
        self._average = AveragedModel(self._networks, multi_avg_fn=average, use_buffers=True)
        self._average.eval()

    def averaged(self) -> Networks:
        """Return the moving average of each network."""
        return dict(self._average.module.named_children())

    def step(self, losses: Mapping[str, Tensor]) -> float:
        """Take one step down the sum of the losses, and return that sum."""
        share = min(
            (self.done + 1) / (0.04 * self.steps),
            0.5 + 0.49 * math.cos(math.pi * self.done / self.steps),
        )
        for group, rate in zip(self._optimiser.param_groups, self._rates, strict=True):
            group["lr"] = share * rate
        self._optimiser.zero_grad()
        total = torch.stack(list(losses.values())).sum()
        total.backward()
        norms = [nn.utils.clip_grad_norm_(n.parameters(), 1.0) for n in self._networks.values()]
        is_sound = bool(total < _ABSURD and torch.stack(norms).isfinite().all())
        if is_sound:
            self._optimiser.step()
            with torch.no_grad():
                peaks = [weights.abs().max() for weights in self._networks.parameters()]
            is_sound = bool(torch.stack(peaks).max() < _ABSURD)
        if not is_sound:
            raise DivergedError(f"The loss diverged at step {self.done + 1}.")
        self.done += 1
        if self.done % 4 == 0 or self.done == self.steps:
            self._average.update_parameters(self._networks)
        return total.item()

    def state(self) -> dict[str, Tensor]:
        """Return all that `resume` needs, as named tensors."""
        moments = self._optimiser.state_dict()["state"]
        return (
            {"done": torch.tensor(self.done)}
            | self._networks.state_dict(prefix="now.")
            | self._average.state_dict(prefix="average.")
            | {f"adam.{n}.{k}": v for n, of_one in moments.items() for k, v in of_one.items()}
        )

    def resume(self, state: Mapping[str, Tensor]) -> None:
        """Go on from a `state` of the same networks."""
        self.done = int(state["done"])
        self._networks.load_state_dict(under("now.", state))
        self._average.load_state_dict(under("average.", state))
        moments: dict[int, dict[str, Tensor]] = {}
        parameters = [p for group in self._optimiser.param_groups for p in group["params"]]
        for key, tensor in under("adam.", state).items():
            number, name = key.split(".")
            like = parameters[int(number)]  # The fused step needs both laid out alike.
            laid_out = tensor if name == "step" else torch.empty_like(like).copy_(tensor)
            moments.setdefault(int(number), {})[name] = laid_out
        self._optimiser.load_state_dict(self._optimiser.state_dict() | {"state": moments})
