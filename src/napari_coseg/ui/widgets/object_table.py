"""The table of objects. Its rows and the objects on screen select each other."""

from typing import Any

from qtpy.QtCore import QAbstractTableModel, QModelIndex, Qt
from qtpy.QtWidgets import QAbstractItemView, QTableView

from napari_coseg.document.objects import Row, column_names
from napari_coseg.ui.object_tools import ObjectTools
from napari_coseg.ui.session import Session

_FIRST = "label", "class"
_TOP = QModelIndex()


class _Rows(QAbstractTableModel):
    """Shows rows without copying them, so that thousands cost nothing until they are in view."""

    def __init__(self) -> None:
        super().__init__()
        self.rows: list[Row] = []
        self.names: list[str] = []
        self.order: list[int] = []
        self._sorted_by, self._descending = "", False

    def show(self, rows: list[Row]) -> None:
        self.beginResetModel()
        names = [name for name in column_names(rows) if not name.startswith("name_c")]
        late = [name for name in names if name in ("image", "frame") and "label" in names]
        self.names = sorted(names, key=lambda name: (name not in _FIRST, name in late))
        self.rows, self.order = rows, list(range(len(rows)))
        if rows and all(self._sorted_by in row for row in rows):
            self.order.sort(key=lambda n: rows[n][self._sorted_by], reverse=self._descending)
        self.endResetModel()

    def sort(self, column: int, order: Qt.SortOrder = Qt.SortOrder.AscendingOrder) -> None:
        self._sorted_by = self.names[column] if 0 <= column < len(self.names) else ""
        self._descending = order == Qt.SortOrder.DescendingOrder
        self.show(self.rows)

    def rowCount(self, parent: QModelIndex = _TOP) -> int:
        return len(self.rows)

    def columnCount(self, parent: QModelIndex = _TOP) -> int:
        return len(self.names)

    def data(self, index: QModelIndex, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        if role != Qt.ItemDataRole.DisplayRole:
            return None
        value = self.rows[self.order[index.row()]].get(self.names[index.column()], "")
        return f"{value:.5g}" if isinstance(value, float) else str(value)

    def headerData(
        self, section: int, orientation: Qt.Orientation, role: int = Qt.ItemDataRole.DisplayRole
    ) -> Any:
        if role != Qt.ItemDataRole.DisplayRole or orientation != Qt.Orientation.Horizontal:
            return None
        name = self.names[section]
        channel = self.rows[0].get(f"name_{name.rpartition('_')[2]}")
        return f"{name} {channel}" if channel else name


class ObjectTable(QTableView):
    """A click on a heading sorts."""

    def __init__(self, session: Session, tools: ObjectTools) -> None:
        super().__init__()
        self._session, self._tools, self._by_image = session, tools, False
        self.shown = _Rows()
        self.setModel(self.shown)
        self.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        self.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)  # Keys stay with the canvas.
        self.setMinimumHeight(120)
        rows, columns = self.verticalHeader(), self.horizontalHeader()
        assert rows is not None and columns is not None
        rows.hide()
        rows.setDefaultSectionSize(self.fontMetrics().height() + 6)
        columns.setResizeContentsPrecision(10)
        columns.setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        self.setSortingEnabled(True)
        self.clicked.connect(self._row_clicked)
        tools.picked.connect(self._object_clicked)

    def sync(self, *, by_image: bool) -> None:
        """Show the chosen images' objects as they are now, or their counts by image."""
        workspace, names, self._by_image = self._session.workspace, self.shown.names, by_image
        rows = (
            (workspace.objects.summary if by_image else workspace.objects.rows) if workspace else []
        )
        if rows is not self.shown.rows:
            self.shown.show(rows)
            if names != self.shown.names:
                self.resizeColumnsToContents()

    def _row_clicked(self, index: QModelIndex) -> None:
        if not self._by_image:
            workspace, row = self._session.chosen(), self.shown.order[index.row()]
            workspace.go_to(workspace.objects.places[row].image)
            self._tools.select(workspace.objects.rows[row]["label"])
            workspace.mark_object(row)

    def _object_clicked(self, image: int, label: int) -> None:
        workspace = self._session.chosen()
        found = (n for n in workspace.rows_of(image) if workspace.objects.rows[n]["label"] == label)
        row = next(found, None)
        workspace.mark_object(row)
        if row is None:
            self.clearSelection()
        elif not self._by_image:
            self.selectRow(self.shown.order.index(row))
