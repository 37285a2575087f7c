"""Put weights into a network, on the best device at hand."""

import os
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn
from torch.nn import functional as F

from napari_coseg.arrays import Bytes, Floats
from napari_coseg.errors import CosegError
from napari_coseg.models import catalog

Network = TypeVar("Network", bound=nn.Module)


@cache
def device() -> torch.device:
    """Return the device named by COSEG_DEVICE, or else CUDA, MPS or the CPU, in that order."""
    available: dict[str, Callable[[], bool]] = {
        "cuda": _cuda_works,
        "mps": torch.backends.mps.is_available,
        "cpu": lambda: True,
    }
    wanted = os.environ.get("COSEG_DEVICE")
    for name, is_available in available.items():
        if wanted in (None, "", name) and is_available():
            return torch.device(name)
    raise CosegError(f"COSEG_DEVICE is {wanted!r}, but this machine has no such device.")


def _cuda_works() -> bool:
    """A card that is too old for this build of torch is listed, but can run nothing."""
    try:
        return torch.cuda.is_available() and bool(torch.ones(1, device="cuda").add(1).item())
    except RuntimeError:
        return False


@cache
def precision() -> torch.dtype:
    """Return float16 on an NVIDIA card, and bfloat16 on a CPU that has instructions for it."""
    if device().type == "cuda":
        return torch.float16
    is_allowed = device().type == "cpu" and torch.backends.cpu.get_cpu_capability() == "AVX512"
    is_fast = is_allowed and torch.cpu.get_capabilities().get("avx512_bf16")
    return torch.bfloat16 if is_fast else torch.float32


def in_precision() -> AbstractContextManager[object]:
    """Return a context for inference that computes in the `precision`. Graphs are in float32."""
    if torch.compiler.is_exporting() or precision() == torch.float32:
        return nullcontext()
    return torch.autocast(device().type, precision())


def half_precision() -> AbstractContextManager[object]:
    """Return a context for training that computes in bfloat16 on a GPU too."""
    return torch.autocast("cuda", torch.bfloat16) if device().type == "cuda" else in_precision()


def filled(build: Callable[[], Network], tensor_named: Callable[[str], Tensor]) -> Network:
    """Build a network for inference, asking only for the tensors that it needs."""
    with torch.device("meta"):  # Skips the random initialisation.
        network = build()
    state = {
        key: tensor_named(key).to(device(), empty.dtype, copy=True)
        for key, empty in network.state_dict().items()
    }
    network.load_state_dict(state, assign=True)
    return network.eval().requires_grad_(False)


def load(build: Callable[[], Network], path: Path) -> Network:
    """Build a network for inference from a safetensors file."""
    try:
        with safe_open(path, "pt") as file:
            return filled(build, file.get_tensor)
    except torch.OutOfMemoryError as error:
        raise CosegError("The GPU is out of memory. Free some, or set COSEG_DEVICE=cpu.") from error
    except (SafetensorError, OSError, RuntimeError, KeyError) as error:
        raise catalog.damaged(path, error) from error


def under(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return the tensors whose names have a prefix, without it."""
    return {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}


@cache
def shipped(build: type[Network], name: str) -> Network:
    """Return one of the networks whose weights come with the package, loading it once."""
    network = load(build, catalog.weights_file(name))
    return network.to(memory_format=torch.channels_last)


def as_batch(image: Bytes) -> Tensor:
    """Return an 8-bit (Y, X, 3) image as (1, 3, Y, X) in 0..1, on the device."""
    return torch.from_numpy(image).to(device())[None].movedim(3, 1) / 255


def as_map(batch: Tensor) -> Floats:
    """Return a (1, 1, Y, X) tensor as a (Y, X) array."""
    return batch[0, 0].float().cpu().numpy()


def shrunk_by_area(batch: Tensor, size: Any) -> Tensor:
    """Shrink (B, C, Y, X) maps. Apple's GPUs can do that only by whole factors, so the CPU does."""
    movable = batch.cpu() if batch.is_mps else batch
    return F.interpolate(movable, size, mode="area").to(batch.device)
