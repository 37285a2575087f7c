"""Finished results: making each image's, and keeping them on disk under their keys."""

import contextlib
from typing import Any, NamedTuple

import numpy as np

from napari_coseg.arrays import Packed
from napari_coseg.document.results import ImageResult
from napari_coseg.pipeline import coarse, correction, kinds, refinement, splitting
from napari_coseg.pipeline.cache import Cache, Store
from napari_coseg.pipeline.context import Context, image_step
from napari_coseg.stages.strangers import Verdict

_MAPS = ("mask", "probability", "instances")
_NUMBERS = ("confidence", "stranger", "suspect")
_SUSPECTS_SHARE = 0.1
"""Of its confidence that a suspect keeps, which puts it first in the review."""


class Wanted(NamedTuple):
    """Which of a result's optional maps to make."""

    probability: bool = False
    instances: bool = False


def confidence(context: Context, index: int) -> float:
    """Return the IoU, from 0 to 1, that an image's mask is expected to have."""
    one = context.annotations_of(index)
    if one.is_locked or one.imported:
        return 1.0
    probability, _, is_taught = correction.corrected(context, index)
    expected = kinds.treatment(context, index).confidence(context, index, probability, is_taught)
    is_suspect = coarse.verdict(context, index) is Verdict.SUSPECT
    return _SUSPECTS_SHARE * expected if is_suspect else expected


@image_step("refine")
def result(context: Context, index: int, wanted: Wanted) -> ImageResult:
    """Return an image's result, from the cache if it is there."""
    cache, key = cache_of_results(context), context.image_key("refine", index)
    found = read(cache, key, wanted) if cache else None
    if found is None:
        found = _compute(context, index, wanted)
        if cache:
            write(cache, key, found)
    return found


def cache_of_results(context: Context) -> Cache | None:
    """Return the cache, unless the user has given maps: those change with every stroke."""
    return None if context.annotations or context.overrides else context.cache


def write(store: Store, key: str, found: ImageResult) -> None:
    """Keep a result under a key."""
    arrays: dict[str, Any] = {name: getattr(found, name) for name in _NUMBERS}
    for name in _MAPS:
        packed = getattr(found, name)
        if packed:
            arrays[name] = np.frombuffer(packed.content, np.uint8)
            arrays[f"{name} like"] = np.empty((0, *packed.shape), packed.dtype)
    store.write(key, arrays)


def read(store: Store, key: str, wanted: Wanted) -> ImageResult | None:
    """Return the result kept under a key, if it has the maps that are wanted."""
    arrays = store.read(key) or {}
    with contextlib.suppress(KeyError):
        maps: dict[str, Any] = {}
        for name, is_wanted in zip(_MAPS, (True, *wanted), strict=True):
            if is_wanted:
                like = arrays[f"{name} like"]
                maps[name] = Packed(arrays[name].tobytes(), like.shape[1:], like.dtype.str)
        return ImageResult(**{name: arrays[name].item() for name in _NUMBERS}, **maps)
    return None


def _compute(context: Context, index: int, wanted: Wanted) -> ImageResult:
    probability = refinement.refined(context, index)
    mask = Packed.of(refinement.mask(context, index, probability))
    return ImageResult(
        mask,
        confidence(context, index),
        coarse.is_stranger(context, index) and mask.is_zero,
        Packed.of(probability) if wanted.probability else None,
        splitting.split(context, index, mask) if wanted.instances else None,
        coarse.verdict(context, index) is Verdict.SUSPECT,
    )
