"""Images with their masks, to train on: finding, checking and splitting them."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest
from pathlib import Path

from napari_coseg.arrays import Array, Bools, Bytes, resize, shape_of
from napari_coseg.errors import CosegError, UnreadableImageError
from napari_coseg.evaluation.datasets import find_groups, read_truth
from napari_coseg.images.group import Member
from napari_coseg.io.decoding import read_values
from napari_coseg.io.maps import fitting
from napari_coseg.io.readers import open_file

UNGROUPED = "ungrouped"
"""A group of this name holds unrelated images, each with its own salient object."""
MOST_EXAMPLES = 15_000
"""They are held in memory, at 0.8 MB each."""
MOST_HELD_OUT = 100


@dataclass(frozen=True)
class Example:
    """One image and its mask."""

    group: tuple[int, str]
    """The data set's number, and the group's name."""
    member: Member
    mask: Callable[[], Array]
    """Returns the mask at the image's size; any value but 0 is object."""
    mask_name: str = ""
    instances: Callable[[], Array] | None = None
    """Returns a label for each object, if they are told apart."""

    def read(self) -> tuple[Bytes, Bools]:
        """Return the image and the mask at working size."""
        try:
            image = self.member.photo()
        except UnreadableImageError as error:
            raise CosegError(self.member.failure(error)) from error
        truth = fitting(self.mask(), self.member, f"The mask {self.mask_name}") != 0
        return image, resize(truth.astype("uint8") * 255, shape_of(image)) > 127


def find_examples(datasets: Sequence[Path]) -> list[Example]:
    """Return the examples in data sets laid out as for `coseg evaluate`."""
    examples = []
    for number, dataset in enumerate(datasets):
        for group in find_groups(dataset):
            for image, truth, labels in zip_longest(group.images, group.truths, group.instances):
                first, *others = open_file(image)
                if others:
                    raise CosegError(
                        f"{image} is a stack. Train on files of one image each, or on the masks "
                        "accepted in napari."
                    )
                mask = partial(read_truth, truth)
                instances = partial(read_values, labels) if labels else None
                examples.append(Example((number, group.name), first, mask, str(truth), instances))
                _check_count(examples)
    return examples


def split(
    examples: Sequence[Example], share: float, seed: int, groups: Sequence[str] = ()
) -> tuple[list[Example], list[Example]]:
    """Return the examples to train on, and those held out: one at least, given four or more.

    If `groups` are named, exactly those are held out.
    """
    _check_count(examples)
    if groups:
        return _split_by_group(examples, set(groups))
    count = max(round(share * len(examples)), share > 0 and len(examples) >= 4)
    count = min(count, MOST_HELD_OUT, len(examples) - 1)
    held = set(random.Random(seed).sample(range(len(examples)), count))
    return (
        [example for i, example in enumerate(examples) if i not in held],
        [example for i, example in enumerate(examples) if i in held],
    )


def _split_by_group(
    examples: Sequence[Example], held: set[str]
) -> tuple[list[Example], list[Example]]:
    names = {example.group[1] for example in examples}
    if not held < names:
        known = ", ".join(sorted(names))
        raise CosegError(f"The groups to hold out must be some, but not all, of: {known}.")
    return (
        [example for example in examples if example.group[1] not in held],
        [example for example in examples if example.group[1] in held],
    )


def _check_count(examples: Sequence[Example]) -> None:
    if len(examples) > MOST_EXAMPLES:
        raise CosegError(f"Training takes at most {MOST_EXAMPLES} images. Choose fewer.")
