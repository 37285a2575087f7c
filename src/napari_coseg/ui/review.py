"""What a reviewer does: take up a brush, accept masks, and go to the next doubtful one."""

from napari_coseg.errors import CosegError
from napari_coseg.ui.session import Session
from napari_coseg.ui.workspace import Workspace


def take_brush(session: Session, number: int) -> None:
    """Select the strokes layer, ready to paint this stroke number, or to erase for 0."""
    workspace = session.chosen()
    is_new = "strokes" not in workspace.layers
    layer = workspace.layer("strokes")
    if is_new:
        layer.brush_size = max(3, round(max(layer.data.shape[-2:]) / 100))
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


def mark_of(workspace: Workspace, index: int) -> str:
    """Return "absent" or "accepted" for an image that is locked, "stranger" for one, or ""."""
    one, result = workspace.work.of(index), workspace.results.get(index)
    if one.is_locked:
        return "absent" if one.absent else "accepted"
    return "stranger" if result and result.stranger and not one.present else ""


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
    mask, mark = workspace.base_mask(index), mark_of(workspace, index)
    if mask is None:
        raise CosegError("This image has no mask yet. Press Run first.")
    if mark == "absent":
        raise CosegError("This image is marked as absent. Press Present first.")
    with session.editing() as document:
        if mark == "accepted":
            document.unlock(index)
        else:
            document.accept(index, mask)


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
