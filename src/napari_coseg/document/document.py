"""The document: a group of images, the work on them, and one undo history for every action."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy import ndimage

from napari_coseg.arrays import Array, Packed
from napari_coseg.document.annotations import Annotations, Box, Maps, OverrideName
from napari_coseg.document.history import Action, History
from napari_coseg.document.labels import BACKGROUND, LAST_CLASS, OBJECT, default_name
from napari_coseg.document.learned import Learned
from napari_coseg.document.work import Work
from napari_coseg.errors import CosegError
from napari_coseg.images.group import ImageGroup


class Document:
    """Each method that changes the work is one step of the history.

    Examples
    --------
    >>> document = Document(group)
    >>> document.mark_absent(3, True)
    >>> document.history.undo()
    Action(name='Absent', image=3, merges=False)
    """

    def __init__(self, group: ImageGroup, work: Work | None = None) -> None:
        self.group = group
        self.history = History(work or Work())

    @property
    def work(self) -> Work:
        """The work as it is now."""
        return self.history.state

    @property
    def _teaches(self) -> bool:
        """Whether a mark that is made now teaches the group. It never changes its mind."""
        return self.work.settings.strokes.teach_group

    def apply(self, action: Action, work: Work) -> None:
        """Replace the work, unless nothing would change."""
        if work != self.work:
            self.history.record(action, work)

    def annotate(self, name: str, changed: Mapping[int, Annotations]) -> None:
        """Replace the annotations of some images."""
        self.apply(Action(name, min(changed, default=None)), self.work.with_annotations(changed))

    def set_strokes(self, strokes: Mapping[int, Packed | None]) -> None:
        """Replace some images' strokes. A new one removes the paint that it contradicts."""
        changed = {
            index: _restroked(self.work.of(index), new, self._teaches)
            for index, new in strokes.items()
        }
        self.annotate("Stroke", changed)

    def set_boxes(self, boxes: Mapping[int, tuple[Box, ...]]) -> None:
        """Replace some images' boxes."""
        self.annotate("Box", {i: _reboxed(self.work.of(i), new) for i, new in boxes.items()})

    def set_edits(self, edits: Mapping[int, Packed | None]) -> None:
        """Replace the paint on some images' final masks."""
        self.annotate("Edit", {index: self._edited(index, paint) for index, paint in edits.items()})

    def set_objects(self, action: Action, labels: Maps, paint: Maps) -> None:
        """Fix the objects of some images, and lay more paint over the final masks of some."""
        changed = {index: self.work.of(index) for index in labels}
        for index, packed in paint.items():
            new, before = packed.unpack(), self.work.of(index)
            old = _unpacked(None if before.absent else before.edits, new)
            changed[index] = self._edited(index, Packed.of(np.where(new > 0, new, old)))
        changed = {index: replace(one, objects=labels[index]) for index, one in changed.items()}
        self.apply(action, self.work.with_annotations(changed))

    def import_annotations(
        self, imported: Mapping[int, Annotations], names: Mapping[int, str]
    ) -> None:
        """Take in masks and objects from elsewhere. The images keep their strokes."""
        changed = {}
        for index, one in imported.items():
            before, new = self.work.of(index), one if self._teaches else one.kept_local()
            changed[index] = replace(
                new, strokes=before.strokes, local_strokes=before.local_strokes
            )
        work = replace(self.work, class_names={**self.work.class_names, **names})
        self.apply(Action("Import", min(changed, default=None)), work.with_annotations(changed))

    def set_side_paint(self, paint: Mapping[int, Packed | None]) -> None:
        """Replace the paint on some images' side information."""
        changed = {i: replace(self.work.of(i), side_paint=new) for i, new in paint.items()}
        self.annotate("Paint on the side information", changed)

    def set_coarse_paint(self, paint: Mapping[int, Packed | None]) -> None:
        """Replace the paint on some images' coarse masks."""
        changed = {i: replace(self.work.of(i), coarse_paint=new) for i, new in paint.items()}
        self.annotate("Paint on the coarse masks", changed)

    def accept(self, masks: Maps) -> None:
        """Lock some images' masks, given without the edits that lie over them."""
        is_local = not self._teaches
        changed = {
            i: replace(self.work.of(i), accepted=m, local_lock=is_local) for i, m in masks.items()
        }
        self.annotate("Accept", changed)

    def unlock(self, index: int) -> None:
        """Let runs and strokes change an image's mask again. An imported mask stays."""
        unlocked = replace(self.work.of(index), accepted=None, local_lock=False)
        self.annotate("Unlock", {index: unlocked})

    def mark_absent(self, index: int, absent: bool) -> None:
        """Say that the object is not in an image, or that it is."""
        marked = replace(self.work.of(index), absent=absent, present=not absent)
        if marked.accepted is None:
            marked = replace(marked, local_lock=absent and not self._teaches)
        self.annotate("Absent" if absent else "Present", {index: marked})

    def add_class(self, name: str) -> int:
        """Name the next free class, and return its number."""
        number = max(self.work.class_names) + 1
        if number > LAST_CLASS:
            raise CosegError(f"There can be no more than {LAST_CLASS - 1} classes.")
        names = {**self.work.class_names, number: self._new_name(number, name)}
        self.apply(Action("New class"), replace(self.work, class_names=names))
        return number

    def rename_class(self, number: int, name: str) -> None:
        """Give a class another name."""
        names = {**self.work.class_names, number: self._new_name(number, name)}
        self.apply(Action("Rename"), replace(self.work, class_names=names))

    def recolour_class(self, number: int, colour: str) -> None:
        """Give a class another colour, as "#rrggbb"."""
        colours = {**self.work.class_colours, number: colour}
        self.apply(Action("Colour"), replace(self.work, class_colours=colours))

    def delete_class(self, number: int) -> None:
        """Remove a further class from the strokes, the boxes and the user's masks."""
        work = self.work
        if number == OBJECT or (work.learned and number in work.learned.classes):
            raise CosegError("The first class, and one that another group has taught, must stay.")
        changed = {index: one.without_class(number) for index, one in work.annotations.items()}
        names = {n: name for n, name in work.class_names.items() if n != number}
        self.apply(Action("Drop class"), replace(work.with_annotations(changed), class_names=names))

    def change_settings(self, values: Mapping[str, object]) -> None:
        """Change settings, given as {"stage.field": value}."""
        name = next(iter(values)) if len(values) == 1 else "Settings"
        settings = self.work.settings.changed(values)
        work = replace(self.work, settings=settings)
        if settings.objects.seed_channel != self.work.settings.objects.seed_channel:
            # Other seeds make other objects, which the old numbers and cuts do not fit.
            work = work.with_annotations(
                {i: replace(one, objects=None) for i, one in work.annotations.items()}
            )
        self.apply(Action(name, merges=len(values) == 1), work)

    def override(self, name: OverrideName, maps: Maps) -> None:
        """Let the user's own maps stand in for a stage. Without maps, the stage runs again."""
        overrides = replace(self.work.overrides, **{name: maps})
        self.apply(Action("Own layer"), replace(self.work, overrides=overrides))

    def apply_learned(self, learned: Learned) -> None:
        """Take in what another group has learned, with the names of its classes."""
        names = {**self.work.class_names, **learned.class_names}
        self.apply(Action("Apply learned"), replace(self.work, learned=learned, class_names=names))

    def _new_name(self, number: int, typed: str) -> str:
        name = typed.strip() or default_name(number)
        if any(n != number and name == known for n, known in self.work.class_names.items()):
            raise CosegError(f"There is a class called {name} already.")
        return name

    def _edited(self, index: int, paint: Packed | None) -> Annotations:
        before = self.work.of(index)
        if before.absent:  # The paint lies over an empty mask, and shows an object after all.
            empty = before.locked_mask(self.group[index].shape)
            before = replace(before, absent=False, accepted=empty)
        return replace(before, edits=paint)


def _restroked(before: Annotations, strokes: Packed | None, teaches: bool) -> Annotations:
    if strokes is None:
        return replace(before, strokes=None, local_strokes=None)
    new = strokes.unpack()
    is_fresh = (new > 0) & (new != _unpacked(before.strokes, new))
    local = np.where(is_fresh, not teaches, (_unpacked(before.local_strokes, new) > 0) & (new > 0))
    after = replace(
        before, strokes=strokes, local_strokes=Packed.unless_empty(local.view(np.uint8))
    )
    if not before.edits or before.is_locked:
        return after
    edits = before.edits.unpack()
    for number in np.unique(new[is_fresh]).tolist():
        drawn = is_fresh & (new == number)
        patches, _ = ndimage.label(_contradicting(edits, number), np.ones((3, 3)))
        edits[drawn | np.isin(patches, patches[drawn & (patches > 0)])] = 0
    return replace(after, edits=Packed.unless_empty(edits))


def _reboxed(before: Annotations, boxes: tuple[Box, ...]) -> Annotations:
    if not before.edits or before.is_locked:
        return replace(before, boxes=boxes)
    edits = before.edits.unpack()
    for box in set(boxes) - set(before.boxes):
        top, left, bottom, right = (max(0, round(side)) for side in box[:4])
        within = edits[top:bottom, left:right]
        within[_contradicting(within, box.number)] = 0
    return replace(before, boxes=boxes, edits=Packed.unless_empty(edits))


def _contradicting(edits: Array, number: int) -> Array:
    """Return the paint that says background where a mark says object, or the other way round."""
    return edits > 1 if number == BACKGROUND else edits == 1


def _unpacked(values: Packed | None, like: Array) -> Array:
    return values.unpack() if values else np.zeros_like(like)
