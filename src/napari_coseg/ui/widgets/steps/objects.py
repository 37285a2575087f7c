"""The third step: split the masks into objects, edit those, and see their measurements."""

from functools import partial

from magicgui import widgets

from napari_coseg.settings import OPTIONS
from napari_coseg.ui.object_tools import TOOLS, tools_of
from napari_coseg.ui.widgets import controls
from napari_coseg.ui.widgets.classes import ClassChooser
from napari_coseg.ui.widgets.object_table import ObjectTable
from napari_coseg.ui.widgets.panel import Panel


class ObjectsStep:
    """Once they have been found, the objects and their table follow every change."""

    def __init__(self, panel: Panel) -> None:
        self._panel, session = panel, panel.session
        self._tools = tools_of(session)
        find = panel.button(
            "Find objects",
            lambda: session.run("instances"),
            "Give each object a number, the same across Z and T, and measure it.",
        )
        self._buttons = {
            name: panel.button(name, partial(self._take, name), help)
            for name, help in TOOLS.items()
        }
        self.classes = ClassChooser(panel, partial(self._take, "Class"), editable=False)
        self.table = ObjectTable(session, self._tools)
        self.by_image = widgets.CheckBox(
            text="By image", tooltip="Show each image's count and area."
        )
        self.more = widgets.CheckBox(text="More", tooltip="Show filters, pixel size and seeds.")
        for tick in (self.by_image, self.more):
            tick.changed.connect(lambda: self.sync())
        self.options = panel.form(*(key for key in OPTIONS if key.startswith("objects.")))
        buttons = list(self._buttons.values())
        self.page = controls.column(
            controls.row(find, self.by_image, self.more),
            controls.tools(*buttons[:5]),
            controls.row(controls.tools(*buttons[5:]), self.classes.choice),
            self.options,
        )

    def sync(self) -> None:
        session = self._panel.session
        state = session.state("instances")
        self._panel.buttons["Find objects"].enabled = state != "running"
        for name, button in self._buttons.items():
            button.enabled = bool(session.workspace and "instances" in session.workspace.layers)
            button.native.setChecked(name == self._tools.in_hand)
        self.options.native.setVisible(self.more.value)
        self.classes.sync()
        self.table.sync(by_image=self.by_image.value)

    def _take(self, name: str) -> None:
        self._tools.take(name, self.classes.number)
