"""What a group has learned, as plain arrays of bounded size."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from napari_coseg.arrays import Floats

PatchStatistics = tuple[Floats, Floats]
"""How a group's patches vary inside its masks and outside them: means and precisions."""


class Examples(NamedTuple):
    """Marked patches, for one class."""

    descriptors: Floats
    """(L, D)"""
    roles: Floats
    """(L, 8) the stroke head's four roles by the strokes, then by the masks grown from them."""


class Perceptron(NamedTuple):
    """Two layers. The outputs are the logit of the mask, and then one for each class."""

    first: Floats
    """(hidden, features)"""
    first_bias: Floats
    second: Floats
    """(outputs, hidden)"""
    second_bias: Floats


class Classifier(NamedTuple):
    """What `stages.classifier.fit` makes of a group's examples."""

    perceptrons: Mapping[str, Perceptron]
    """By the name of the description that each reads."""
    classes: tuple[int, ...]
    trust: float
    """From 0 to 1, the weight of the prior's logit."""
    threshold: float = 0.0
    prior_error: float = 1.0
    """How wrong the examples have shown the prior to be, as 1 - IoU."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Learned(ABC):
    """Lets new images be masked as if they belonged to the group. It holds no pixels."""

    class_names: Mapping[int, str] = field(default_factory=dict)
    classifiers: tuple[Classifier, ...] = ()
    """One from each group that has added examples, the earliest first."""
    splitting: str = ""
    """The way in which the group's masks were split into objects."""

    @property
    @abstractmethod
    def classes(self) -> list[int]:
        """The numbers of the classes that were taught."""


@dataclass(frozen=True, eq=False)
class LearnedPhotos(Learned):
    """Of a group of photos."""

    references: tuple[Floats, ...]
    """The prototypes of the group's images."""
    statistics: PatchStatistics
    examples: Mapping[int, Examples]

    @property
    def classes(self) -> list[int]:
        return list(self.examples)


@dataclass(frozen=True, eq=False)
class LearnedField(Learned):
    """Of a group of fields."""

    scale: float
    weights: Mapping[int, Floats]
    """For each class, the `stages.linear_correction` that a file of version 1 holds."""
    object_width: float = 0.0
    """In the images' own pixels; 0 if it is to be measured."""

    @property
    def classes(self) -> list[int]:
        return sorted(set(self.weights).union(*(one.classes for one in self.classifiers)))
