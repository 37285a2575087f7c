"""The one line of status that all of a viewer's widgets show."""

from collections.abc import Sequence

from qtpy.QtCore import QObject, Signal

_MOST_PROBLEMS = 3


class Status(QObject):
    """Widgets redraw themselves when it emits `changed`."""

    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.message, self.failed = "", False

    def tell(self, message: str, *, failed: bool = False) -> None:
        """Show a line in every widget."""
        self.message, self.failed = message, failed
        self.changed.emit()

    def report(self, outcome: str, problems: Sequence[str]) -> None:
        """Tell how something went, with its first few problems."""
        sentences = [outcome, *problems[:_MOST_PROBLEMS]]
        if len(problems) > _MOST_PROBLEMS:
            sentences.append(f"And {len(problems) - _MOST_PROBLEMS} more.")
        self.tell(" ".join(sentences), failed=bool(problems))
