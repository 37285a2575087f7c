"""coseg demo"""

import os
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from napari_coseg.cli.console import say
from napari_coseg.cli.running import run_and_report
from napari_coseg.settings import Settings


def demo(
    out: Annotated[
        Path | None,
        typer.Option("--out", "-o", metavar="OUT", help="Write the results here; open no window."),
    ] = None,
) -> None:
    """Mask a sample group in napari. With no display, write the results to ./coseg-demo."""
    from napari_coseg.samples import motorcycle

    if out is None:
        if (reason := why_no_window()) is None:
            from napari_coseg.ui.launch import show_demo

            show_demo()
            return
        say(f"Not opening napari: {reason}.")
    out = out or Path("coseg-demo")
    run_and_report(motorcycle(), out, Settings())
    say(f"See {out / 'overview.jpg'}.")


def why_no_window() -> str | None:
    """Return why napari cannot open here, if it cannot."""
    if sys.platform == "linux" and not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY"))):
        return "there is no display"
    if not any(map(find_spec, ("PyQt6", "PySide6", "PyQt5"))):
        return "Qt is not installed; the gui extra brings it"
    return None
