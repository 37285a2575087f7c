"""Outlined thumbnails, made off the GUI thread and only for the images that are in view."""

from collections import deque
from collections.abc import Hashable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
from cachetools import LRUCache
from qtpy.QtCore import QObject, Qt, Signal
from qtpy.QtGui import QImage

from napari_coseg.arrays import Shape
from napari_coseg.errors import UnreadableImageError
from napari_coseg.io.overview import outlined
from napari_coseg.ui.workspace import Workspace

WIDTH, HEIGHT = 104, 72
_MOST_WAITING = 60
"""Requests from further back than this have been scrolled past."""


class Thumbnails(QObject):
    """Emits `ready` when a picture that `get` could not give is there."""

    ready = Signal()
    _made = Signal(object, object, object)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._thread = ThreadPoolExecutor(1, "coseg-thumbnails")
        self._pictures: LRUCache[Hashable, tuple[Hashable, QImage]] = LRUCache(1500)
        self._waiting: deque[Any] = deque(maxlen=_MOST_WAITING)
        self._made.connect(self._keep, Qt.ConnectionType.QueuedConnection)

    def get(self, workspace: Workspace, index: int) -> QImage | None:
        """Return an image's picture. Until the current one is made, that is the one before."""
        member, one = workspace.group[index], workspace.work.of(index)
        version = workspace.base_mask(index), one.edits
        known, picture = self._pictures.get(member, (None, None))
        if known != version and (member, version) not in [
            asked[:2] for asked in list(self._waiting)
        ]:
            self._waiting.append(
                (member, version, partial(one.shown_mask, version[0], member.shape))
            )
            self._thread.submit(self._make_newest)
        return picture

    def _make_newest(self) -> None:
        if not self._waiting:
            return
        member, version, mask = self._waiting.pop()
        try:
            pixels = outlined(member.read(_fitted(member.shape)), mask())
        except UnreadableImageError:
            pixels = np.zeros((HEIGHT, WIDTH, 3), np.uint8)
        height, width = pixels.shape[:2]
        picture = QImage(pixels.tobytes(), width, height, 3 * width, QImage.Format.Format_RGB888)
        self._made.emit(member, version, picture.copy())

    def _keep(self, member: Hashable, version: Hashable, picture: QImage) -> None:
        self._pictures[member] = version, picture
        self.ready.emit()


def _fitted(shape: Shape) -> Shape:
    factor = min(HEIGHT / shape[0], WIDTH / shape[1])
    return max(1, round(factor * shape[0])), max(1, round(factor * shape[1]))
