"""The `coseg` command. Each command imports its work late, so that --help is quick."""

import atexit
import gc
import sys
import warnings

import typer

from napari_coseg.cli import demo, evaluate, export, models, run, train, view
from napari_coseg.cli.console import complain, say
from napari_coseg.errors import CosegError, CosegWarning

_OBJECTS_BETWEEN_COLLECTIONS = 10_000

app = typer.Typer(
    help="Mask what a group of images has in common.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(run.run)
app.command()(view.view)
app.command()(export.export)
app.command()(demo.demo)
app.command()(evaluate.evaluate)
app.command()(train.train)
app.add_typer(models.app, name="models")


def main(arguments: list[str] | None = None) -> None:
    """Run a command. Exit 0 if all was done, 1 if some inputs failed, 2 if nothing could be."""
    if arguments is None:  # The process is ours alone.
        _collect_less_garbage()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", CosegWarning)
            warnings.showwarning = lambda message, *_, **__: say(f"Warning: {message}", stderr=True)
            app(arguments, prog_name="coseg")
    except CosegError as error:
        complain(str(error))
        sys.exit(2)


def _collect_less_garbage() -> None:
    """Imports make many objects and no garbage. Searching them slows the start and the exit."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
