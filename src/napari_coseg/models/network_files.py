"""A fusion network as a safetensors file: shipped, or written by `coseg train`."""

import json
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import torch
import xxhash
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from napari_coseg.errors import CosegError, cause
from napari_coseg.models.catalog import NetworkFile
from napari_coseg.models.edge_net import EdgeNet
from napari_coseg.models.fusion_dino import FusionDino
from napari_coseg.models.fusion_vgg import FusionVGG
from napari_coseg.models.loading import filled, under

KIND, VERSION = "napari-coseg network", 1
_DETAIL, _TRAINING = "detail.", "training."
_LARGEST = 500 * 10**6


class Network(NamedTuple):
    """A fusion network and, if it was fine-tuned, the edge network that was tuned with it."""

    fusion: FusionVGG | FusionDino
    detail: EdgeNet | None = None


class Stored(NamedTuple):
    """All that a file holds."""

    network: Network
    card: dict[str, Any]
    training: dict[str, Tensor]
    """The state of a training that is not finished."""


def encode_network(
    network: Network, card: Mapping[str, Any], training: Mapping[str, Tensor]
) -> bytes:
    """Return the file, with the weights in float16."""
    detail = network.detail.state_dict(prefix=_DETAIL) if network.detail else {}
    tensors = {name: value.half() for name, value in (network.fusion.state_dict() | detail).items()}
    tensors |= {_TRAINING + name: value for name, value in training.items()}
    tensors = {name: value.cpu().contiguous() for name, value in tensors.items()}
    about = {"format": KIND, "version": VERSION, "checksum": _checksum(tensors), "card": card}
    return save(tensors, {"about": json.dumps(about)})


def read_network(path: Path) -> Stored:
    """Read and check a file. Its content is only ever taken as numbers."""
    try:
        if path.stat().st_size > _LARGEST:
            raise ValueError(f"it is larger than {_LARGEST // 10**6} MB")
        with safe_open(path, "pt") as file:
            about = json.loads((file.metadata() or {}).get("about", "{}"))
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        if about.get("version", VERSION) > VERSION:
            raise CosegError(f"{path} is from a newer napari-coseg: upgrade.")
        if "across" not in tensors and "vgg.0.1.weight" not in tensors:
            raise ValueError("it holds neither fusion-dino nor fusion-vgg")
        if "checksum" in about and about["checksum"] != _checksum(tensors):
            raise ValueError("its checksum does not match")
        if not all(value.isfinite().all() for value in tensors.values()):
            raise ValueError("some weights are not numbers")
        fusion = filled(FusionDino, tensors) if "across" in tensors else filled(FusionVGG, tensors)
        detail = filled(EdgeNet, found) if (found := under(_DETAIL, tensors)) else None
        for part in filter(None, (fusion, detail)):
            part.to(memory_format=torch.channels_last)
        return Stored(
            Network(fusion, detail), dict(about.get("card", {})), under(_TRAINING, tensors)
        )
    except (
        SafetensorError,
        OSError,
        RuntimeError,
        ValueError,
        KeyError,
        TypeError,
        AttributeError,
    ) as error:
        raise CosegError(
            f"{path} is damaged or is not a model from coseg train ({cause(error).rstrip('.')})."
        ) from error


@lru_cache(maxsize=3)
def network(file: NetworkFile) -> Network:
    """Return a file's network for inference, loading it once."""
    return read_network(file.path).network


def _checksum(tensors: Mapping[str, Tensor]) -> str:
    hasher = xxhash.xxh3_64()
    for name in sorted(tensors):
        hasher.update(tensors[name].reshape(-1).view(torch.uint8).numpy().data)
    return hasher.hexdigest()
