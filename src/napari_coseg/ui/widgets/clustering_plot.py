"""A small plot of MvSGC's view weights and of its objective's descent."""

import numpy as np
from qtpy.QtCore import QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QPainter, QPaintEvent, QPen, QPolygonF
from qtpy.QtWidgets import QWidget

from napari_coseg.ui.jobs import Fit

_INK = QColor("#4aa3ff")
_LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter


class ClusteringPlot(QWidget):
    """Bars on the left, a line on the right."""

    def __init__(self) -> None:
        super().__init__()
        self.fit: Fit | None = None
        self.setMinimumHeight(10 * self.fontMetrics().height())
        self.setToolTip("How much each view counts, and the objective falling step by step.")

    def draw(self, fit: Fit | None) -> None:
        """Show the views' names with their clustering, or nothing."""
        self.fit = fit
        self.update()

    def paintEvent(self, _: QPaintEvent | None) -> None:
        if self.fit is None:
            return
        views, clustering = self.fit
        line, half = self.fontMetrics().height(), self.width() / 2
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.drawText(QRectF(0, 0, half, line), _LEFT, "View weights")
            for row, (view, weight) in enumerate(zip(views, clustering.weights, strict=True), 1):
                top = row * 1.2 * line
                painter.fillRect(QRectF(0, top, weight * (half - 10), line), _INK.darker(150))
                painter.drawText(QRectF(3, top, half, line), _LEFT, f"{view} {weight:.3f}")

            values = clustering.objective
            painter.drawText(QRectF(half, 0, half, line), _LEFT, f"Objective, {len(values)} steps")
            caption = f"fell by {1 - values[-1] / max(values[0], 1e-12):.1%}"
            painter.drawText(QRectF(half, self.height() - line, half, line), _LEFT, caption)
            fallen = (values[0] - values) / max(values[0] - values[-1], 1e-12)
            xs = np.linspace(half + 2, self.width() - 4, len(values))
            ys = 1.3 * line + fallen * (self.height() - 2.6 * line)
            painter.setPen(QPen(_INK, 2))
            painter.drawPolyline(QPolygonF([QPointF(x, y) for x, y in zip(xs, ys, strict=True)]))
