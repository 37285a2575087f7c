"""What a group has learned, as plain arrays of bounded size."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from napari_coseg.arrays import Floats

Usual = tuple[Floats, Floats]
"""How a group's patches vary inside its masks and outside them: means and precisions."""


class Examples(NamedTuple):
    """Marked patches, for one class."""

    descriptors: Floats
    """(L, D)"""
    roles: Floats
    """(L, 8) the stroke head's four roles by the strokes, then by the masks grown from them."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Learned:
    """Lets new images be masked as if they belonged to the group. It holds no pixels."""

    class_names: Mapping[int, str] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class LearnedPhotos(Learned):
    """Of a group of photos."""

    references: tuple[Floats, ...]
    """The prototypes of the group's images."""
    spread: Usual
    examples: Mapping[int, Examples]


@dataclass(frozen=True, eq=False)
class LearnedField(Learned):
    """Of a group of fields."""

    scale: float
    weights: Mapping[int, Floats]
    """For each class, as `stages.field_strokes.fit` gives them."""
