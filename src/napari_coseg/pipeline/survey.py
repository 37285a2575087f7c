"""Which images of a group can be read, what each holds, and which of them stand for the group.

A small group is read whole at the start. Of a larger one only the sample is, and any other image
when it is first asked about.
"""

import contextlib
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import NamedTuple

from napari_coseg.errors import CosegError, UnreadableImageError
from napari_coseg.files import bytes_digest
from napari_coseg.images.group import SMALL_GROUP, ImageGroup
from napari_coseg.images.volume import Volume
from napari_coseg.progress import Progress

MOST_SAMPLED = 24
"""No step but the clustering sees more of a group than this many images, and the marked ones."""
MOST_CANDIDATES = SMALL_GROUP
"""A sample is drawn from this many images, even if many of them are copies of each other."""
_READING = "Reading images"


class Fingerprint(NamedTuple):
    """Two names for an image."""

    appearance: str
    """Of its pixels at working size, whatever file they come from."""
    content: str
    """Of all its values, at full size and depth."""


Reading = Fingerprint | str
"""An image's fingerprint, or why it cannot be read."""


@dataclass(eq=False)
class Findings:
    """What a survey has found so far. Threads share it: they only add to it, and add the same."""

    size: int
    """Of the group."""
    readings: dict[int, Reading] = field(default_factory=dict)
    ranking: list[list[int]] = field(default_factory=list)
    """The images in the order in which they are sampled. Those of an inner list are tied."""
    token: str = field(default_factory=lambda: uuid.uuid4().hex)
    """Stands for these very images where their content is not known yet."""

    @property
    def is_complete(self) -> bool:
        """Whether every image has been read."""
        return len(self.readings) == self.size


@dataclass(frozen=True)
class Survey:
    """Answers questions about a group, and reads only the images that an answer needs."""

    findings: Findings
    group: ImageGroup
    read_one: Callable[[int], Fingerprint]
    read_many: Callable[[Sequence[int]], Iterable[tuple[int, Reading]]]
    progress: Progress

    def begin(self) -> None:
        """Rank the images and read the first. Raise an error if no image can be read."""
        if not self.findings.ranking:
            is_small = len(self.group) <= SMALL_GROUP
            ranking = [list(range(len(self.group)))] if is_small else self._rank_unread()
            self._read(chain.from_iterable(ranking[:MOST_SAMPLED]))
            self.findings.ranking = ranking
        if not self.sample(1):
            first, *others = self.failures.values()
            raise CosegError(first + (f" Nor any of the other {len(others)}." if others else ""))

    def complete(self) -> dict[int, Reading]:
        """Read all the images that have not been, and return each one's reading."""
        self._read(range(len(self.group)))
        return dict(sorted(self.findings.readings.items()))

    def reading(self, index: int) -> Reading:
        """Return an image's fingerprint, or why it cannot be read."""
        readings = self.findings.readings
        if index not in readings:
            try:
                readings[index] = self.read_one(index)
            except UnreadableImageError as error:
                readings[index] = self.group[index].failure(error)
        return readings[index]

    @property
    def readable(self) -> Mapping[int, Fingerprint]:
        """Each readable image's fingerprint. Looking one up reads it, and iterating reads all."""
        return _Readable(self)

    @property
    def failures(self) -> dict[int, str]:
        """Why each of the other images cannot be read. Asking reads them all."""
        return {index: why for index, why in self.complete().items() if isinstance(why, str)}

    def by_content(self, indices: Iterable[int]) -> list[int]:
        """Return those of some images that are readable, in the order of their fingerprints."""
        readable = self.readable
        return sorted((i for i in set(indices) if i in readable), key=lambda i: (readable[i], i))

    def sample(self, size: int = MOST_SAMPLED, first: Sequence[int] = ()) -> list[int]:
        """Return up to `size` different images, starting with `first`.

        The choice depends on neither the names nor the order of a folder's files.
        """
        ranked = chain.from_iterable(map(self.by_content, self.findings.ranking))
        chosen: dict[str, int] = {}
        for index in chain(self.by_content(first), islice(ranked, MOST_CANDIDATES)):
            chosen.setdefault(self.readable[index].appearance, index)
            if len(chosen) == size:
                break
        return list(chosen.values())

    def order(self) -> list[int]:
        """Return every image: those that group steps leave in memory, then all in turn."""
        return list(dict.fromkeys([*self.sample(), *range(len(self.group))]))

    def are_alike(self, one: int, other: int) -> bool:
        """Say whether two images are copies of each other."""
        return self.readable[one].appearance == self.readable[other].appearance

    def _read(self, indices: Iterable[int]) -> None:
        unread = sorted(index for index in indices if index not in self.findings.readings)
        if not unread:
            return
        self.progress(_READING, 0, len(unread))
        for done, (index, reading) in enumerate(self.read_many(unread), 1):
            self.findings.readings[index] = reading
            self.progress(_READING, done, len(unread))

    def _rank_unread(self) -> list[list[int]]:
        """Shuffle the images by hashes that need no decoding, the same in any order of the files.

        A file is hashed by its bytes. A plane of a long stack is hashed by its place, together
        with the stack's first plane, so that several stacks are sampled at different places.
        """
        tied: dict[str, list[int]] = {}
        first_planes: dict[Volume | None, str] = {}
        for index, member in enumerate(self.group):
            if member.is_in_long_stack:
                if member.volume not in first_planes:
                    first_planes[member.volume] = self._appearance(index)
                rank = bytes_digest(f"{first_planes[member.volume]} {member.place}".encode())
                tied.setdefault(rank, []).append(index)
                continue
            self.progress(_READING, index, len(self.group))
            with contextlib.suppress(UnreadableImageError):
                rank = bytes_digest(f"{member.content()} {member.shape}".encode())
                tied.setdefault(rank, [index])  # A copy adds nothing to a sample.
        return [tied[rank] for rank in sorted(tied)]

    def _appearance(self, index: int) -> str:
        fingerprint = self.readable.get(index)
        return fingerprint.appearance if fingerprint else ""


class _Readable(Mapping[int, Fingerprint]):
    """It iterates in the order of the fingerprints, which does not depend on that of the images."""

    def __init__(self, survey: Survey) -> None:
        self._survey = survey

    def __getitem__(self, index: int) -> Fingerprint:
        is_in_group = 0 <= index < len(self._survey.group)
        reading = self._survey.reading(index) if is_in_group else None
        if not isinstance(reading, Fingerprint):
            raise KeyError(index)
        return reading

    def __iter__(self) -> Iterator[int]:
        return iter(self._survey.by_content(self._survey.complete()))

    def __len__(self) -> int:
        return len(self._survey.group) - len(self._survey.failures)
