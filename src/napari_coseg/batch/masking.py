"""Mask one image and encode its files, on whichever thread or worker is given it."""

import contextlib
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from napari_coseg.arrays import Array, Bytes, Packed
from napari_coseg.document.labels import as_black_and_white, as_classes
from napari_coseg.document.results import ImageResult
from napari_coseg.errors import UnreadableImageError
from napari_coseg.io import overview, runs
from napari_coseg.io.mask_files import EncodedMask, encode_mask
from napari_coseg.pipeline import keys
from napari_coseg.pipeline.pipeline import Pipeline


class Summary(NamedTuple):
    """What a run's table and project say of one image."""

    confidence: float
    stranger: bool
    suspect: bool
    area: int
    mask_digest: str

    @classmethod
    def of(cls, mask: Array, found: "ImageResult | Summary") -> "Summary":
        """Describe a mask. An image counts as a stranger only while that is empty."""
        area = int(np.count_nonzero(mask))
        stranger, digest = bool(found.stranger) and not area, runs.mask_digest(mask)
        return cls(float(found.confidence), stranger, bool(found.suspect), area, digest)


class Masked(NamedTuple):
    """All that a run needs of one image, so that writing it takes no work on its pixels."""

    summary: Summary
    mask: Packed
    instances: Packed | None
    mask_file: EncodedMask
    class_file: EncodedMask | None


class Answer(NamedTuple):
    """What a `Job` gives for an image."""

    key: str
    """Changes whenever `masked` may."""
    masked: Masked | None = None
    """None if the key is among those that are done."""
    tile: Bytes | None = None


@dataclass(frozen=True)
class Job:
    """The work of a run on each image, for `Pipeline.for_each`."""

    instances: bool
    has_classes: bool
    done: Collection[str] = ()
    """The keys of the images that an earlier run has masked."""

    def __call__(self, pipeline: Pipeline, index: int) -> Answer:
        """Mask an image, unless that has been done."""
        member = pipeline.group[index]
        key = keys.hashed(pipeline.image_key("refine", index), self.has_classes, bool(member.place))
        if key in self.done:
            return Answer(key)
        result = pipeline.result(index, instances=self.instances)
        mask = result.mask.unpack()
        masked = Masked(
            Summary.of(mask, result),
            result.mask,
            result.instances,
            encode_mask(as_black_and_white(mask), member),
            encode_mask(as_classes(mask), member) if self.has_classes else None,
        )
        return Answer(key, masked, overview_tile(pipeline, index, result.mask))


def overview_tile(pipeline: Pipeline, index: int, mask: Packed) -> Bytes | None:
    """Return an image's outlined thumbnail, if it is one of those that the overview shows."""
    every = len(pipeline.group) // overview.MOST_TILES + 1
    if index % every == 0:
        with contextlib.suppress(UnreadableImageError):
            return overview.thumbnail(pipeline.photo(index), mask.unpack())
    return None
