"""Messages and progress bars in the terminal. Users' text is never read as markup.

rich is imported only to draw a table or a bar.
"""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TextIO

from napari_coseg.progress import Progress, silent

if TYPE_CHECKING:
    from rich.console import Console
    from rich.table import Table


def _console(*, stderr: bool = False) -> "Console":
    from rich.console import Console

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def say(message: "str | Table", *, stderr: bool = False) -> None:
    """Print a table, or a line without wrapping it."""
    if isinstance(message, str):
        stream = sys.stderr if stderr else sys.stdout
        print(_harmless(message, stream), file=stream, flush=True)
    else:
        _console(stderr=stderr).print(message)


def _harmless(text: str, stream: TextIO) -> str:
    """A file's name may hold escape codes, or letters that the terminal cannot show."""
    shown = re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda code: ascii(code[0])[1:-1], text)
    encoding = getattr(stream, "encoding", None) or "utf-8"
    return shown.encode(encoding, "backslashreplace").decode(encoding)


def complain(message: str) -> None:
    """Print an error."""
    say(f"Error: {message}", stderr=True)


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """Yield a callback that draws one bar on a terminal, and nothing elsewhere."""
    if not sys.stderr.isatty():
        yield silent
        return
    from rich import progress as bars

    with bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        console=_console(stderr=True),
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    ) as bar:
        row = bar.add_task("Starting", total=None)
        yield lambda task, done, total: bar.update(
            row, description=_harmless(task, sys.stderr), completed=done, total=total
        )
