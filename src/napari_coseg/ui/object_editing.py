"""One change to the objects of an image, and of the planes that share its objects."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Protocol

import numpy as np

from napari_coseg import stages
from napari_coseg.arrays import Bools, Bytes, Ints, Packed
from napari_coseg.document.document import Document
from napari_coseg.document.history import Action
from napari_coseg.document.labels import IN_MASK, OBJECT
from napari_coseg.document.objects import Objects
from napari_coseg.errors import CosegError
from napari_coseg.images.group import sequences


class HasObjects(Protocol):
    """What an edit needs of a `workspace.Workspace`."""

    document: Document
    objects: Objects

    def shown_mask(self, index: int) -> Bytes: ...
    def show_edited_objects(self, changed: Mapping[int, Packed]) -> None: ...


class ObjectEdit:
    """Its methods change copies of the labels, and `commit` puts those into the document.

    Deleting and cutting reach through Z. Joining and a change of class reach through T as well.
    """

    def __init__(self, workspace: HasObjects, index: int) -> None:
        self._workspace, self.index = workspace, index
        self._before = workspace.objects.unfiltered
        if index not in self._before:
            raise CosegError("This image has no objects yet. Press Find objects first.")
        for frames in sequences(workspace.document.group, self._before):
            for layers in frames.values():
                if index in layers.values():
                    self._frame = list(layers.values())
                    self._sequence = [i for others in frames.values() for i in others.values()]
        self._labels: dict[int, Ints] = {}
        self._paint: dict[int, Bytes] = {}

    @property
    def is_changed(self) -> bool:
        """Whether there is anything to commit."""
        return bool(self._labels or self._paint)

    def labels(self, index: int) -> Ints:
        """Return an image's labels as they are now."""
        return self._labels[index] if index in self._labels else self._before[index].unpack()

    def mask(self, index: int) -> Bytes:
        """Return an image's mask as it was before this edit."""
        return self._workspace.shown_mask(index)

    def holds(self, point: tuple[int, int]) -> bool:
        """Say whether a (y, x) point lies on the image."""
        return all(
            0 <= at < side for at, side in zip(point, self._before[self.index].shape, strict=True)
        )

    def label_at(self, point: tuple[int, int]) -> int:
        """Return the label that shows at a (y, x) point, or 0."""
        return (
            int(self._workspace.objects.labels[self.index].unpack()[point])
            if self.holds(point)
            else 0
        )

    def fresh_label(self) -> int:
        """Return a number that no object has, or had before it was deleted."""
        work = self._workspace.document.work
        planes = (
            one for i in self._sequence for one in (self._before[i], work.of(i).objects) if one
        )
        return 1 + max(plane.highest for plane in planes)

    def add(self, pixels: Bools, class_number: int) -> None:
        """Make an object of these pixels."""
        labels = self.labels(self.index)
        labels[pixels] = self.fresh_label()
        self._labels[self.index] = labels
        self._paint_on(self.index, pixels, class_number)

    def delete(self, label: int) -> None:
        """Take an object out of the mask."""
        for index in self._frame:
            labels = self.labels(index)
            gone = stages.object_edits.with_rim(labels == label) & (
                (labels == label) | (labels == 0)
            )
            if gone.any():
                self._labels[index] = labels * ~gone
                self._paint_on(index, gone, 0)

    def cut(self, line: Sequence[tuple[int, int]]) -> None:
        """Part the objects that a line of (y, x) points crosses."""
        before = self.labels(self.index)
        after = stages.object_edits.cut(before, line, self.fresh_label())
        for label in np.unique(before[before != after]).tolist():
            parts = np.where(before == label, after, 0)
            self._replace(
                self._frame,
                label,
                stages.object_edits.nearest(parts) if len(self._frame) > 1 else parts,
            )

    def join(self, kept: int, other: int) -> None:
        """Give one object the number and the class of another."""
        self.set_class(other, self._class_of(kept))
        self._replace(
            self._sequence, other, np.full(self._before[self.index].shape, kept, np.uint32)
        )

    def set_class(self, label: int, class_number: int) -> None:
        """Put an object into a class."""
        for index in self._sequence:
            own = self.labels(index) == label
            if (self.mask(index)[own] != _in_mask(class_number)).any():
                self._paint_on(index, own, class_number)

    def paint(self, paint: Ints) -> None:
        """Take over paint on the layer of objects: 0 where there is none, or else a label + 1."""
        labels, mask = self.labels(self.index), self.mask(self.index)
        for value in np.unique(paint[paint > 0]).tolist():
            class_number = self._class_of(value - 1) if value > 1 else 0
            self._paint_on(
                self.index, (paint == value) & (mask != _in_mask(class_number)), class_number
            )
        self._labels[self.index] = np.where(paint > 0, paint - 1, labels).astype(np.uint32)

    def commit(self, action: Action) -> None:
        """Fix the numbers of all these planes' objects, and show the change at once."""
        workspace = self._workspace
        changed = {index: Packed.of(labels) for index, labels in self._labels.items()}
        fixed = {index: changed.get(index, self._before[index]) for index in self._sequence}
        for index in changed:  # A deleted object stays on record, which keeps its number unused.
            recorded = workspace.document.work.of(index).objects or self._before[index]
            labels = self._labels[index]
            fixed[index] = Packed.of(np.where(labels > 0, labels, recorded.unpack()))
        paint = {index: Packed.of(values) for index, values in self._paint.items()}
        workspace.document.set_objects(action, fixed, paint)
        workspace.show_edited_objects(changed)

    def _replace(self, indices: Iterable[int], label: int, new: Ints) -> None:
        for index in indices:
            labels = self.labels(index)
            if (labels == label).any():
                self._labels[index] = np.where(labels == label, new, labels)

    def _class_of(self, label: int) -> int:
        values = self.mask(self.index)[self.labels(self.index) == label]
        return max(OBJECT, int(np.bincount(values, minlength=1).argmax()))

    def _paint_on(self, index: int, pixels: Bools, class_number: int) -> None:
        paint = self._paint.setdefault(index, np.zeros(pixels.shape, np.uint8))
        paint[pixels] = _in_mask(class_number) + 1


def _in_mask(class_number: int) -> int:
    return IN_MASK if class_number == OBJECT else class_number
