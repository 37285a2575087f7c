"""What a group has learned, as a safetensors file."""

from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from napari_coseg.arrays import Array
from napari_coseg.errors import CosegError, cause
from napari_coseg.io.settings_file import encode_document, parse_document, read_bytes
from napari_coseg.learned import Examples, Learned

KIND, VERSION = "napari-coseg learned", 1
_D = 411
_SHAPES = {
    "references.0": (1, None, 24, _D),
    "references.1": (1, None, 24),
    "references.2": (1, None, 24),
    "spread.0": (1, 2, _D),
    "spread.1": (1, 2, _D, _D),
}


def encode_learned(learned: Learned) -> bytes:
    """Return the file. Its header, a JSON document, is the tensor of bytes named "about"."""
    about = {"classes": list(learned.examples), "class_names": dict(learned.class_names)}
    tensors: dict[str, Array] = {
        "about": np.frombuffer(encode_document(KIND, VERSION, about), np.uint8)
    }
    tensors |= dict(zip(_SHAPES, (*learned.references, *learned.spread), strict=True))
    for number, examples in learned.examples.items():
        tensors |= {f"{name}.{number}": array for name, array in examples._asdict().items()}
    return save(tensors)


def read_learned(path: Path) -> Learned:
    """Read a file that `encode_learned` made."""
    return parse_learned(read_bytes(path), path)


def parse_learned(content: bytes, path: Path) -> Learned:
    """Decode and check the content of such a file."""
    try:
        tensors = load(content)
        about = parse_document(tensors.pop("about").tobytes(), path, KIND, VERSION)
        shapes = dict(_SHAPES)
        for number in about["classes"]:
            count = len(tensors[f"roles.{number}"])
            shapes |= {f"descriptors.{number}": (count, _D), f"roles.{number}": (count, 8)}
        images = tensors["references.0"].shape[1]
        for name, shape in shapes.items():
            array = tensors[name]
            if array.shape != tuple(n or images for n in shape) or array.dtype != np.float32:
                raise ValueError(f"{name} is {array.dtype} of shape {array.shape}")
            if not np.isfinite(array).all():
                raise ValueError(f"{name} holds NaN")
        *references, means, precisions = (tensors[name] for name in _SHAPES)
        examples = {
            int(number): Examples(tensors[f"descriptors.{number}"], tensors[f"roles.{number}"])
            for number in about["classes"]
        }
        names = {int(number): str(name) for number, name in about["class_names"].items()}
    except (SafetensorError, KeyError, ValueError, TypeError, IndexError, AttributeError) as error:
        raise CosegError(f"{path} is damaged or is not a {KIND} file ({cause(error)}).") from error
    return Learned(tuple(references), (means, precisions), examples, names)
