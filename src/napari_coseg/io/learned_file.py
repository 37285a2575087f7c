"""What a group has learned, as a safetensors file."""

import math
from itertools import starmap
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from napari_coseg import stages
from napari_coseg.arrays import Array
from napari_coseg.document.labels import OBJECT
from napari_coseg.document.learned import (
    Classifier,
    Examples,
    Learned,
    LearnedField,
    LearnedPhotos,
    Perceptron,
)
from napari_coseg.errors import CosegError, cause
from napari_coseg.io.settings_file import encode_document, parse_document, read_bytes

KIND, VERSION = "napari-coseg learned", 2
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
    about: dict[str, object] = {
        "class_names": dict(learned.class_names),
        "classes": learned.classes,
        "splitting": learned.splitting,
    }
    tensors: dict[str, Array] = {}
    about["classifiers"] = [
        one._replace(perceptrons=list(one.perceptrons))._asdict()  # type: ignore[arg-type]
        for one in learned.classifiers
    ]
    for place, classifier in enumerate(learned.classifiers):
        for name, perceptron in classifier.perceptrons.items():
            parts = perceptron._asdict().items()
            tensors |= {f"classifier.{place}.{name}.{part}": array for part, array in parts}
    if isinstance(learned, LearnedField):
        about |= {"scale": learned.scale, "object_width": learned.object_width}
        tensors |= {f"weights.{number}": weights for number, weights in learned.weights.items()}
    elif isinstance(learned, LearnedPhotos):
        tensors |= dict(zip(_SHAPES, (*learned.references, *learned.statistics), strict=True))
        for number, examples in learned.examples.items():
            tensors |= {f"{name}.{number}": array for name, array in examples._asdict().items()}
    return save(
        {"about": np.frombuffer(encode_document(KIND, VERSION, about), np.uint8), **tensors}
    )


def read_learned(path: Path) -> Learned:
    """Read a file that `encode_learned` made."""
    return parse_learned(read_bytes(path), path)


def parse_learned(content: bytes, path: Path) -> Learned:
    """Decode and check the content of such a file."""

    def tensor(name: str, *shape: int) -> Array:
        array = tensors[name]
        if array.shape != shape or array.dtype != np.float32 or not np.isfinite(array).all():
            raise ValueError(f"{name} is not finite float32 of shape {shape}")
        return array

    def classifier(place: int, entry: dict[str, Any]) -> Classifier:
        classes, hidden = tuple(map(int, entry["classes"])), stages.classifier.HIDDEN
        perceptrons, outputs = {}, 1 + len(classes)
        for name in entry["perceptrons"]:
            inputs = stages.pixel_features.CHANNELS[name]
            shapes = (hidden, inputs), (hidden,), (outputs, hidden), (outputs,)
            parts = zip(Perceptron._fields, shapes, strict=True)
            perceptrons[name] = Perceptron(
                *(tensor(f"classifier.{place}.{name}.{part}", *shape) for part, shape in parts)
            )
        trust, threshold = float(entry["trust"]), float(entry["threshold"])
        error = float(entry["prior_error"])
        if not (
            0 <= trust <= 1
            and 0 <= error <= 1
            and math.isfinite(threshold)
            and classes[0] == OBJECT
        ):
            raise ValueError("a classifier's numbers are out of range")
        return Classifier(perceptrons, classes, trust, threshold, error)

    try:
        tensors = load(content)
        about = parse_document(tensors["about"].tobytes(), path, KIND, VERSION)
        names = {int(number): str(name) for number, name in about["class_names"].items()}
        numbers = [int(number) for number in about["classes"]]
        taught = tuple(starmap(classifier, enumerate(about.get("classifiers", ()))))
        if "scale" in about:
            linear = [n for n in numbers if not taught or f"weights.{n}" in tensors]
            weights = {n: tensor(f"weights.{n}", stages.linear_correction.SIZE) for n in linear}
            scale, width = float(about["scale"]), float(about.get("object_width", 0))
            if not (0 < scale <= 4 and 0 <= width < math.inf):
                raise ValueError("its scale is out of range")
            way = str(about.get("splitting", ""))
            return LearnedField(
                scale, weights, width, class_names=names, classifiers=taught, splitting=way
            )
        images = tensors["references.0"].shape[1]
        *references, means, precisions = (
            tensor(name, *(n or images for n in shape)) for name, shape in _SHAPES.items()
        )
        examples = {}
        for number in numbers:
            count = len(tensors[f"roles.{number}"])
            parts = tensor(f"descriptors.{number}", count, _D), tensor(f"roles.{number}", count, 8)
            examples[number] = Examples(*parts)
        return LearnedPhotos(
            tuple(references), (means, precisions), examples, class_names=names, classifiers=taught
        )
    except (SafetensorError, KeyError, ValueError, TypeError, IndexError, AttributeError) as error:
        raise CosegError(f"{path} is damaged or is not a {KIND} file ({cause(error)}).") from error
