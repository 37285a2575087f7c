import napari
import numpy as np
import pytest
from qtpy.QtCore import QEvent, QPointF, Qt
from qtpy.QtGui import QMouseEvent
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication, QFileDialog

from napari_coseg.ui import review
from napari_coseg.ui.saving import saver_of
from napari_coseg.ui.session import session_of

STEPS = ["Mask", "Correct", "Objects", "Export"]


class User:
    """Works a real napari window with the mouse."""

    def __init__(self, viewer, qtbot):
        self.viewer, self.qtbot, self.session = viewer, qtbot, session_of(viewer)

    def open(self, folder):
        (layer,) = self.viewer.open(str(folder), plugin="napari-coseg")
        self.viewer.dims.set_current_step(0, 0)
        return layer

    def widget(self, name):
        """Open a widget of the Plugins menu, or turn the workbench to a step."""
        is_step = name in STEPS
        title = "Co-segment" if is_step else name
        _, widget = self.viewer.window.add_plugin_dock_widget("napari-coseg", title)
        if is_step:
            tab = widget.steps.tabRect(STEPS.index(name)).center()
            QTest.mouseClick(widget.steps, Qt.MouseButton.LeftButton, pos=tab)
        self.qtbot.wait(10)
        self.qtbot.waitUntil(lambda: not saver_of(self.session).writing)
        return widget

    def click(self, button, wait=True):
        QTest.mouseClick(button.native, Qt.MouseButton.LeftButton)
        if wait:
            self.wait()

    def wait(self):
        self.qtbot.wait(30)
        saver = saver_of(self.session)
        self.qtbot.waitUntil(lambda: not (self.session.busy or saver.writing), timeout=120_000)

    def layer(self, output):
        return self.session.workspace.layers[output]

    def shown(self, output="refine"):
        return np.asarray(self.layer(output).data)

    def states(self):
        workspace = self.session.workspace
        return [review.state_of(workspace, index) for index in range(len(workspace.group))]

    def export(self, form, path, answer):
        widget = self.widget("Export")
        widget.export.format.value = form
        answer(path)
        self.click(widget.buttons["Export…"])

    def press(self, key, modifier=Qt.KeyboardModifier.NoModifier):
        window = self.viewer.window._qt_window
        QApplication.setActiveWindow(window)
        self.viewer.window._qt_viewer.canvas.native.setFocus()
        QTest.keyClick(window.windowHandle(), key, modifier)
        self.wait()

    def drag(self, *points):
        """Press, move and release the mouse over (y, x) points of the image."""
        canvas = self.viewer.window._qt_viewer.canvas
        to_screen = canvas.view.scene.node_transform(canvas.view.canvas.scene)
        places = [QPointF(*to_screen.map((x, y))[:2]) for y, x in points]
        left, none = Qt.MouseButton.LeftButton, Qt.MouseButton.NoButton
        events = [
            (QEvent.Type.MouseButtonPress, places[0], left, left),
            *((QEvent.Type.MouseMove, place, none, left) for place in places[1:]),
            (QEvent.Type.MouseButtonRelease, places[-1], left, none),
        ]
        for kind, place, button, buttons in events:
            event = QMouseEvent(kind, place, place, button, buttons, Qt.KeyboardModifier.NoModifier)
            QApplication.sendEvent(canvas.native, event)
            self.qtbot.wait(25)
        self.wait()


@pytest.fixture
def new_user(qtbot):
    viewers = []

    def make():
        viewers.append(napari.Viewer())
        viewers[-1].window.resize(1366, 768)
        return User(viewers[-1], qtbot)

    yield make
    for viewer in viewers:
        viewer.close()


@pytest.fixture
def answer(monkeypatch):
    """Make every file dialog give this path."""

    def with_path(path):
        monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(path))
        for dialog in ("getOpenFileName", "getSaveFileName"):
            monkeypatch.setattr(QFileDialog, dialog, lambda *_: (str(path), ""))

    return with_path


@pytest.fixture
def widget(user, folder):
    """The workbench at Correct, after a run."""
    user.open(folder)
    main = user.widget("Co-segment")
    user.click(main.run_button)
    return user.widget("Correct")


@pytest.fixture
def user(new_user):
    return new_user()
