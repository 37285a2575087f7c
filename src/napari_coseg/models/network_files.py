"""A network as a safetensors file: shipped, or written by `coseg train`."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import torch
import xxhash
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from napari_coseg.errors import CosegError, cause
from napari_coseg.models.catalog import NetworkFile
from napari_coseg.models.edge_net import EdgeNet
from napari_coseg.models.fusion_dino import FusionDino
from napari_coseg.models.fusion_vgg import FusionVGG
from napari_coseg.models.loading import filled, under

KIND, VERSION = "napari-coseg network", 1
DETAIL = "detail"
_TRAINING = "training."
_LARGEST = 500 * 10**6
_DAMAGE = (SafetensorError, OSError, RuntimeError, ValueError, KeyError, TypeError, AttributeError)


class Network(NamedTuple):
    """A fusion network and, if it was fine-tuned, the edge network that was tuned with it."""

    fusion: FusionVGG | FusionDino
    detail: EdgeNet | None = None


class Stored(NamedTuple):
    """All that a file holds."""

    weights: dict[str, Tensor]
    card: dict[str, Any]
    training: dict[str, Tensor]
    """The state of a training that is not finished."""

    @property
    def recipe(self) -> str:
        """Which network it is. Fusion networks are known by their weights."""
        if "across" in self.weights:
            return "fusion-dino"
        return "fusion-vgg" if "vgg.0.1.weight" in self.weights else str(self.card.get("recipe"))


def encode_model(
    networks: Mapping[str, nn.Module], card: Mapping[str, Any], training: Mapping[str, Tensor]
) -> bytes:
    """Return the file, with the weights in float16."""
    tensors: dict[str, Tensor] = {}
    for name, network in networks.items():
        weights = network.state_dict(prefix=f"{DETAIL}." if name == DETAIL else "")
        tensors |= {
            key: x.half() if x.is_floating_point() else x.clone() for key, x in weights.items()
        }
    tensors |= {_TRAINING + name: value for name, value in training.items()}
    tensors = {name: value.cpu().contiguous() for name, value in tensors.items()}
    about = {"format": KIND, "version": VERSION, "checksum": _checksum(tensors), "card": card}
    return save(tensors, {"about": json.dumps(about)})


def read_model(path: Path) -> Stored:
    """Read and check a file. Its content is only ever taken as numbers."""
    with _named_if_damaged(path):
        if path.stat().st_size > _LARGEST:
            raise ValueError(f"it is larger than {_LARGEST // 10**6} MB")
        with safe_open(path, "pt") as file:
            about = json.loads((file.metadata() or {}).get("about", "{}"))
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        if about.get("version", VERSION) > VERSION:
            raise CosegError(f"{path} is from a newer napari-coseg: upgrade.")
        if "checksum" in about and about["checksum"] != _checksum(tensors):
            raise ValueError("its checksum does not match")
        if not all(value.isfinite().all() for value in tensors.values()):
            raise ValueError("some weights are not numbers")
        weights = {name: x for name, x in tensors.items() if not name.startswith(_TRAINING)}
        return Stored(weights, dict(about.get("card", {})), under(_TRAINING, tensors))


@lru_cache(maxsize=4)
def network(file: NetworkFile) -> Network:
    """Return a file's fusion network for inference, loading it once."""
    stored = read_model(file.path)
    with _named_if_damaged(file.path):
        fusion: FusionVGG | FusionDino
        if stored.recipe == "fusion-dino":
            fusion = filled(FusionDino, stored.weights.__getitem__)
        elif stored.recipe == "fusion-vgg":
            fusion = filled(FusionVGG, stored.weights.__getitem__)
        else:
            raise ValueError("it holds neither fusion-dino nor fusion-vgg")
        tuned = under(f"{DETAIL}.", stored.weights)
        detail = filled(EdgeNet, tuned.__getitem__) if tuned else None
    for part in filter(None, (fusion, detail)):
        part.to(memory_format=torch.channels_last)
    return Network(fusion, detail)


@contextmanager
def _named_if_damaged(path: Path) -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise
    except _DAMAGE as error:
        raise CosegError(
            f"{path} is damaged or is not a model from coseg train ({cause(error).rstrip('.')})."
        ) from error


def _checksum(tensors: Mapping[str, Tensor]) -> str:
    hasher = xxhash.xxh3_64()
    for name in sorted(tensors):
        hasher.update(tensors[name].reshape(-1).view(torch.uint8).numpy().data)
    return hasher.hexdigest()
