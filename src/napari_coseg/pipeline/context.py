"""What every step is given: a group, its settings and the user's work, and results so far."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import partial, wraps
from typing import Any, TypeVar, cast

from napari_coseg.arrays import Bytes, digest
from napari_coseg.document.annotations import Annotations, Overrides
from napari_coseg.document.learned import Learned
from napari_coseg.errors import UnreadableImageError
from napari_coseg.images.group import SMALL_GROUP, ImageGroup, beside_in_z
from napari_coseg.models import catalog
from napari_coseg.pipeline import keys
from napari_coseg.pipeline.cache import Cache
from napari_coseg.pipeline.memo import Memo
from napari_coseg.pipeline.parallel import attempt
from napari_coseg.pipeline.survey import MOST_CANDIDATES, Findings, Fingerprint, Reading, Survey
from napari_coseg.progress import Progress, silent
from napari_coseg.settings import Settings

_T = TypeVar("_T")
_Step = TypeVar("_Step", bound=Callable[..., Any])
_NO_ANNOTATIONS = Annotations()


@dataclass(frozen=True)
class Context:
    """Copies made by `dataclasses.replace` share finished work, as far as their keys agree."""

    group: ImageGroup
    settings: Settings = field(default_factory=Settings)
    annotations: Mapping[int, Annotations] = field(default_factory=dict)
    overrides: Overrides = field(default_factory=Overrides)
    learned: Learned | None = None
    cache: Cache | None = None
    progress: Progress = silent
    memo: Memo = field(default_factory=Memo)
    surveyed: Findings | None = None
    """What another thread or process has found out about these very images."""
    class_names: Mapping[int, str] = field(default_factory=dict)
    quick: bool = False
    """Whether examples give their quick answer, rather than their better one."""
    _derived: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        return {part.name: getattr(self, part.name) for part in fields(self)} | {"_derived": {}}

    def annotations_of(self, index: int) -> Annotations:
        """Return an image's annotations, which may be empty."""
        return self.annotations.get(index, _NO_ANNOTATIONS)

    def each(self, task: str, indices: Sequence[int]) -> Iterator[int]:
        """Yield indices, reporting progress."""
        for done, index in enumerate(indices):
            self.progress(task, done, len(indices))
            yield index

    @property
    def may_cluster(self) -> bool:
        """Whether the settings or the user's maps call for MvSGC, which sees more images."""
        is_painted = any(one.side_paint for one in self.annotations.values())
        is_steered = is_painted or self.overrides.side or self.overrides.superpixels
        method = self.settings.masks.method
        is_wanted = method == "mvsgc" or (method == "auto" and bool(is_steered))
        return is_wanted and not self.overrides.coarse

    # The images

    def photo(self, index: int) -> Bytes:
        """Return an image as 8-bit RGB, of at most WORKING_PIXELS."""
        member = self.group[index]
        return self.memo.get(("photo", member), member.photo)

    def fingerprint(self, index: int) -> Fingerprint:
        """Read an image, and return its fingerprint."""
        return Fingerprint(digest(self.photo(index)), self.group[index].content())

    def fingerprints(self, indices: Sequence[int]) -> Iterator[tuple[int, Reading]]:
        """Yield each index with its image's fingerprint, or with why it is unreadable."""
        return attempt(self.group, self.fingerprint, indices)

    def survey(self) -> Survey:
        """Return the survey of the images, with those that stand for the group read."""

        def recall() -> Findings:
            fresh = partial(Findings, len(self.group))
            return self.surveyed or self.memo.get(tuple(self.group), fresh, of_group=True)

        findings = self._once("findings", recall)
        survey = Survey(findings, self.group, self.fingerprint, self.fingerprints, self.progress)
        self._once("begun", survey.begin)
        return survey

    # The keys

    def image_key(self, stage: str, index: int) -> str:
        """Return a name that changes whenever a stage's result for an image may."""

        def compute() -> str:
            reading = self.survey().reading(index)
            if isinstance(reading, str):
                raise UnreadableImageError(reading)
            given = [self._user_inputs(name).get(index) for name in sorted(keys.upstream_of(stage))]
            image = reading if stage == "features" else self._in_place(index)
            return keys.hashed(self.shared_key(stage), image, given)

        return self._once((stage, index), compute)

    def group_key(self, stage: str) -> str:
        """Return a name that changes whenever a stage's result for any image may.

        It reads every image that has not been read.
        """

        def compute() -> str:
            content = self._once("images", images)
            return keys.hashed(self.shared_key(stage), content, self._marked(stage))

        def images() -> str:
            axes = [member.volume.axes for member in self.group if member.volume]
            return keys.hashed(sorted(self.survey().readable.items()), axes)

        return self._once((stage, "group"), compute)

    def group_step_key(self, stage: str) -> str:
        """Return a `group_key` for use in memory only, which reads no more than the sample."""

        def compute() -> str:
            token = self.survey().findings.token
            return keys.hashed(self.shared_key(stage), token, self._marked(stage))

        if len(self.group) <= SMALL_GROUP:
            return self.group_key(stage)
        return self._once((stage, "group step"), compute)

    def shared_key(self, stage: str) -> str:
        """Return a name for all that a stage reads, but for the image that it is working on."""

        def compute() -> str:
            given = self._user_inputs(stage)
            return keys.hashed(
                [self.shared_key(name) for name in keys.STAGES[stage].upstream],
                keys.settings_of(stage, self.settings),
                sorted(keys.hashed(self._in_place(index), name) for index, name in given.items()),
                self._other_inputs(stage),
            )

        return self._once(stage, compute)

    def _marked(self, stage: str) -> list[list[int]]:
        """Return the images that the user has given anything, which tells copies of one apart."""
        return [list(self._user_inputs(name)) for name in sorted(keys.upstream_of(stage))]

    def _in_place(self, index: int) -> object:
        """Return an image's fingerprint with, for a plane of a stack, what else shapes its mask.

        That is the planes beside it and its place, by which examples nearby reach it.
        """
        readable, member = self.survey().readable, self.group[index]
        if member.volume is None or not {"T", "Z"} & set(member.volume.axes):
            return readable[index]
        beside = [readable.get(other) for other in beside_in_z(self.group, index)]
        return readable[index], member.place, beside

    def _other_inputs(self, stage: str) -> object:
        """Return the weights that a stage uses, and the images that have a say in it."""
        survey = self.survey()
        match stage:
            case "features":
                return keys.program(), catalog.backbone_version(catalog.DEFAULT_BACKBONE)
            case "saliency":
                sample = [self._in_place(index) for index in survey.sample()]
                return sample, self.learned, keys.network_version(self.settings.saliency.model)
            case "masks":
                return self.settings.strokes.select_objects  # The examples are mended masks.
            case "views":
                return catalog.backbone_version(self.settings.views.backbone)
            case "mvsgc" if self.may_cluster:
                return [self._in_place(index) for index in survey.sample(MOST_CANDIDATES)]
            case "strokes":
                return self.quick
        return None

    def _user_inputs(self, stage: str) -> dict[int, str]:
        """Return a name for what the user has given a stage, for each image that has any."""

        def compute() -> dict[int, str]:
            indices = set(self.annotations).union(*vars(self.overrides).values())
            names = {
                index: keys.user_input(stage, index, self.annotations_of(index), self.overrides)
                for index in sorted(self.survey().by_content(indices))
            }
            return {index: name for index, name in names.items() if name}

        return self._once((stage, "given"), compute)

    def _once(self, name: Hashable, compute: Callable[[], _T]) -> _T:
        if name not in self._derived:
            self._derived[name] = compute()
        return cast(_T, self._derived[name])


def image_step(stage: str) -> Callable[[_Step], _Step]:
    """Keep the result of a function of (context, index, ...) for as long as its key holds."""

    def decorate(function: _Step) -> _Step:
        @wraps(function)
        def remembered(context: Context, index: int, *arguments: Hashable) -> Any:
            key = function, context.image_key(stage, index), arguments
            return context.memo.get(key, lambda: function(context, index, *arguments))

        return cast(_Step, remembered)

    return decorate


def group_step(stage: str) -> Callable[[_Step], _Step]:
    """Keep the result of a function of (context, ...) for as long as the group's key holds."""

    def decorate(function: _Step) -> _Step:
        @wraps(function)
        def remembered(context: Context, *arguments: Hashable) -> Any:
            key = function, context.group_step_key(stage), arguments
            return context.memo.get(key, lambda: function(context, *arguments), of_group=True)

        return cast(_Step, remembered)

    return decorate
