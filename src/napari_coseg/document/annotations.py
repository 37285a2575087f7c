"""What a user adds to images: strokes, edits and marks, and maps that stand in for a stage."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import lru_cache
from typing import Literal, NamedTuple, Self

import numpy as np

from napari_coseg.arrays import Bytes, Packed, Shape, painted_over
from napari_coseg.document.labels import mask_of

Maps = Mapping[int, Packed]
"""A map for each of some images, by the image's index."""
OverrideName = Literal["saliency", "depth", "superpixels", "side", "coarse"]


class Box(NamedTuple):
    """A rectangle around one object, in pixels from the image's top left corner."""

    top: float
    left: float
    bottom: float
    right: float
    number: int
    """As in strokes: 1 removes the object, and 2 and up add it to that class."""
    teaches: bool = True

    def scaled(self, factor: float) -> "Box":
        """Return the box on an image that is `factor` times as large."""
        top, left, bottom, right = (factor * side for side in self[:4])
        return self._replace(top=top, left=left, bottom=bottom, right=right)


@dataclass(frozen=True)
class Annotations:
    """The user's work on one image. Every map has the image's own size.

    Paint is 0 where there is none, or else the painted value plus 1.
    """

    strokes: Packed | None = None
    edits: Packed | None = None
    """Paint on the final mask."""
    accepted: Packed | None = None
    """The mask as it was when the user locked it. Edits lie over it."""
    imported: Packed | None = None
    """A mask from elsewhere. Once unlocked, it stands in for the automatic one."""
    absent: bool = False
    """The object is not in the image. This hides the other work, and loses none of it."""
    present: bool = False
    """The object is in the image, even if the image seems a stranger to its group."""
    side_paint: Packed | None = None
    coarse_paint: Packed | None = None
    objects: Packed | None = None
    """The objects' labels when the user last edited them. They hold wherever the mask does."""
    boxes: tuple[Box, ...] = ()
    local_strokes: Packed | None = None
    """1 on those of the strokes that were drawn to mend this image only."""
    local_lock: bool = False
    """The image was accepted, or marked as absent, without teaching the group."""

    def __bool__(self) -> bool:
        return any(getattr(self, part.name) for part in fields(self))

    def kept_local(self) -> Self:
        """Return a copy of which nothing teaches the group."""
        local = self.strokes and Packed.of(mask_of(self.strokes.unpack()))
        boxes = tuple(box._replace(teaches=False) for box in self.boxes)
        return replace(self, boxes=boxes, local_strokes=local, local_lock=self.is_locked)

    def without_class(self, number: int) -> Self:
        """Return a copy in which nothing has a further class."""

        def cleared(values: Packed | None, value: int = number) -> Packed | None:
            return values and Packed.of(values.unpack() * (values.unpack() != value))

        strokes = cleared(self.strokes)
        return replace(
            self,
            strokes=None if strokes is None or strokes.is_zero else strokes,
            edits=cleared(self.edits, number + 1),
            accepted=cleared(self.accepted),
            imported=cleared(self.imported),
            boxes=tuple(box for box in self.boxes if box.number != number),
        )

    @classmethod
    def of_finished(cls, mask: Packed) -> Self:
        """Return the annotations of an image whose finished mask comes from elsewhere."""
        return cls(accepted=mask, imported=mask)

    @property
    def is_locked(self) -> bool:
        """Whether the mask is the user's own, so that no run changes it."""
        return self.absent or self.accepted is not None

    def locked_mask(self, shape: Shape) -> Packed | None:
        """Return the mask of a locked image, edits included."""
        if self.absent:
            return _empty(shape)
        if self.accepted and self.edits:
            return _edited(self.accepted, self.edits)
        return self.accepted

    def shown_mask(self, automatic: Packed | None, shape: Shape) -> Bytes:
        """Return the mask that the user sees, given the pipeline's."""
        locked = self.locked_mask(shape)
        if locked:
            return locked.unpack()
        mask = automatic or self.imported or _empty(shape)
        return painted_over(mask.unpack(), self.edits)


@dataclass(frozen=True)
class Overrides:
    """The user's own maps, at working size. All but depth take the place of a stage's result."""

    saliency: Maps = field(default_factory=dict)
    """The prior, as 0..255."""
    depth: Maps = field(default_factory=dict)
    superpixels: Maps = field(default_factory=dict)
    side: Maps = field(default_factory=dict)
    coarse: Maps = field(default_factory=dict)
    """The masks to refine."""

    def __bool__(self) -> bool:
        return any(getattr(self, part.name) for part in fields(self))


@lru_cache(maxsize=16)
def _empty(shape: Shape) -> Packed:
    return Packed.of(np.zeros(shape, np.uint8))


@lru_cache(maxsize=1024)
def _edited(mask: Packed, edits: Packed) -> Packed:
    return Packed.of(painted_over(mask.unpack(), edits))
