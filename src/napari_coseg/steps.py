"""What the pipeline stands on: a group's images, and steps that are remembered.

Steps that concern the whole group see a bounded sample of it, chosen by content. So time is
linear, memory is flat, and the order of the images does not matter.
"""

import math
import os
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, fields
from functools import cache, cached_property, wraps
from itertools import chain
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
from threadpoolctl import ThreadpoolController

from napari_coseg import stages
from napari_coseg.arrays import Array, Bytes, Floats, Packed, digest, shrunk
from napari_coseg.cache import FeatureCache
from napari_coseg.errors import CosegError, UnreadableImageError
from napari_coseg.group import ImageGroup
from napari_coseg.learned import Learned
from napari_coseg.memo import Memo
from napari_coseg.models import catalog
from napari_coseg.progress import Progress, silent
from napari_coseg.settings import Settings

WORKING_PIXELS = 190_000
"""Larger photos are shrunk to this for every stage; only the final outline sees them whole."""
MOST_SAMPLED = 24
"""No step but the clustering sees more of a group than this many images, and the marked ones."""
PATCH_PIXELS = 14 * 14
_LARGE, _AT_ONCE = 2_000_000, 2

UPSTREAM = {
    "saliency": (),
    "superpixels": ("saliency",),
    "side": ("superpixels",),
    "views": ("superpixels",),
    "mvsgc": ("side", "views"),
    "masks": ("mvsgc",),
    "strokes": ("masks",),
    "refine": ("strokes",),
}
"""Each stage, named as its settings are, and the stages whose results it reads."""

GIVEN_TO = {
    "saliency": "saliency",
    "depth": "saliency",
    "superpixels": "superpixels",
    "side": "side",
    "side paint": "side",
    "masks": "masks",
    "masks paint": "masks",
    "strokes": "strokes",
    "accepted": "strokes",
    "present": "strokes",
}
"""Each kind of map that a user can supply, and the stage that takes it."""

Given = Mapping[str, Mapping[int, Packed]]
"""Users' maps by kind, then by the image's index."""

_T = TypeVar("_T")
_Method = TypeVar("_Method", bound=Callable[..., Any])


class Survey(NamedTuple):
    """What reading a group has shown."""

    digests: dict[int, str]
    """Of the readable images, in the digests' order."""
    failures: dict[int, str]
    """Why each of the rest is not."""
    identities: dict[int, str]
    """Names for what a digest at working size misses: the file, or the values in full depth."""


def upstream_of(*names: str) -> set[str]:
    """Return these stages and all that they depend on."""
    return set(names).union(*(upstream_of(*UPSTREAM[name]) for name in names))


def step(stage: str | None, *, of_group: bool = False) -> Callable[[_Method], _Method]:
    """Keep the result of a function of the steps until `stage`, or one upstream, changes."""

    def decorate(method: _Method) -> _Method:
        @wraps(method)
        def remembered(self: "Steps", *args: Hashable) -> Any:
            key = method, args, stage and self.fingerprints[stage]
            return self.memo.get(key, lambda: method(self, *args), of_group=of_group)

        return cast(_Method, remembered)

    return decorate


@dataclass(frozen=True)
class Steps:
    """One group with its settings. Copies made by `dataclasses.replace` share finished work."""

    group: ImageGroup
    settings: Settings = field(default_factory=Settings)
    given: Given = field(default_factory=dict)
    learned: Learned | None = None
    cache: FeatureCache | None = None
    progress: Progress = silent
    memo: Memo = field(default_factory=Memo)
    surveyed: Survey | None = None
    """The survey, if another process has made it."""

    def __getstate__(self) -> dict[str, Any]:
        return {part.name: getattr(self, part.name) for part in fields(self)}  # Nothing derived.

    @cached_property
    def fingerprints(self) -> dict[str, int]:
        """For each stage, a number that changes when its result may."""
        found: dict[str, int] = {}
        for stage, upstream in UPSTREAM.items():
            given = [
                (kind, tuple(sorted(self.given[kind].items())))
                for kind, taker in GIVEN_TO.items()
                if taker == stage and self.given.get(kind)
            ]
            own = repr(getattr(self.settings, stage)), stage == "saliency" and self._taken_in()
            found[stage] = hash((own, *given, *(found[name] for name in upstream)))
        return found

    @property
    def may_cluster(self) -> bool:
        """Whether the settings or the user's maps call for MvSGC, the one step that sees all."""
        masks = self.settings.masks
        supplied = any(map(self.given.get, ("side", "side paint", "superpixels")))
        nudges = masks.method == "auto" and (masks.share > 0 or supplied)
        return (nudges or masks.method == "mvsgc") and not self.given.get("masks")

    def _taken_in(self) -> Hashable:
        """What the saliency stage takes beside its settings. A model may be trained again."""
        model = catalog.network_path(self.settings.saliency.model)
        return self.learned, os.path.isfile(model) and model.stat().st_mtime_ns  # noqa: PTH113

    @step(None)
    def photo(self, index: int) -> Bytes:
        """Return an image as 8-bit RGB, of at most WORKING_PIXELS."""
        member = self.group[index]
        return member.read(shrunk(member.shape, WORKING_PIXELS))

    def read(self, indices: Sequence[int]) -> Iterator[tuple[int, tuple[str, str] | str]]:
        """Yield each index with its image's digest and identity, or with why it is unreadable."""

        def named(index: int) -> tuple[str, str]:
            seen, member = digest(self.photo(index)), self.group[index]
            if (volume := member.volume) is None:
                return seen, member.identity()
            is_as_seen = volume.is_colour and volume.data.dtype == np.uint8
            return seen, "" if is_as_seen else digest(member.raw())

        return self.attempt(named, indices)

    def attempt(
        self, work: Callable[[int], _T], indices: Iterable[int]
    ) -> Iterator[tuple[int, _T | str]]:
        """Yield each index with the result of some work on it, or with why it cannot be read.

        Large pictures go two at a time, since decoding one keeps only one core busy. The first
        goes alone, and does what concerns the group.
        """

        def tried(index: int) -> tuple[int, _T | str]:
            try:
                return index, work(index)
            except UnreadableImageError as error:
                return index, self.failure(index, error)

        with ThreadPoolExecutor(_AT_ONCE) as threads:
            started: deque[Future[tuple[int, _T | str]]] = deque()
            for done, index in enumerate(indices):
                member = self.group[index]
                if done and not member.place and math.prod(member.shape) > _LARGE:
                    started.append(threads.submit(tried, index))
                    if len(started) > _AT_ONCE:
                        yield started.popleft().result()
                else:
                    yield tried(index)
            yield from (future.result() for future in started)

    @step(None, of_group=True)
    def survey(self) -> Survey:
        """Read every image once."""
        if self.surveyed:
            return self.surveyed
        digests, identities, failures, count = {}, {}, {}, len(self.group)
        self.progress("Reading images", 0, count)
        for done, (index, found) in enumerate(self.read(range(count)), 1):
            if isinstance(found, str):
                failures[index] = found
            else:
                digests[index], identities[index] = found
            self.progress("Reading images", done, count)
        if not digests:
            others = f" Nor any of the other {len(failures) - 1}." if len(failures) > 1 else ""
            raise CosegError(failures[0] + others)
        return Survey(
            dict(sorted(digests.items(), key=lambda item: item[::-1])), failures, identities
        )

    def failure(self, index: int, error: UnreadableImageError) -> str:
        """Say which image could not be read, and why."""
        member = self.group[index]
        label = member.path.with_name(member.name) if member.path else member.name
        return f"Cannot read {label}: {str(error).rstrip('.')}."

    def sample(self, size: int, first: Sequence[int] = ()) -> list[int]:
        """Return up to `size` different images, chosen by content, starting with `first`."""
        digests = self.survey().digests
        chosen: dict[str, int] = {}
        for index in chain(sorted(digests.keys() & first, key=digests.__getitem__), digests):
            if len(chosen) == size:
                break
            chosen.setdefault(digests[index], index)
        return list(chosen.values())

    @step(None)
    def features(self, index: int, backbone: str, patches: int) -> Floats:
        """Return an image's deep features, from the disk cache if they are there."""
        image = self.photo(index)
        if (pixels := patches * PATCH_PIXELS) > 1.1 * WORKING_PIXELS:
            image = self.group[index].read(shrunk(self.group[index].shape, pixels))
        return self.features_of(image, backbone, patches)

    def features_of(self, image: Bytes, backbone: str, patches: int) -> Floats:
        """Return the deep features of any pixels, likewise."""
        catalog.fetch(backbone, self.progress)

        def compute() -> Floats:
            return stages.features.extract(image, backbone=backbone, patches=patches)

        if self.cache is None:
            return compute()
        return self.cache.features(digest(image), backbone, patches, compute)

    def order(self) -> list[int]:
        """Return the readable images: those that group steps leave in memory, then all in turn."""
        return list(dict.fromkeys([*self.sample(MOST_SAMPLED), *sorted(self.survey().digests)]))

    def run(self, urgent: Callable[[], int] = lambda: -1, *, refines: bool = True) -> Iterator[int]:
        """Yield the readable images' indices for the caller to work on, reporting progress.

        The image that `urgent` names comes next if it is still to do.
        """
        with self.working(refines=refines):
            to_do = dict.fromkeys(reversed(self.order()))
            for _ in self.each("Masking" if refines else "Working", range(len(to_do))):
                if (index := urgent()) in to_do:
                    del to_do[index]
                    yield index
                else:
                    yield to_do.popitem()[0]

    def working(self, *, refines: bool = True) -> AbstractContextManager[object]:
        """Check that the work can be done, and return the context to do it in."""
        if refines:
            stages.refinement.require(self.settings.refine.method)
        # The matrices outside torch are small, and idle BLAS threads would spin on its cores.
        return _openblas().limit(limits=1)

    def unpacked(self, kind: str, index: int) -> Array | None:
        """Return a map that the user has given for an image, if there is one."""
        packed = self.given.get(kind, {}).get(index)
        return None if packed is None else packed.unpack()

    def each(self, task: str, indices: Sequence[int]) -> Iterator[int]:
        """Yield indices, reporting progress."""
        for done, index in enumerate(indices):
            self.progress(task, done, len(indices))
            yield index


@cache
def _openblas() -> ThreadpoolController:
    return ThreadpoolController().select(internal_api="openblas")
