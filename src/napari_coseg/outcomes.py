"""An image's finished result, and a name for all that it depends on, so that it can be stored."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from dataclasses import is_dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import xxhash

from napari_coseg.arrays import Packed, digest
from napari_coseg.cache import Store
from napari_coseg.files import file_digest
from napari_coseg.models import catalog
from napari_coseg.steps import MOST_SAMPLED, Steps, step

if TYPE_CHECKING:
    from napari_coseg.pipeline import Pipeline

_MAPS = ("labels", "probability", "pieces")


class Outcome(NamedTuple):
    """One image's result, at its own size."""

    labels: Packed
    """0 background, 1 object, 3 and up further classes."""
    confidence: float
    stranger: bool
    """Whether its mask was emptied, since it lacks the group's object."""
    probability: Packed | None = None
    """As 0..255."""
    pieces: Packed | None = None
    """Its instances."""


class Wanted(NamedTuple):
    """Which of an outcome's optional maps to make."""

    probability: bool = False
    pieces: bool = False


def finish(
    pipeline: "Pipeline", wanted: Wanted, failures: dict[int, str], journal: Store | None = None
) -> Iterator[tuple[int, Outcome]]:
    """Yield every readable image's outcome. Files that go in mid-run join `failures`.

    What the `journal` holds is not made again, and it ends up with exactly this run's outcomes.
    """
    order, to_do, done = pipeline.order(), [], 0
    keys = {index: key(pipeline, index) for index in order} if journal else {}
    for index in order:
        pipeline.progress("Masking", done, len(order))
        if journal and (found := stored(journal, keys[index], wanted)):
            done += 1
            yield index, found
        else:
            to_do.append(index)
    for index, outcome in pipeline.outcomes(to_do, wanted):
        if isinstance(outcome, str):
            failures[index] = outcome
        else:
            if journal:
                store(journal, keys[index], outcome)
            yield index, outcome
        pipeline.progress("Masking", done := done + 1, len(order))
    if journal:
        journal.keep_only(set(keys.values()))


def store(place: Store, key: str, outcome: Outcome) -> None:
    """Keep an outcome under a `key`."""
    arrays: dict[str, Any] = {"confidence": outcome.confidence, "stranger": outcome.stranger}
    for name in _MAPS:
        if packed := getattr(outcome, name):
            arrays[name] = np.frombuffer(packed.content, np.uint8)
            arrays[f"{name} like"] = np.empty((0, *packed.shape), packed.dtype)
    place.write(key, arrays)


def stored(place: Store, key: str, wanted: Wanted) -> Outcome | None:
    """Return the outcome kept under a `key`, if it has the maps that are wanted."""
    arrays = place.read(key) or {}
    with contextlib.suppress(KeyError):
        maps = {
            name: Packed(arrays[name].tobytes(), like.shape[1:], like.dtype.str)
            for name, is_wanted in zip(_MAPS, (True, *wanted), strict=True)
            if is_wanted and (like := arrays[f"{name} like"]) is not None
        }
        return Outcome(
            confidence=float(arrays["confidence"]), stranger=bool(arrays["stranger"]), **maps
        )
    return None


def key(steps: Steps, index: int) -> str:
    """Return a name that changes whenever an image's outcome may, the same in any process."""
    return _hashed(group_key(steps), _own(steps, index))


@step("refine", of_group=True)
def group_key(steps: Steps) -> str:
    """Name the settings, the models, and the images that have a say in the others' masks."""
    settings, digests = steps.settings, steps.survey().digests
    sampled = steps.sample(len(digests) if steps.may_cluster else MOST_SAMPLED)
    marked = sorted({index for maps in steps.given.values() for index in maps} & digests.keys())
    files: list[Path | None] = [catalog.network_path(settings.saliency.model)]
    if os.environ.get(catalog.FOLDER_VARIABLE):  # Otherwise a backbone's name says what it is.
        files += map(catalog.find, (catalog.DEFAULT_BACKBONE, settings.views.backbone))
    return _hashed(
        _program(),
        [os.environ.get(name) for name in ("COSEG_DEVICE", catalog.FOLDER_VARIABLE)],
        settings,
        steps.learned,
        [file_digest(path) for path in files if path and path.is_file()],
        [_own(steps, index) for index in (*sampled, *marked)],
    )


def _own(steps: Steps, index: int) -> str:
    survey = steps.survey()
    given = {kind: maps[index] for kind, maps in sorted(steps.given.items()) if index in maps}
    return _hashed(survey.digests[index], survey.identities[index], steps.group[index].shape, given)


@cache
def _program() -> str:
    """Name this package's own code and weights, so that no upgrade meets a stale result."""
    package = Path(__file__).parent
    files = sorted([*package.rglob("*.py"), *package.rglob(f"*{catalog.SUFFIX}")])
    return _hashed([file_digest(path) for path in files])


def _hashed(*values: object) -> str:
    return xxhash.xxh3_128_hexdigest(b"\0".join(_leaves(values)))


def _leaves(value: Any) -> Iterator[bytes]:
    if is_dataclass(value):
        value = vars(value)
    if isinstance(value, Mapping | tuple | list):
        for part in value.items() if isinstance(value, Mapping) else value:
            yield from _leaves(part)
    elif isinstance(value, bytes):
        yield value
    else:
        yield (digest(value) if isinstance(value, np.ndarray) else ascii(value)).encode()
