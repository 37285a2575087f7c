"""The gallery: every image with its outline, whole name, confidence and state."""

from collections.abc import Callable
from typing import Any

from qtpy.QtCore import QAbstractListModel, QModelIndex, QRect, QRectF, QSize, Qt
from qtpy.QtGui import QColor, QPainter, QTextOption
from qtpy.QtWidgets import (
    QAbstractItemView,
    QComboBox,
    QHBoxLayout,
    QListView,
    QPushButton,
    QStyle,
    QStyledItemDelegate,
    QStyleOptionViewItem,
    QVBoxLayout,
    QWidget,
)

from napari_coseg.document.results import LEAST_TRUSTED
from napari_coseg.errors import CosegError
from napari_coseg.ui import review
from napari_coseg.ui.session import Session
from napari_coseg.ui.widgets.thumbnails import HEIGHT, WIDTH, Thumbnails
from napari_coseg.ui.workspace import Workspace

_FILTERS: dict[str, Callable[[Workspace, int], bool]] = {
    "All": lambda workspace, index: True,
    "To review": lambda workspace, index: not workspace.work.of(index).is_locked,
    "Accepted": lambda workspace, index: workspace.work.of(index).is_locked,
    "Changed": lambda workspace, index: index in workspace.changed,
    "Left empty": lambda workspace, index: (
        review.mark_of(workspace, index) in ("absent", "stranger")
    ),
}
_STATE_COLOURS = {
    "accepted": "#3fb950",
    "stranger": "#e5534b",
    "suspect": "#e5534b",
    "changed": "#d29922",
}
_STATE_WORDS = {"stranger": "no object?", "suspect": "stranger?"}
_MARGIN = 3
_TOP = QModelIndex()


class _Images(QAbstractListModel):
    """The indices of the images that show, in their order."""

    def __init__(self) -> None:
        super().__init__()
        self.indices: list[int] = []

    def show(self, indices: list[int]) -> None:
        self.beginResetModel()
        self.indices = indices
        self.endResetModel()

    def rowCount(self, parent: QModelIndex = _TOP) -> int:
        return len(self.indices)

    def data(self, index: QModelIndex, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        return self.indices[index.row()] if role == Qt.ItemDataRole.UserRole else None


class _Card(QStyledItemDelegate):
    """Paints one image. Its name is drawn as plain text, over as many lines as it needs."""

    def __init__(self, gallery: "Gallery") -> None:
        super().__init__(gallery)
        self._gallery, self.name_height = gallery, 0
        self.thumbnails = Thumbnails(self)

    def sizeHint(self, option: QStyleOptionViewItem, _: QModelIndex) -> QSize:
        text_height = self.name_height + option.fontMetrics.height()
        return QSize(WIDTH + 2 * _MARGIN, HEIGHT + text_height + 2 * _MARGIN)

    def paint(
        self, painter: QPainter | None, option: QStyleOptionViewItem, at: QModelIndex
    ) -> None:
        workspace, index = self._gallery.session.workspace, at.data(Qt.ItemDataRole.UserRole)
        if painter is None or workspace is None or index >= len(workspace.group):
            return
        painter.save()
        if option.state & QStyle.StateFlag.State_Selected:
            painter.fillRect(option.rect, QColor(90, 140, 220, 110))
        left, top = option.rect.left() + _MARGIN, option.rect.top() + _MARGIN
        picture = self.thumbnails.get(workspace, index)
        if picture is not None:
            x, y = (WIDTH - picture.width()) // 2, (HEIGHT - picture.height()) // 2
            painter.drawImage(left + x, top + y, picture)
        wrapped = QTextOption(Qt.AlignmentFlag.AlignHCenter)
        wrapped.setWrapMode(QTextOption.WrapMode.WrapAnywhere)
        line = option.fontMetrics.height()
        painter.setPen(option.palette.text().color())
        name = workspace.group[index].name.encode(errors="replace").decode()
        painter.drawText(QRectF(left, top + HEIGHT + line, WIDTH, self.name_height), name, wrapped)
        state, confidence = (
            review.state_of(workspace, index),
            review.confidence_of(workspace, index),
        )
        is_doubtful = confidence is not None and confidence < LEAST_TRUSTED
        if state in _STATE_COLOURS or is_doubtful:
            painter.setPen(QColor(_STATE_COLOURS.get(state, "#e5534b")))
        is_rated = confidence is not None and not review.mark_of(workspace, index)
        caption = f"{f'{confidence:.0%}' if is_rated else ''} {_STATE_WORDS.get(state, state)}"
        painter.drawText(QRectF(left, top + HEIGHT, WIDTH, line), caption.strip(), wrapped)
        painter.restore()


class Gallery(QWidget):
    """A click goes to an image. With Ctrl or Shift it selects several, to accept them at once."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session, self.images, self._card = session, _Images(), _Card(self)
        self._group: object = None
        self._shown = -1
        self.filter, self.order = QComboBox(), QComboBox()
        self.filter.addItems(_FILTERS)
        self.order.addItems(["By name", "Doubtful first"])
        self.accept_button = QPushButton("Accept selected")
        self.accept_button.setToolTip("Lock the masks of the images that are selected below.")
        self.view = QListView()
        self.view.setModel(self.images)
        self.view.setItemDelegate(self._card)
        self.view.setFlow(QListView.Flow.LeftToRight)
        self.view.setWrapping(True)
        self.view.setResizeMode(QListView.ResizeMode.Adjust)
        self.view.setUniformItemSizes(True)
        self.view.setSelectionMode(QAbstractItemView.SelectionMode.ExtendedSelection)
        self.view.setVerticalScrollMode(QAbstractItemView.ScrollMode.ScrollPerPixel)
        self.view.setFocusPolicy(Qt.FocusPolicy.NoFocus)  # Keys stay with the canvas.
        self.view.setMinimumHeight(130)
        choices, layout = QHBoxLayout(), QVBoxLayout(self)
        for part in (self.filter, self.order, self.accept_button):
            choices.addWidget(part)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addLayout(choices)
        layout.addWidget(self.view)
        self.filter.currentIndexChanged.connect(self.sync)
        self.order.currentIndexChanged.connect(self.sync)
        self.accept_button.clicked.connect(self._accept_selected)
        self.view.clicked.connect(self._clicked)
        self._card.thumbnails.ready.connect(self.repaint_thumbnails)

    def sync(self, *_: object) -> None:
        """Show the chosen images as they are now."""
        workspace = self.session.workspace
        indices = self._listed(workspace) if workspace else []
        is_other = workspace is not None and workspace.group is not self._group
        if workspace is not None and is_other:
            self._group = workspace.group
            self._make_room_for(max((member.name for member in workspace.group), key=len))
        if indices != self.images.indices or is_other:
            self.images.show(indices)
            self._shown = -1
        if workspace is not None and workspace.shown != self._shown:
            self._shown = workspace.shown
            if self._shown in indices:
                self.view.setCurrentIndex(self.images.index(indices.index(self._shown)))
        self.repaint_thumbnails()

    def repaint_thumbnails(self, *_: object) -> None:
        """Show any masks that have changed."""
        viewport = self.view.viewport()
        assert viewport is not None
        viewport.update()

    def _listed(self, workspace: Workspace) -> list[int]:
        shows = _FILTERS[self.filter.currentText()]
        indices = [index for index in range(len(workspace.group)) if shows(workspace, index)]
        if self.order.currentIndex():
            indices.sort(key=lambda index: review.confidence_of(workspace, index) or 0)
        return indices

    def _make_room_for(self, name: str) -> None:
        box, flags = QRect(0, 0, WIDTH - 6, 1000), Qt.TextFlag.TextWrapAnywhere
        self._card.name_height = self.fontMetrics().boundingRect(box, flags, name).height() + 4

    def _clicked(self, at: QModelIndex) -> None:
        self._shown = self.images.indices[at.row()]  # So that the selection stays as it is.
        self.session.chosen().go_to(self._shown)

    def _accept_selected(self) -> None:
        try:
            selected = [self.images.indices[at.row()] for at in self.view.selectedIndexes()]
            review.accept(self.session, selected)
        except CosegError as error:
            self.session.tell(str(error), failed=True)
