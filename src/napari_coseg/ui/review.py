"""What a reviewer does: take up a brush, accept masks, and go to the next doubtful one."""

from functools import lru_cache

import numpy as np

from napari_coseg.arrays import Packed
from napari_coseg.errors import CosegError
from napari_coseg.io.exports import default_name
from napari_coseg.io.maps import LAST_CLASS
from napari_coseg.ui.workspace import Workspace


def take_brush(workspace: Workspace, number: int) -> None:
    """Select the strokes layer, ready to paint this stroke number, or to erase for 0."""
    is_new = "strokes" not in workspace.layers
    layer = workspace.layer("strokes")
    if is_new:
        layer.brush_size = max(3, round(max(layer.data.shape[-2:]) / 100))
    workspace.viewer.layers.selection.active, layer.visible = layer, True
    layer.mode = "paint" if number else "erase"
    if number:
        layer.selected_label = number


def add_class(workspace: Workspace, name: str) -> int:
    """Name the next free class, and return its number."""
    if (number := max(workspace.class_names) + 1) > LAST_CLASS:
        raise CosegError(f"There can be no more than {LAST_CLASS - 1} classes.")
    workspace.class_names[number] = name.strip() or default_name(number)
    return number


def marks_of(workspace: Workspace) -> dict[int, str]:
    """Return "accepted" or "absent" for each image that is locked, and "stranger" for those."""
    masks = workspace.given()["accepted"]
    locked = {index: "absent" if _is_empty(mask) else "accepted" for index, mask in masks.items()}
    return dict.fromkeys(workspace.strangers, "stranger") | locked


def toggle(workspace: Workspace, index: int, mark: str) -> None:
    """Give an image the mark "accepted" or "absent", or take it back if it has it.

    Taking "absent" from a stranger restores its mask.
    """
    stack = workspace.stack("refine")
    if stack is None or index not in stack.results:
        raise CosegError("This image has no mask yet. Press Run first.")
    before = marks_of(workspace).get(index)
    workspace.accepted.pop(index, None)
    if before in ("absent", "stranger") and mark == "absent":
        workspace.present[index] = Packed.of(np.ones((1, 1), np.uint8))
        workspace.strangers.discard(index)
    if before == "absent":  # Its mask must be made again before it can be accepted.
        if index in workspace.set_aside:
            stack.set_paint(index, workspace.set_aside.pop(index))
    elif before != mark and (before, mark) != ("stranger", "absent"):
        mask = stack.unpadded(index)
        if mark == "absent":
            mask[:] = 0
            if paint := stack.paint().get(index):
                workspace.set_aside[index] = paint
                stack.set_paint(index, None)
        workspace.accepted[index] = Packed.of(mask)
        workspace.show("refine", index, workspace.accepted[index])
    workspace.layer("refine").refresh()


def most_doubtful(workspace: Workspace, seen: set[int]) -> int | None:
    """Return the least confident image that is neither accepted nor `seen`, and add it to those.

    Once all have been seen, it starts again.
    """
    open_ones = workspace.confidences.keys() - workspace.accepted.keys()
    if not open_ones - seen:
        seen.clear()
    index = min(open_ones - seen, key=workspace.confidences.__getitem__, default=None)
    seen.update([] if index is None else [index])
    return index


@lru_cache(maxsize=4096)
def _is_empty(mask: Packed) -> bool:
    return not np.any(mask.unpack())
