"""A group's objects, with their measurements, as plain data."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from napari_coseg.arrays import Packed

Row = dict[str, Any]
_FIRST_COLUMNS = "image", "frame", "label"


class Place(NamedTuple):
    """Where an object's middle lies, in pixels."""

    image: int
    y: float
    x: float
    width: int
    """Of its box, along the longer side."""


@dataclass(frozen=True)
class Objects:
    """Label images by the image's index, and a row for each object in each frame."""

    labels: Mapping[int, Packed] = field(default_factory=dict)
    unfiltered: Mapping[int, Packed] = field(default_factory=dict)
    """Before objects were dropped for their size or place, and holes were filled."""
    rows: list[Row] = field(default_factory=list)
    places: list[Place] = field(default_factory=list)
    """For each row."""
    summary: list[Row] = field(default_factory=list)
    """A row for each image, or for each frame of a stack."""

    @classmethod
    def joined(cls, parts: Iterable["Objects"]) -> "Objects":
        """Return the objects of several sets of images together."""
        labels: dict[int, Packed] = {}
        unfiltered: dict[int, Packed] = {}
        whole = cls(labels, unfiltered)
        for part in parts:
            labels |= part.labels
            unfiltered |= part.unfiltered
            for name in ("rows", "places", "summary"):
                getattr(whole, name).extend(getattr(part, name))
        return whole

    @property
    def columns(self) -> dict[str, list[Any]]:
        """The rows as columns."""
        return as_columns(self.rows, _FIRST_COLUMNS)

    @property
    def nbytes(self) -> int:
        """Roughly its size in memory."""
        return 2000 * len(self.rows) + sum(packed.nbytes for packed in self.labels.values())


def column_names(rows: list[Row]) -> list[str]:
    """Return every name that any row has."""
    layouts = dict.fromkeys(map(tuple, rows))
    return list(dict.fromkeys(name for layout in layouts for name in layout))


def as_columns(rows: list[Row], first: Iterable[str] = ()) -> dict[str, list[Any]]:
    """Return rows as columns. A measurement that a row lacks is NaN."""
    names = dict.fromkeys([*first, *column_names(rows)])
    return {name: [row.get(name, math.nan) for row in rows] for name in names}


def summarise(rows: list[Row], size: str, whole: float, classes: Iterable[str]) -> Row:
    """Count one frame's objects, and add up the column `size`, of which the frame has `whole`."""
    total, counts = sum(row[size] for row in rows), Counter(row["class"] for row in rows)
    summary = {"count": len(rows), size: total, "covered_percent": 100 * total / whole}
    names = list(classes)
    return summary | {f"count_{name}": counts[name] for name in names if len(names) > 1}
