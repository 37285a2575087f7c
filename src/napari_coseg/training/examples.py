"""Images with their masks, to train on: finding, checking and splitting them."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from napari_coseg.arrays import Array, Bools, Bytes, resize, shape_of, shrunk
from napari_coseg.errors import CosegError, UnreadableImageError
from napari_coseg.evaluation.datasets import check_size, find_groups, read_truth
from napari_coseg.group import Member
from napari_coseg.io.readers import open_file
from napari_coseg.steps import WORKING_PIXELS

UNGROUPED = "ungrouped"
"""A group of this name holds unrelated images, each with its own salient object."""
MOST_EXAMPLES = 5000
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

    def read(self) -> tuple[Bytes, Bools]:
        """Return the image and the mask at working size."""
        try:
            image = self.member.read(shrunk(self.member.shape, WORKING_PIXELS))
        except UnreadableImageError as error:
            name = self.member.path or self.member.name
            raise CosegError(f"Cannot read {name}: {str(error).rstrip('.')}.") from error
        truth = self.mask() != 0
        check_size(self.mask_name, shape_of(truth), self.member.shape)
        return image, resize(truth.astype("uint8") * 255, shape_of(image)) > 127


def find_examples(datasets: Sequence[Path]) -> list[Example]:
    """Return the examples in data sets laid out as for `coseg evaluate`."""
    examples = []
    for number, dataset in enumerate(datasets):
        for group in find_groups(dataset):
            for image, truth in zip(group.images, group.truths, strict=True):
                first, *others = open_file(image)
                if others:
                    raise CosegError(
                        f"{image} is a stack. Train on files of one image each, or on the masks "
                        "accepted in napari."
                    )
                mask = partial(read_truth, truth)
                examples.append(Example((number, group.name), first, mask, str(truth)))
                _check_count(examples)
    return examples


def split(
    examples: Sequence[Example], share: float, seed: int
) -> tuple[list[Example], list[Example]]:
    """Return the examples to train on, and those held out: one at least, given four or more."""
    _check_count(examples)
    count = max(round(share * len(examples)), share > 0 and len(examples) >= 4)
    count = min(count, MOST_HELD_OUT, len(examples) - 1)
    held = set(random.Random(seed).sample(range(len(examples)), count))
    return (
        [example for i, example in enumerate(examples) if i not in held],
        [example for i, example in enumerate(examples) if i in held],
    )


def _check_count(examples: Sequence[Example]) -> None:
    if len(examples) > MOST_EXAMPLES:
        raise CosegError(f"Training takes at most {MOST_EXAMPLES} images. Choose fewer.")
