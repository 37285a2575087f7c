"""A run's finished images on disk, from which it resumes and puts its stacks together."""

import contextlib
import json
from collections.abc import Generator, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from napari_coseg.arrays import Array, Bytes, Packed
from napari_coseg.batch.masking import Job, Masked, Summary, overview_tile
from napari_coseg.errors import CosegError
from napari_coseg.io.mask_files import EncodedMask
from napari_coseg.pipeline.cache import Store
from napari_coseg.pipeline.pipeline import Pipeline

_MAPS, _FILES, _ABOUT = ("mask", "instances"), ("mask_file", "class_file"), "about"
Finished = tuple[Summary, Bytes | None]
"""An image's summary, and its tile of the overview if it has one."""


class Journal:
    """Holds each image's `Masked` under its key, so that none of them stays in memory."""

    def __init__(self, folder: Path) -> None:
        self._store = Store(folder)
        self._keys: dict[int, str] = {}

    def __getitem__(self, index: int) -> Masked:
        masked = self._read(self._keys[index])
        if masked is None:
            raise CosegError(f"{self._store.folder} was changed during the run. Run again.")
        return masked

    def fill(self, pipeline: Pipeline, job: Job) -> Iterator[tuple[int, Finished | str]]:
        """Yield each index once its image is in the journal, or with why it cannot be read.

        What the journal holds is not made again, and it ends up with exactly this run's images.
        """
        order, resumed = pipeline.survey().order(), replace(job, done=self._store.keys())
        unusable = yield from self._fill(pipeline, resumed, order)
        if unusable:
            yield from self._fill(pipeline, job, unusable)
        self._store.keep_only(set(self._keys.values()))

    def _fill(
        self, pipeline: Pipeline, job: Job, indices: list[int]
    ) -> Generator[tuple[int, Finished | str], None, list[int]]:
        """Return the images whose earlier entries are damaged, or lack the instances."""
        unusable = []
        for index, answer in pipeline.for_each(job, indices):
            if isinstance(answer, str):
                yield index, answer
                continue
            key, masked, tile = answer
            if masked is None:
                masked = self._read(key)
                if masked is None or (job.instances and masked.instances is None):
                    unusable.append(index)
                    continue
                tile = overview_tile(pipeline, index, masked.mask)
            else:
                self._store.write(key, _as_arrays(masked))
            self._keys[index] = key
            yield index, (masked.summary, tile)
        return unusable

    def _read(self, key: str) -> Masked | None:
        with contextlib.suppress(KeyError):
            return _from_arrays(self._store.read(key) or {})
        return None


def _as_arrays(masked: Masked) -> dict[str, Any]:
    """Return the compressed parts as arrays of bytes, and all else as one JSON text."""
    contents: dict[str, bytes] = {}
    about: dict[str, object] = {"summary": masked.summary}
    for name in _MAPS:
        packed = getattr(masked, name)
        if packed:
            contents[name], about[name] = packed.content, (packed.shape, packed.dtype)
    for name in _FILES:
        encoded = getattr(masked, name)
        if encoded:
            contents[name], about[name] = encoded.content, encoded.digest
    contents[_ABOUT] = json.dumps(about).encode()
    return {name: np.frombuffer(content, np.uint8) for name, content in contents.items()}


def _from_arrays(arrays: Mapping[str, Array]) -> Masked:
    about = json.loads(arrays[_ABOUT].tobytes())
    parts: dict[str, Any] = dict.fromkeys([*_MAPS, *_FILES])
    for name in about.keys() & _MAPS:
        shape, dtype = about[name]
        parts[name] = Packed(arrays[name].tobytes(), tuple(shape), dtype)
    for name in about.keys() & _FILES:
        parts[name] = EncodedMask(about[name], arrays[name].tobytes())
    return Masked(Summary(*about["summary"]), **parts)
