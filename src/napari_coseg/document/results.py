"""One image's finished result, as plain data."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from napari_coseg.arrays import Packed

LEAST_TRUSTED = 0.35
"""Masks whose confidence averages less than this need a stroke before they can be used."""
NOT_TRUSTED = (
    "These masks are not to be trusted: it is unclear what to mask in such images. "
    "Draw a stroke on the object and one on the background."
)


class ImageResult(NamedTuple):
    """Every map has the image's own size."""

    mask: Packed
    confidence: float
    """The IoU, from 0 to 1, that the mask is expected to have."""
    stranger: bool = False
    """Whether the mask was emptied, since the image lacks its group's object."""
    probability: Packed | None = None
    """As 0..255."""
    instances: Packed | None = None
    suspect: bool = False
    """Whether the image may lack its group's object. It keeps its mask, at a low confidence."""


def needs_strokes(results: Iterable[ImageResult]) -> bool:
    """Say whether a group's masks are too doubtful to use. Empty ones count only if all are."""
    return are_doubtful([(result.confidence, result.mask.is_zero) for result in results])


def are_doubtful(masks: Sequence[tuple[float, bool]]) -> bool:
    """Say what `needs_strokes` does, given each mask's confidence and whether it is empty."""
    counted = [confidence for confidence, is_empty in masks if not is_empty]
    counted = counted or [confidence for confidence, _ in masks]
    return sum(counted) < LEAST_TRUSTED * len(counted)
