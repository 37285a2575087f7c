"""Everything that the user has made for a group, as one immutable value."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from napari_coseg.arrays import Packed
from napari_coseg.document.annotations import Annotations, Overrides
from napari_coseg.document.labels import OBJECT, default_name
from napari_coseg.document.learned import Learned
from napari_coseg.settings import Settings

_PAINTED = ("strokes", "local_strokes", "edits", "side_paint", "coarse_paint")


class DetachedWork(NamedTuple):
    """Work on an image that has left the group. It is kept for when the image comes back."""

    entry: Mapping[str, Any]
    """What a project records of the image, by which it is known again."""
    annotations: Annotations
    overrides: Mapping[str, Packed]


@dataclass(frozen=True)
class Work:
    """Images are counted by their index in the group. Those without annotations are left out."""

    settings: Settings = field(default_factory=Settings)
    annotations: Mapping[int, Annotations] = field(default_factory=dict)
    overrides: Overrides = field(default_factory=Overrides)
    class_names: Mapping[int, str] = field(default_factory=lambda: {OBJECT: default_name(OBJECT)})
    learned: Learned | None = None
    detached: tuple[DetachedWork, ...] = ()
    class_colours: Mapping[int, str] = field(default_factory=dict)
    """Those that the user has chosen, as "#rrggbb"."""

    def of(self, index: int) -> Annotations:
        """Return an image's annotations, which may be empty."""
        return self.annotations.get(index) or Annotations()

    def with_annotations(self, changed: Mapping[int, Annotations]) -> Self:
        """Return a copy in which some images have other annotations."""
        merged = {**self.annotations, **changed}
        return replace(self, annotations={index: one for index, one in merged.items() if one})

    def under(self, newer: "Work", base: "Work") -> Self:
        """Return this work with whatever was done to get from `base` to `newer` laid over it."""
        changed = {
            index: _merged(self.of(index), annotations, base.of(index))
            for index, annotations in newer.annotations.items()
        }
        own_maps = {name: maps for name, maps in vars(newer.overrides).items() if maps}
        return replace(
            self.with_annotations(changed),
            overrides=replace(self.overrides, **own_maps),
            class_names={**self.class_names, **newer.class_names},
            class_colours={**self.class_colours, **newer.class_colours},
            learned=newer.learned or self.learned,
            detached=newer.detached,
        )


def _merged(older: Annotations, newer: Annotations, base: Annotations) -> Annotations:
    changes: dict[str, Any] = {}
    for name, value in vars(newer).items():
        if value and value != getattr(base, name):
            below = getattr(older, name)
            if below and name in _PAINTED:
                top = value.unpack()
                value = Packed.of(np.where(top, top, below.unpack()))
            changes[name] = value
    return replace(older, **changes)
