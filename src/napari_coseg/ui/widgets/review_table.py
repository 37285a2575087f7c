"""A table of the group's images, with the confidence in each mask and what the user has done."""

from collections.abc import Callable

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QAbstractItemView, QHeaderView, QTableWidget, QTableWidgetItem

from napari_coseg.ui.review import confidence_of, mark_of
from napari_coseg.ui.workspace import Workspace

_INDEX = Qt.ItemDataRole.UserRole


class ReviewTable(QTableWidget):
    """A click on a row brings that image on screen; one on a heading sorts."""

    def __init__(self, go_to: Callable[[int], object]) -> None:
        super().__init__(0, 4)
        self.setHorizontalHeaderLabels(["#", "Image", "Confidence", "State"])
        self.setEditTriggers(QAbstractItemView.EditTrigger.NoEditTriggers)
        self.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        self.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)  # Keys stay with the canvas.
        self.setMinimumHeight(140)
        columns, rows = self.horizontalHeader(), self.verticalHeader()
        assert columns is not None and rows is not None
        rows.hide()
        rows.setDefaultSectionSize(self.fontMetrics().height() + 6)
        for column, text in ((0, "8888"), (2, "Confidence"), (3, "accepted")):
            columns.resizeSection(column, self.fontMetrics().horizontalAdvance(text) + 12)
        columns.setSectionResizeMode(1, QHeaderView.ResizeMode.Stretch)
        self.sortByColumn(0, Qt.SortOrder.AscendingOrder)
        self.cellClicked.connect(lambda row, _: go_to(self._item(row, 0).data(_INDEX)))
        self._rows: list[tuple[object, ...]] = []

    def draw(self, workspace: Workspace | None) -> None:
        """Show a workspace as it is now."""
        rows = [] if workspace is None else _rows(workspace)
        if rows != self._rows:
            self._rows = rows
            self.setSortingEnabled(False)
            self.setRowCount(len(rows))
            for index, row in enumerate(rows):
                for column, value in enumerate(row):
                    item = QTableWidgetItem()
                    item.setData(Qt.ItemDataRole.DisplayRole, value)
                    item.setData(_INDEX, index)
                    self.setItem(index, column, item)
            self.setSortingEnabled(True)
        if workspace is not None:
            indices = [self._item(row, 0).data(_INDEX) for row in range(len(rows))]
            self.selectRow(indices.index(workspace.shown))

    def _item(self, row: int, column: int) -> QTableWidgetItem:
        item = self.item(row, column)
        assert item is not None
        return item


def _rows(workspace: Workspace) -> list[tuple[object, ...]]:
    rows: list[tuple[object, ...]] = []
    for index, member in enumerate(workspace.group):
        one, state = workspace.work.of(index), mark_of(workspace, index)
        if not state and one.edits:
            state = "edited"
        elif not state and (one.strokes or one.boxes):
            state = "stroked"
        elif not state and index in workspace.changed:
            state = "changed"
        confidence = confidence_of(workspace, index)
        percent = None if confidence is None else round(100 * confidence)
        rows.append((index + 1, member.name, percent, state))
    return rows
