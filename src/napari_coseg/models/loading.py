"""Put weights into a network, on the best device at hand."""

import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TypeVar

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from napari_coseg.arrays import Bytes, Floats
from napari_coseg.errors import CosegError, cause
from napari_coseg.models import catalog
from napari_coseg.models.triton_guard import isolate_triton

Network = TypeVar("Network", bound=nn.Module)


@cache
def device() -> torch.device:
    """Return the device named by COSEG_DEVICE, or else CUDA, MPS or the CPU, in that order."""
    available: dict[str, Callable[[], bool]] = {
        "cuda": torch.cuda.is_available,
        "mps": torch.backends.mps.is_available,
        "cpu": lambda: True,
    }
    wanted = os.environ.get("COSEG_DEVICE")
    for name, is_available in available.items():
        if wanted in (None, "", name) and is_available():
            return torch.device(name)
    raise CosegError(f"COSEG_DEVICE is {wanted!r}, but this machine has no such device.")


def load(build: Callable[[], Network], path: Path) -> Network:
    """Build a network for inference from the tensors that it needs in a safetensors file."""
    isolate_triton()
    with torch.device("meta"):  # Skips the random initialisation.
        network = build()
    try:
        with safe_open(path, "pt") as file:
            state = {
                key: file.get_tensor(key).to(device(), empty.dtype, copy=True)
                for key, empty in network.state_dict().items()
            }
        network.load_state_dict(state, assign=True)
    except (SafetensorError, OSError, RuntimeError) as error:
        raise CosegError(
            f"The model file {path} is damaged or holds another model ({cause(error)}). "
            "Delete it and download it again."
        ) from error
    return network.eval().requires_grad_(False)


@cache
def shipped(build: type[Network], name: str) -> Network:
    """Return one of the networks whose weights come with the package, loading it once."""
    network = load(build, catalog.SHIPPED / catalog.file_name(name))
    return network.to(memory_format=torch.channels_last)


def as_batch(image: Bytes) -> Tensor:
    """Return an 8-bit (Y, X, 3) image as (1, 3, Y, X) in 0..1, on the device."""
    return torch.from_numpy(image).to(device())[None].movedim(3, 1) / 255


def as_map(batch: Tensor) -> Floats:
    """Return a (1, 1, Y, X) tensor as a (Y, X) array."""
    return batch[0, 0].float().cpu().numpy()
