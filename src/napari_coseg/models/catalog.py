"""The backbones and fusion networks: their names, where they lie, and their download."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import platformdirs

from napari_coseg.errors import CosegError, cause
from napari_coseg.files import file_digest
from napari_coseg.progress import Progress, silent

FOLDER_VARIABLE = "COSEG_MODELS"
SHIPPED = Path(__file__).parent / "weights"
SUFFIX = ".safetensors"


@dataclass(frozen=True)
class Pretrained:
    """A model on Hugging Face."""

    repository: str
    revision: str
    """The commit that is downloaded, so that every machine gets the same weights."""
    megabytes: int
    licence: str


BACKBONES = {
    "dinov2-small": Pretrained(
        "timm/vit_small_patch14_reg4_dinov2.lvd142m",
        "c04b5193082a8d5b0c4856c7937384a48136c5de",
        88,
        "Apache-2.0",
    ),
    "dinov2-base": Pretrained(
        "timm/vit_base_patch14_reg4_dinov2.lvd142m",
        "3b06466a5548c52b8b98822e1390987695fcbf82",
        346,
        "Apache-2.0",
    ),
    "vgg16": Pretrained(
        "timm/vgg16.tv_in1k", "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f", 553, "BSD-3-Clause"
    ),
    "resnet18": Pretrained(
        "timm/resnet18.a1_in1k", "491b427b45c94c7fb0e78b5474cc919aff584bbf", 47, "Apache-2.0"
    ),
    "resnet50": Pretrained(
        "timm/resnet50.a1_in1k", "767268603ca0cb0bfe326fa87277f19c419566ef", 102, "Apache-2.0"
    ),
}
DEFAULT_BACKBONE = "dinov2-small"
SAM = "sam2.1-tiny"
PRETRAINED = {
    **BACKBONES,
    SAM: Pretrained(
        "facebook/sam2.1-hiera-tiny", "de431c4043854a71d8101e17995dfe596bf101a5", 156, "Apache-2.0"
    ),
}
NETWORKS = ("fusion-dino", "fusion-vgg")
DEFAULT_NETWORK = NETWORKS[0]


class NetworkFile(NamedTuple):
    """A fusion network's file as it is now."""

    path: Path
    digest: str


def file_name(name: str) -> str:
    """Return what a model's file is called in a folder of models."""
    return name + SUFFIX


def trained_folder() -> Path:
    """Return where users' networks are kept: COSEG_TRAINED, or the system's place for data."""
    named = os.environ.get("COSEG_TRAINED")
    return (
        Path(named).expanduser()
        if named
        else platformdirs.user_data_path("napari-coseg") / "models"
    )


def network_names() -> list[str]:
    """Return the shipped fusion networks, then those that the user has trained."""
    trained = sorted(path.stem for path in trained_folder().glob(f"*{SUFFIX}"))
    return list(dict.fromkeys([*NETWORKS, *trained]))


def is_path(model: str) -> bool:
    """Say whether a model is given as a file rather than by name."""
    return model.lower().endswith(SUFFIX) or Path(model).name != model


def network_path(model: str) -> Path:
    """Return where a fusion network lies, or would lie, given its name or its file."""
    if is_path(model):
        return Path(model).expanduser()
    return (SHIPPED if model in NETWORKS else trained_folder()) / file_name(model)


def new_network_path(model: str) -> Path:
    """Return where to write a network that is being trained."""
    if not model or model.lower() in NETWORKS:
        raise CosegError("Give the new model a name of its own.")
    return network_path(model)


def network_file(model: str) -> NetworkFile:
    """Return the file of a fusion network that must be there."""
    try:
        return NetworkFile(path := network_path(model), file_digest(path))
    except OSError as error:
        if is_path(model):
            raise CosegError(f"Cannot read the model {model}: {cause(error)}.") from error
        known = ", ".join(network_names())
        raise CosegError(f"There is no model {model!r}. There are: {known}.") from error


def find(name: str) -> Path | None:
    """Return the file of a backbone's weights if it is on this machine. Uses no network."""
    if folder := os.environ.get(FOLDER_VARIABLE):
        path = Path(folder).expanduser() / file_name(name)
        return path if path.is_file() else None
    from huggingface_hub import try_to_load_from_cache

    cached = try_to_load_from_cache(**_hub_file(name))
    return Path(cached) if isinstance(cached, str) else None


def backbone_version(name: str) -> str:
    """Return a name for a backbone's weights, which is known before they are downloaded."""
    path = find(name) if os.environ.get(FOLDER_VARIABLE) else None
    return file_digest(path) if path else PRETRAINED[name].revision


def fetch(name: str, progress: Progress = silent) -> Path:
    """Return the file of a backbone's weights, downloading it unless a model folder is set."""
    if path := find(name):
        return path
    if folder := os.environ.get(FOLDER_VARIABLE):
        raise CosegError(
            f"The model folder {folder} ({FOLDER_VARIABLE}) has no {file_name(name)}. "
            f"Fill it with: coseg models download {name} --to FOLDER"
        )
    return download(name, progress)


def weights_file(name: str) -> Path:
    """Return the file of a shipped network, or of a pretrained one, downloading that if need be."""
    return fetch(name) if name in PRETRAINED else SHIPPED / file_name(name)


def damaged(path: Path, error: Exception) -> CosegError:
    """Return the error for a file of weights that does not load."""
    return CosegError(
        f"The model file {path} is damaged or holds another model ({cause(error)}). "
        "Delete it and download it again."
    )


def download(name: str, progress: Progress = silent) -> Path:
    """Download a backbone into the Hugging Face cache and return its file."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url
    from huggingface_hub.utils import logging
    from tqdm import tqdm

    task, total = f"Downloading {name} (MB)", PRETRAINED[name].megabytes

    class Report(tqdm):  # type: ignore[misc]
        def __init__(self, *_: Any, initial: int = 0, **__: Any) -> None:
            super().__init__(disable=True, initial=initial)

        def update(self, n: float = 1) -> None:
            self.n += n
            progress(task, min(int(self.n / 1e6), total), total)

    progress(task, 0, total)
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()  # The hub logs each retry; the user gets one line, below.
    try:
        # With no connection this fails at once; the download would retry for half a minute.
        get_hf_file_metadata(hf_hub_url(**_hub_file(name)))
        return Path(hf_hub_download(**_hub_file(name), tqdm_class=Report))
    except Exception as error:
        raise CosegError(
            f"Could not download the model {name} from huggingface.co: "
            f"{cause(error.__cause__ or error).rstrip('.')}. Check the connection, or set "
            f"{FOLDER_VARIABLE} to a folder filled by: coseg models download --to FOLDER"
        ) from error
    finally:
        logging.set_verbosity(verbosity)


def _hub_file(name: str) -> dict[str, Any]:
    model = PRETRAINED[name]
    return {
        "repo_id": model.repository,
        "filename": "model.safetensors",
        "revision": model.revision,
    }
