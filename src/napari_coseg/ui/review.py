"""What a reviewer does: take up a brush, accept masks, and go to the next doubtful one."""

from collections.abc import Iterable
from typing import Any

from napari_coseg.document.labels import BACKGROUND
from napari_coseg.errors import CosegError
from napari_coseg.ui.session import Session
from napari_coseg.ui.workspace import Workspace


def take_brush(session: Session, number: int) -> None:
    """Select the strokes layer, ready to paint this stroke number, or to erase for 0."""
    workspace = session.chosen()
    layer = workspace.layer("strokes")
    workspace.viewer.layers.selection.active, layer.visible = layer, True
    layer.mode = "paint" if number else "erase"
    if number:
        layer.selected_label = number
    session.prepare_click()


def take_box(session: Session, number: int) -> None:
    """Select the layer of boxes, ready to draw one around an object of this class."""
    boxes = session.chosen().box_layer()
    boxes.set_next(number, session.settings.strokes.teach_group)
    session.viewer.layers.selection.active, boxes.layer.visible = boxes.layer, True
    boxes.layer.mode = "add_rectangle"
    session.prepare_click()


def tool_in_hand(workspace: Workspace) -> str:
    """Return what a drag on the image would do: "Object", "Background", "Erase", "Box" or ""."""
    active: Any = workspace.viewer.layers.selection.active
    if workspace.boxes is not None and active is workspace.boxes.layer:
        return "Box" if active.mode == "add_rectangle" else ""
    if "strokes" not in workspace.layers or active is not workspace.layers["strokes"]:
        return ""
    if active.mode == "paint":
        return "Background" if active.selected_label == BACKGROUND else "Object"
    return "Erase" if active.mode == "erase" else ""


def mark_of(workspace: Workspace, index: int) -> str:
    """Return "absent" or "accepted" for an image that is locked, "stranger" for one, or ""."""
    one, result = workspace.work.of(index), workspace.results.get(index)
    if one.is_locked:
        return "absent" if one.absent else "accepted"
    return "stranger" if result and result.stranger and not one.present else ""


def state_of(workspace: Workspace, index: int) -> str:
    """Return an image's mark, or else "edited", "stroked", "suspect", "changed", or ""."""
    one, mark = workspace.work.of(index), mark_of(workspace, index)
    if mark or one.edits:
        return mark or "edited"
    if one.strokes or one.boxes:
        return "stroked"
    if index in workspace.results and workspace.results[index].suspect:
        return "suspect"
    return "changed" if index in workspace.changed else ""


def confidence_of(workspace: Workspace, index: int) -> float | None:
    """Return the confidence in an image's mask, if it has one."""
    if workspace.work.of(index).is_locked:
        return 1.0
    result = workspace.results.get(index)
    return result.confidence if result else None


def toggle_accepted(session: Session) -> None:
    """Lock the mask on screen, or unlock it."""
    workspace = session.chosen()
    index = workspace.shown
    mark = mark_of(workspace, index)
    if mark == "absent":
        raise CosegError("This image is marked as absent. Press Present first.")
    if mark == "accepted":
        with session.editing() as document:
            document.unlock(index)
    else:
        accept(session, [index])


def accept(session: Session, indices: Iterable[int]) -> None:
    """Lock the masks of some images as they are shown, in one step of the history."""
    workspace = session.chosen()
    masks = {i: workspace.base_mask(i) for i in indices if not workspace.work.of(i).is_locked}
    if not all(masks.values()):
        raise CosegError("There is no mask to accept yet. Press Run first.")
    with session.editing() as document:
        document.accept({index: mask for index, mask in masks.items() if mask})


def toggle_absent(session: Session) -> None:
    """Say that the object is not in the image on screen or, if it seemed not to be, that it is."""
    workspace = session.chosen()
    is_absent = mark_of(workspace, workspace.shown) in ("absent", "stranger")
    with session.editing() as document:
        document.mark_absent(workspace.shown, not is_absent)


def most_doubtful(workspace: Workspace, seen: set[int]) -> int | None:
    """Return the least confident image that is neither locked nor `seen`, and add it to those.

    Once all have been seen, it starts again.
    """
    open_ones = {index for index in workspace.results if not workspace.work.of(index).is_locked}
    if not open_ones - seen:
        seen.clear()
    index = min(open_ones - seen, key=lambda i: workspace.results[i].confidence, default=None)
    if index is not None:
        seen.add(index)
    return index
