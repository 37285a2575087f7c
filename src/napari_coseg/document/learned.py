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


@dataclass(frozen=True, eq=False, kw_only=True)
class Learned(ABC):
    """Lets new images be masked as if they belonged to the group. It holds no pixels."""

    class_names: Mapping[int, str] = field(default_factory=dict)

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
    """For each class, as `stages.field_strokes.fit` gives them."""
    object_width: float = 0.0
    """In the images' own pixels; 0 if it is to be measured."""

    @property
    def classes(self) -> list[int]:
        return list(self.weights)
