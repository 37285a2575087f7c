"""What the pipeline stands on: a group's images, and steps that are remembered.

Steps that concern the whole group see a bounded sample of it, chosen by content. So time is
linear, memory is flat, and the order of the images does not matter.
"""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, wraps
from itertools import chain
from typing import Any, TypeVar, cast

from threadpoolctl import ThreadpoolController

from napari_coseg import stages
from napari_coseg.arrays import Array, Bytes, Floats, Packed, digest, shrunk
from napari_coseg.cache import FeatureCache
from napari_coseg.errors import CosegError, UnreadableImageError
from napari_coseg.files import file_digest
from napari_coseg.group import ImageGroup
from napari_coseg.learned import Learned
from napari_coseg.memo import Memo
from napari_coseg.models import catalog
from napari_coseg.progress import Progress, silent
from napari_coseg.settings import Settings

WORKING_PIXELS = 190_000
"""Larger photos are shrunk to this for every stage; only the final outline sees them whole."""
_PATCH_PIXELS = 14 * 14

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
}
"""Each kind of map that a user can supply, and the stage that takes it."""

Given = Mapping[str, Mapping[int, Packed]]
"""Users' maps by kind, then by the image's index."""

_Method = TypeVar("_Method", bound=Callable[..., Any])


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
            own = repr(getattr(self.settings, stage)), stage == "saliency" and self.learned
            found[stage] = hash((own, *given, *(found[name] for name in upstream)))
        return found

    @step(None)
    def photo(self, index: int) -> Bytes:
        """Return an image as 8-bit RGB, of at most WORKING_PIXELS."""
        member = self.group[index]
        return member.read(shrunk(member.shape, WORKING_PIXELS))

    @step(None, of_group=True)
    def survey(self) -> tuple[dict[int, str], dict[int, str]]:
        """Return the readable images' digests, in the digests' order, and why the rest are not."""
        digests, failures = {}, {}
        for index in self.each("Reading images", range(len(self.group))):
            try:
                digests[index] = digest(self.photo(index))
            except UnreadableImageError as error:
                failures[index] = self.failure(index, error)
        if not digests:
            others = f" Nor any of the other {len(failures) - 1}." if len(failures) > 1 else ""
            raise CosegError(failures[0] + others)
        return dict(sorted(digests.items(), key=lambda item: item[1])), failures

    def failure(self, index: int, error: UnreadableImageError) -> str:
        """Say which image could not be read, and why."""
        member = self.group[index]
        label = member.path.with_name(member.name) if member.path else member.name
        return f"Cannot read {label}: {str(error).rstrip('.')}."

    def sample(self, size: int, first: Sequence[int] = ()) -> list[int]:
        """Return up to `size` different images, chosen by content, starting with `first`."""
        digests, _ = self.survey()
        chosen: dict[str, int] = {}
        for index in chain(sorted(digests.keys() & first, key=digests.__getitem__), digests):
            if len(chosen) == size:
                break
            chosen.setdefault(digests[index], index)
        return list(chosen.values())

    @step(None)
    def features(self, index: int, backbone: str, patches: int) -> Floats:
        """Return an image's deep features, from the disk cache if they are there."""
        weights, image = catalog.fetch(backbone, self.progress), self.photo(index)
        if (pixels := patches * _PATCH_PIXELS) > 1.1 * WORKING_PIXELS:
            image = self.group[index].read(shrunk(self.group[index].shape, pixels))

        def compute() -> Floats:
            return stages.features.extract(image, backbone=backbone, patches=patches)

        if self.cache is None:
            return compute()
        model = f"{backbone}-{file_digest(weights)}-{patches}"
        return self.cache.get(f"{digest(image)}-{model}", compute)

    def run(self, urgent: Callable[[], int] = lambda: -1, *, refines: bool = True) -> Iterator[int]:
        """Yield the readable images' indices for the caller to work on, reporting progress.

        The image that `urgent` names comes next if it is still to do. Otherwise they come in the
        order that reuses most of what is in memory.
        """
        if refines:
            stages.refinement.require(self.settings.refine.method)
        # The matrices outside torch are small, and idle BLAS threads would spin on its cores.
        with _openblas().limit(limits=1):
            to_do = dict.fromkeys(reversed(self.survey()[0]))
            for _ in self.each("Masking" if refines else "Working", range(len(to_do))):
                if (index := urgent()) in to_do:
                    del to_do[index]
                    yield index
                else:
                    yield to_do.popitem()[0]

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
