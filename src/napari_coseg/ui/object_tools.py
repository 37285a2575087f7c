"""The tools that edit objects with the mouse, on the layer of objects."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from napari.layers import Layer
from qtpy.QtCore import QObject, Signal

from napari_coseg.arrays import Bools, Packed
from napari_coseg.document.history import Action
from napari_coseg.document.labels import OBJECT
from napari_coseg.errors import CosegError
from napari_coseg.pipeline.pipeline import Pipeline
from napari_coseg.ui.object_editing import ObjectEdit
from napari_coseg.ui.session import Session

TOOLS = {
    "Select": "Click an object to find its row.",
    "Add": "Click something that was missed, to make it an object.",
    "Delete": "Click an object to delete it.",
    "Cut": "Drag a line across an object to part it.",
    "Join": "Click two objects to make them one.",
    "Paint": "Paint with napari's brush, in the number of the selected object or else a new one.",
    "Class": "Click an object to give it the class that is chosen beside this button.",
}
_CLICK_REACH = 3
"""A press that moves no further than this on the screen is a click."""
Point = tuple[int, int]


def tools_of(session: Session) -> "ObjectTools":
    """Return the session's tools."""
    return session.findChild(ObjectTools) or ObjectTools(session)


class ObjectTools(QObject):
    """Each use of a tool is one step of the document's history."""

    picked = Signal(int, int)
    """With the image and the label of an object that was clicked."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._session = session
        self._tool, self._class, self._first = "Select", OBJECT, 0
        self._selected = self._fresh = 0
        session.changed.connect(self._keep_up)
        session.stepped.connect(self._let_go)

    @property
    def in_hand(self) -> str:
        """The tool that a click on the image would use, or "" if it is none of these."""
        layer = self._layer()
        if layer is None or self._session.viewer.layers.selection.active is not layer:
            return ""
        if layer.mode in ("paint", "erase", "fill"):
            return "Paint"
        return self._tool if layer.mode == "pan_zoom" and self._tool != "Paint" else ""

    def take(self, tool: str, class_number: int = OBJECT) -> None:
        """Take up a tool."""
        layer, workspace = self._layer(), self._session.chosen()
        if layer is None:
            raise CosegError("There are no objects yet. Press Find objects first.")
        self._tool, self._class, self._first = tool, class_number, 0
        self._session.viewer.layers.selection.active, layer.visible = layer, True
        layer.mode = "paint" if tool == "Paint" else "pan_zoom"
        if tool == "Paint":
            self._load_brush()
        else:
            layer.mouse_pan = tool != "Cut"
        if tool == "Add":
            self._session.runs.prepare_click(workspace)
        self._session.tell(TOOLS[tool])

    def select(self, label: int) -> None:
        """Make an object of the image on screen the one that the brush extends."""
        self._selected = label
        if self.in_hand == "Paint":
            self._load_brush()

    def _layer(self) -> Layer | None:
        workspace = self._session.workspace
        return workspace.layers.get("instances") if workspace else None

    def _keep_up(self) -> None:
        layer = self._layer()
        if layer is not None and self._follow_mouse not in layer.mouse_drag_callbacks:
            layer.mouse_drag_callbacks.append(self._follow_mouse)
        if layer is not None and layer.selected_label == self._fresh and self.in_hand == "Paint":
            self._load_brush()  # That number may have been used by now.

    def _let_go(self) -> None:
        """A number means another object on another image."""
        self._selected = self._first = 0
        if self.in_hand == "Paint":
            self._load_brush()

    def _load_brush(self) -> None:
        """Paint in the selected object's number, or else in one that no object has."""
        workspace, layer = self._session.chosen(), self._layer()
        if layer is not None and workspace.shown in workspace.objects.labels:
            self._fresh = (
                0 if self._selected else ObjectEdit(workspace, workspace.shown).fresh_label()
            )
            if layer.selected_label != (self._selected or self._fresh):
                layer.selected_label = self._selected or self._fresh

    def _follow_mouse(self, layer: Layer, event: Any) -> Iterator[None]:
        tool, start, moved = self.in_hand, np.array(event.pos), 0.0
        line = [layer.world_to_data(event.position)[-2:]]
        yield
        while event.type == "mouse_move":
            line.append(layer.world_to_data(event.position)[-2:])
            moved = max(moved, float(np.linalg.norm(np.array(event.pos) - start)))
            yield
        if tool in ("", "Paint") or (tool != "Cut" and moved > _CLICK_REACH):
            return
        try:
            self.use(tool, [(round(y), round(x)) for y, x in line])
        except CosegError as error:
            self._session.tell(str(error), failed=True)

    def use(self, tool: str, line: list[Point]) -> None:
        """Use a tool on the image on screen, along (y, x) points: one for a click."""
        workspace = self._session.chosen()
        if self._session.state("refine") != "up to date" or not workspace.has_current_objects:
            raise CosegError("The objects are being made, or are out of date. Wait, or press Run.")
        if self._class not in workspace.work.class_names:
            self._class = OBJECT
        edit = ObjectEdit(workspace, workspace.shown)
        label = edit.label_at(line[0])
        if tool == "Cut":
            edit.cut(line)
        elif tool == "Add":
            if not label and edit.holds(line[0]):
                self._select_and_add(edit, line[0])
            return
        elif not label or tool == "Select":
            self.select(label)
            self.picked.emit(edit.index, label)
            return
        elif tool == "Delete":
            edit.delete(label)
        elif tool == "Class":
            edit.set_class(label, self._class)
        elif self._first in (0, label):
            self._first = label
            self._session.tell(f"Now click the object to join to number {label}.")
            return
        else:
            edit.join(self._first, label)
            self._first = 0
        self._commit(tool, edit)

    def _select_and_add(self, edit: ObjectEdit, point: Point) -> None:
        workspace, mask = self._session.chosen(), Packed.of(edit.mask(edit.index))

        def add(pixels: Bools) -> None:
            now = ObjectEdit(workspace, edit.index)
            now.add(pixels, self._class)
            self._commit("Add", now)

        def job(pipeline: Pipeline) -> Iterator[Callable[[], object]]:
            yield partial(add, pipeline.selected(edit.index, mask, point))

        self._session.runs.with_pipeline(workspace, job, self._session.runs.running)

    def _commit(self, tool: str, edit: ObjectEdit) -> None:
        if not edit.is_changed:
            raise CosegError("That changed no object. A cut must go right across one.")
        with self._session.editing():
            edit.commit(Action(tool, edit.index))
        self._session.runs.start(self._session.chosen(), ["instances"])
