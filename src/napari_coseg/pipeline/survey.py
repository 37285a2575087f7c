"""Read every image of a group once, to learn which can be read and what each holds."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

from napari_coseg.errors import CosegError
from napari_coseg.progress import Progress

MOST_SAMPLED = 24
"""No step but the clustering sees more of a group than this many images, and the marked ones."""


class Fingerprint(NamedTuple):
    """Two names for an image."""

    appearance: str
    """Of its pixels at working size, whatever file they come from."""
    content: str
    """Of all its values, at full size and depth."""


class Survey(NamedTuple):
    """What reading a group has shown."""

    readable: dict[int, Fingerprint]
    """In the order of the fingerprints, which does not depend on the order of the images."""
    failures: dict[int, str]
    """Why each of the other images cannot be read."""

    @classmethod
    def of(
        cls, readings: Iterable[tuple[int, Fingerprint | str]], count: int, progress: Progress
    ) -> "Survey":
        """Collect each image's fingerprint, or its failure."""
        readable, failures = {}, {}
        progress("Reading images", 0, count)
        for done, (index, found) in enumerate(readings, 1):
            if isinstance(found, str):
                failures[index] = found
            else:
                readable[index] = found
            progress("Reading images", done, count)
        if not readable:
            others = f" Nor any of the other {len(failures) - 1}." if len(failures) > 1 else ""
            raise CosegError(failures[0] + others)
        return cls(dict(sorted(readable.items(), key=lambda item: item[::-1])), failures)

    def sample(self, size: int = MOST_SAMPLED, first: Sequence[int] = ()) -> list[int]:
        """Return up to `size` different images, chosen by content, starting with `first`."""
        preferred = sorted(self.readable.keys() & first, key=self.readable.__getitem__)
        chosen: dict[str, int] = {}
        for index in chain(preferred, self.readable):
            if len(chosen) == size:
                break
            chosen.setdefault(self.readable[index].appearance, index)
        return list(chosen.values())

    def order(self) -> list[int]:
        """Return the readable images: those that group steps leave in memory, then all in turn."""
        return list(dict.fromkeys([*self.sample(), *sorted(self.readable)]))

    def are_alike(self, one: int, other: int) -> bool:
        """Say whether two images are copies of each other."""
        return self.readable[one].appearance == self.readable[other].appearance
