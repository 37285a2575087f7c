"""A training's loss and held-out IoU at each checkpoint, and their picture."""

import io
from collections.abc import Sequence
from typing import NamedTuple

from PIL import Image, ImageDraw

_WIDTH, _HEIGHT, _MARGIN = 300, 170, 30
_TEXT, _LINES = "#d0d0d0", ("#ff9d4a", "#4aa3ff")


class Point(NamedTuple):
    """A checkpoint's mean loss since the one before, and its held-out IoU."""

    step: int
    loss: float | None
    iou: float | None


def plot(history: Sequence[Point]) -> bytes:
    """Return a PNG of the two curves, side by side."""
    picture = Image.new("RGB", (2 * _WIDTH, _HEIGHT), "#262930")
    draw = ImageDraw.Draw(picture)
    last = max([1, *(point.step for point in history)])
    for column, title in enumerate(("Loss", "Held-out IoU")):
        left, right = column * _WIDTH + 10, (column + 1) * _WIDTH - 14
        found = [(p.step, y) for p in history if (y := (p.loss, p.iou)[column]) is not None]
        values = [y for _, y in found]
        span = f": {values[0]:.3g} to {values[-1]:.3g}" if values else ": none"
        draw.text((left, 4), title + span, _TEXT, font_size=18)
        draw.text((right, _HEIGHT - 3), f"step {last}", _TEXT, anchor="rd", font_size=16)
        draw.rectangle((left, _MARGIN, right, _HEIGHT - _MARGIN + 4), outline="#50565f")
        low, high = min(values, default=0), max(values, default=1)
        points = [
            (
                left + (right - left) * step / last,
                _HEIGHT - _MARGIN - (_HEIGHT - 2 * _MARGIN - 4) * (y - low) / max(high - low, 1e-6),
            )
            for step, y in found
        ]
        if points:
            draw.line(points, _LINES[column], 2)
        for point in points:
            draw.circle(point, 3, _LINES[column])
    buffer = io.BytesIO()
    picture.save(buffer, "PNG")
    return buffer.getvalue()
