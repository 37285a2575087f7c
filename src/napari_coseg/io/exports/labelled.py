"""What every export is given: the labelled images, and a place to write to."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from napari_coseg import stages
from napari_coseg.arrays import Bools, Bytes, Ints, Packed
from napari_coseg.cutout_options import DEFAULT_CUTOUT, Cutout
from napari_coseg.document.labels import OBJECT, as_classes, default_name, further_classes
from napari_coseg.errors import UnreadableImageError
from napari_coseg.images.group import ImageGroup, stems
from napari_coseg.io import ownership
from napari_coseg.io.signatures import encode_png

CLASS_NAMES = "classes.txt"
"""A name a line, for the classes from 2 on."""


class Thing(NamedTuple):
    """One object in one image."""

    label: int
    number: int
    """Of its class."""
    top: int
    left: int
    pixels: Bools
    """Within its bounding box."""


@dataclass(frozen=True)
class Labelled:
    """A group, and ways to get each image's mask and objects."""

    group: ImageGroup
    masks: Mapping[int, Callable[[], Bytes]]
    """Only images that have a mask are here."""
    class_names: Mapping[int, str] = field(default_factory=dict)
    objects: Callable[[], Mapping[int, Packed]] = dict
    """Returns the images' labels. A mask that has none is split by its shape."""

    @cached_property
    def stems(self) -> list[str]:
        """What each image's files are called."""
        return stems(self.group)

    @cached_property
    def names(self) -> dict[int, str]:
        """The name of every class, in the order of their numbers."""
        numbers = {OBJECT, *self.class_names, *self._further_classes}
        return {n: self.class_names.get(n) or default_name(n) for n in sorted(numbers)}

    @property
    def has_further_classes(self) -> bool:
        """Whether any image has a class besides the object."""
        return bool(self._further_classes)

    def frame_of(self, index: int) -> int:
        """Return an image's place along T, or 0."""
        member = self.group[index]
        axes = member.volume.lead_axes if member.volume else ""
        return member.place[axes.index("T")] if "T" in axes else 0

    def each(self) -> Iterator[tuple[int, Bytes]]:
        """Yield each image's index and class map, in the group's order."""
        for index in sorted(self.masks):
            yield index, as_classes(self.masks[index]())

    def labels(self, index: int) -> Ints:
        """Return an image's (Y, X) objects."""
        if index in self._objects:
            return self._objects[index].unpack()
        return stages.object_edits.by_class(self.masks[index](), stages.photo_objects.split)

    def each_with_things(self) -> Iterator[tuple[int, list[Thing]]]:
        """Yield each image's index and objects, in the group's order."""
        for index, classes in self.each():
            labels, things = self.labels(index), []
            for label, window in stages.regions.windows_of(labels):
                pixels = labels[window] == label
                counts = np.bincount(classes[window][pixels], minlength=OBJECT + 1)
                number = OBJECT + int(counts[OBJECT:].argmax())
                things.append(Thing(label, number, window[0].start, window[1].start, pixels))
            yield index, things

    @cached_property
    def _objects(self) -> Mapping[int, Packed]:
        return self.objects()

    @cached_property
    def _further_classes(self) -> set[int]:
        return {number for read in self.masks.values() for number in further_classes(read())}


@dataclass(frozen=True)
class Destination:
    """Where an export goes, and what has gone wrong on the way."""

    path: Path
    overwrite: bool = False
    """Whether the user has agreed to replace whatever is there."""
    problems: list[str] = field(default_factory=list)
    cutout: Cutout = DEFAULT_CUTOUT

    def write(self, content: bytes) -> None:
        """Write the export's one file."""
        ownership.write(self.path, content, overwrite=self.overwrite)

    def add(self, labelled: Labelled, name: str | Path, content: bytes) -> None:
        """Write a file into the export's folder. One that is somebody else's stays as it is."""
        path = self.path / name
        if path.is_file() and path.read_bytes() == content:
            return
        is_free = ownership.may_write(path)
        if not is_free:
            ownership.check_not_input(labelled.group, path)
        if self.overwrite or is_free:
            ownership.write(path, content, overwrite=True)
        else:
            self.problems.append(f"Did not replace {path}: it is not ours, or was edited.")

    def add_class_names(self, labelled: Labelled) -> None:
        """Name the classes of the class maps in classes/, or remove earlier ones' names."""
        name = f"classes/{CLASS_NAMES}"
        if not labelled.has_further_classes:
            ownership.remove_if_ours(self.path / name)
            return
        lines = (labelled.names.get(n, "") for n in range(OBJECT, max(labelled.names) + 1))
        self.add(labelled, name, "\n".join(lines).encode())

    def add_picture(self, labelled: Labelled, index: int, folder: str) -> str | None:
        """Write an image as a PNG, and return its name within the export, if it can be read."""
        member, name = labelled.group[index], f"{folder}/{labelled.stems[index]}.png"
        try:
            self.add(labelled, name, encode_png(member.read(member.shape)))
        except UnreadableImageError as error:
            self.problems.append(member.failure(error))
            return None
        return name
