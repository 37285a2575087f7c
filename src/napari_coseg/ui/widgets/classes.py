"""Choose a class, and add, rename, recolour or delete one."""

from collections.abc import Callable

from magicgui import widgets
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QColorDialog, QInputDialog

from napari_coseg.document.work import Work
from napari_coseg.ui.layers.outputs import class_colour
from napari_coseg.ui.widgets import controls
from napari_coseg.ui.widgets.panel import Panel


class ClassChooser:
    """`on_choice` is called when the user picks a class, or has made a new one."""

    def __init__(
        self, panel: Panel, on_choice: Callable[[], None], *, editable: bool = True
    ) -> None:
        self._panel = panel
        self._listed: list[tuple[str, int]] = []
        self.choice = widgets.ComboBox(choices=lambda _: self._listed, tooltip="The class to give.")
        controls.let_shrink(self.choice)
        self.choice.changed.connect(panel.guarded(on_choice))
        actions = {
            "New class…": (self._add, "Add a class that gets masks of its own."),
            "Rename…": (self._rename, "Rename this class."),
            "Colour…": (self._recolour, "Choose this class's colour."),
            "Drop class": (self._delete, "Delete this class, with its strokes and its masks."),
        }
        self.buttons = [panel.button(text, *rest) for text, rest in actions.items() if editable]

    @property
    def number(self) -> int:
        """The class that is chosen."""
        return int(self.choice.value)

    def sync(self) -> None:
        workspace = self._panel.session.workspace
        names = (workspace.work if workspace else Work()).class_names
        listed = [(name, number) for number, name in names.items()]
        if listed != self._listed:
            self._listed = listed
            with self.choice.changed.blocked():
                self.choice.reset_choices()

    def _add(self) -> None:
        name, confirmed = QInputDialog.getText(self._panel.native, "New class", "Name:")
        if confirmed:
            with self._panel.session.editing() as document:
                number = document.add_class(name)
            self.choice.value = number

    def _rename(self) -> None:
        old = self._panel.workspace.work.class_names[self.number]
        name, confirmed = QInputDialog.getText(self._panel.native, "Rename", "Name:", text=old)
        if confirmed:
            with self._panel.session.editing() as document:
                document.rename_class(self.number, name)

    def _recolour(self) -> None:
        old = class_colour(self.number, self._panel.workspace.work.class_colours)
        colour = QColorDialog.getColor(QColor(old), self._panel.native)
        if colour.isValid():
            with self._panel.session.editing() as document:
                document.recolour_class(self.number, colour.name())

    def _delete(self) -> None:
        with self._panel.session.editing() as document:
            document.delete_class(self.number)
