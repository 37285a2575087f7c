"""Messages and progress bars in the terminal. Users' text is never read as markup."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console
from rich.table import Table

from napari_coseg.progress import Progress


def _console(*, stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def say(message: str | Table, *, stderr: bool = False) -> None:
    """Print a table, or a line without wrapping it."""
    console = _console(stderr=stderr)
    if isinstance(message, str):
        console.print(_harmless(message, console), soft_wrap=True)
    else:
        console.print(message)


def _harmless(text: str, console: Console) -> str:
    """A file's name may hold escape codes, or letters that the terminal cannot show."""
    shown = re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda code: ascii(code[0])[1:-1], text)
    return shown.encode(console.encoding, "backslashreplace").decode(console.encoding)


def complain(message: str) -> None:
    """Print an error."""
    say(f"Error: {message}", stderr=True)


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """Yield a callback that draws one bar on a terminal, and nothing elsewhere."""
    console = _console(stderr=True)
    with bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        console=console,
        transient=True,
        disable=not console.is_terminal,
    ) as bar:
        row = bar.add_task("Starting", total=None)
        yield lambda task, done, total: bar.update(
            row, description=_harmless(task, console), completed=done, total=total
        )
