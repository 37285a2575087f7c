"""One key for each stage, made from the content of all that the stage reads.

A result is up to date exactly as long as its key stays the same. Memory, the cache on disk, resumed
runs, layers, tables and projects all go by these keys. They are the same in any process.
"""

import platform
from collections.abc import Callable, Iterator, Mapping
from dataclasses import fields, is_dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xxhash

from napari_coseg.arrays import Packed, digest
from napari_coseg.document.annotations import Annotations, Overrides
from napari_coseg.files import file_digest
from napari_coseg.models import catalog, runtime
from napari_coseg.settings import Settings

_PROGRAM_SUFFIXES = ".py", ".onnx", catalog.SUFFIX


class Stage(NamedTuple):
    """What a stage reads, beside the settings of its own name."""

    upstream: tuple[str, ...] = ()
    overrides: tuple[str, ...] = ()
    annotations: Callable[[Annotations], tuple[object, ...]] = lambda _: ()


def _read_by_strokes(one: Annotations) -> tuple[object, ...]:
    locked_edits = one.accepted and (one.edits, one.objects)  # Others only lie over the result.
    marks = one.strokes, one.local_strokes, one.boxes
    return *marks, one.accepted, locked_edits, one.local_lock, one.imported, one.absent, one.present


STAGES = {
    "features": Stage(),
    "saliency": Stage(("features",), ("saliency", "depth")),
    "superpixels": Stage(("saliency",), ("superpixels",)),
    "side": Stage(("superpixels",), ("side",), lambda one: (one.side_paint,)),
    "views": Stage(("superpixels",)),
    "mvsgc": Stage(("side", "views")),
    "masks": Stage(("mvsgc",), ("coarse",), lambda one: (one.coarse_paint,)),
    "strokes": Stage(("masks",), (), _read_by_strokes),
    "refine": Stage(("strokes",)),
}
"""In the order in which they run."""


@cache
def upstream_of(stage: str) -> frozenset[str]:
    """Return a stage and all that it depends on."""
    return frozenset([stage]).union(*map(upstream_of, STAGES[stage].upstream))


def settings_of(stage: str, settings: Settings) -> object:
    """Return the settings that a stage reads. Whether a mark teaches is stored with the mark."""
    return settings.strokes.select_objects if stage == "strokes" else getattr(settings, stage, None)


def user_input(stage: str, index: int, annotations: Annotations, overrides: Overrides) -> str:
    """Return a name for what the user has given a stage for one image, or "" if nothing."""
    own_maps = [getattr(overrides, name).get(index) for name in STAGES[stage].overrides]
    given = [*STAGES[stage].annotations(annotations), *own_maps]
    return hashed(given) if any(given) else ""


@cache
def program() -> str:
    """Name this package's code and weights, and the arithmetic that they run in."""
    package = Path(__file__).parents[1]
    files = sorted(path for path in package.rglob("*") if path.suffix in _PROGRAM_SUFFIXES)
    return hashed([file_digest(path) for path in files], runtime.uses_cuda(), platform.machine())


def network_version(model: str) -> str:
    """Name a fusion network's weights, which change when it is trained again."""
    path = catalog.network_path(model)
    return file_digest(path) if path.is_file() else ""


def hashed(*values: object) -> str:
    """Return a short name for the content of values: numbers, text, arrays and their containers."""
    return xxhash.xxh3_128_hexdigest("\0".join(_leaves(values)).encode())


def _leaves(value: Any) -> Iterator[str]:
    if isinstance(value, Packed):
        yield value.digest
    elif isinstance(value, np.ndarray):
        yield digest(value)
    elif is_dataclass(value):
        yield from _leaves([getattr(value, part.name) for part in fields(value)])
    elif isinstance(value, Mapping | tuple | list):
        yield "["
        for part in value.items() if isinstance(value, Mapping) else value:
            yield from _leaves(part)
        yield "]"
    else:
        yield ascii(value)
