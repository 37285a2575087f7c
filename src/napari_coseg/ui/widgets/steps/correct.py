"""The second step: mend masks, teach the group, and accept what is right."""

from collections.abc import Callable
from functools import partial

from napari_coseg.document.labels import BACKGROUND, UNMARKED
from napari_coseg.errors import CosegError
from napari_coseg.ui import review
from napari_coseg.ui.widgets import controls
from napari_coseg.ui.widgets.classes import ClassChooser
from napari_coseg.ui.widgets.panel import Panel

_LOCKED = "This mask is locked, so strokes do not change it. Unlock lets them."
_STRANGER = "This image seems to lack the object. Present restores its mask."


class CorrectStep:
    """A click on one image corrects them all."""

    def __init__(self, panel: Panel) -> None:
        self._panel, session = panel, panel.session
        self._seen: set[int] = set()
        self.classes = ClassChooser(panel, self._take_object_brush)
        actions: dict[str, tuple[Callable[[], object], str, str]] = {
            "Object": (self._take_object_brush, "Q", "Click or stroke what belongs in the masks."),
            "Background": (partial(self._brush, BACKGROUND), "W", "Click or stroke what does not."),
            "Box": (self._box, "Shift+Q", "Drag a box around an object to add it."),
            "Erase": (partial(self._brush, UNMARKED), "Shift+E", "Take clicks and strokes away."),
            "Accept": (
                partial(review.toggle_accepted, session),
                "Shift+K",
                "Lock this mask, or unlock it. A locked mask teaches the rest.",
            ),
            "Accept, next": (self._accept_and_go_on, "K", "Lock this mask, and go to the next."),
            "Absent": (
                partial(review.toggle_absent, session),
                "Shift+N",
                "Say that the object is not in this image, or that it is.",
            ),
            "Doubtful": (self._next, "N", "Go to the least confident image that is not yet seen."),
            "Uncertainty": (self._uncertainty, "", "Show where a click would help most."),
        }
        for text, (action, key, help) in actions.items():
            button = panel.button(text, action, f"{help} Key: {key}" if key else help)
            if key:
                panel.bind_key(key, button)
        self._tools = {
            name: panel.buttons[name] for name in ("Object", "Background", "Box", "Erase")
        }
        self.teach = controls.TickControl(session, "strokes.teach_group")
        panel.controls.append(self.teach)
        self.page = controls.column(
            controls.tools(*self._tools.values()),
            controls.row(self.classes.choice, self.teach, panel.buttons["Uncertainty"]),
            controls.row(*self.classes.buttons),
            controls.row(
                *(panel.buttons[n] for n in ("Accept", "Accept, next", "Absent", "Doubtful"))
            ),
        )

    def sync(self) -> None:
        panel, workspace = self._panel, self._panel.session.workspace
        mark = review.mark_of(workspace, workspace.shown) if workspace else ""
        panel.buttons["Accept"].text = "Unlock" if mark == "accepted" else "Accept"
        panel.buttons["Absent"].text = "Present" if mark in ("absent", "stranger") else "Absent"
        if mark and not panel.status_is_urgent and self.page.native.isVisible():
            panel.status.value = _STRANGER if mark == "stranger" else _LOCKED
        in_hand = review.tool_in_hand(workspace) if workspace else ""
        for name, button in self._tools.items():
            button.native.setChecked(name == in_hand)
        self.classes.sync()

    def _take_object_brush(self) -> None:
        self._brush(self.classes.number)

    def _brush(self, number: int) -> None:
        review.take_brush(self._panel.session, number)

    def _box(self) -> None:
        review.take_box(self._panel.session, self.classes.number)

    def _accept_and_go_on(self) -> None:
        workspace = self._panel.workspace
        following = self._panel.next_image()
        if not workspace.work.of(workspace.shown).is_locked:
            review.accept(self._panel.session, [workspace.shown])
        self._go_to(following)

    def _next(self) -> None:
        if not self._panel.workspace.results:
            raise CosegError("There are no masks yet. Press Run first.")
        self._go_to(review.most_doubtful(self._panel.workspace, self._seen))

    def _go_to(self, index: int | None) -> None:
        if index is None:
            self._panel.session.tell("No image is left to accept.")
        else:
            self._panel.workspace.go_to(index)

    def _uncertainty(self) -> None:
        session, layer = self._panel.session, self._panel.workspace.layers.get("uncertainty")
        if layer is not None:
            layer.visible = not layer.visible
        if (layer is None or layer.visible) and session.state("uncertainty") != "up to date":
            session.run("uncertainty")
