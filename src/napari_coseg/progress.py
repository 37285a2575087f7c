"""How long work reports its progress, and how it is cancelled."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Called with (task, done, total). It may raise `Cancelled` to stop the work."""


class Cancelled(BaseException):
    """Stops the work. Like KeyboardInterrupt, it passes through `except Exception`."""


def silent(task: str, done: int, total: int) -> None:
    """Report nothing."""
