"""coseg models"""

from pathlib import Path
from typing import Annotated

import typer

from napari_coseg.cli.console import progress_bar, say
from napari_coseg.errors import CosegError
from napari_coseg.files import file_digest
from napari_coseg.models import catalog

_USUAL = catalog.DEFAULT_BACKBONE, catalog.SAM
app = typer.Typer(
    help=f"List and download models. Set {catalog.FOLDER_VARIABLE} to use a folder of them offline."
)


@app.callback(invoke_without_command=True)
def _list_by_default(context: typer.Context) -> None:
    if context.invoked_subcommand is None:
        list_models()


@app.command("list")
def list_models() -> None:
    """Show each model, and whether it is on this machine."""
    from rich.table import Table

    table = Table("model", "MB", "licence", "state")
    for name, model in catalog.PRETRAINED.items():
        state = "ready" if catalog.find(name) else "not downloaded"
        table.add_row(name, str(model.megabytes), model.licence, state)
    for path in sorted(catalog.SHIPPED.glob("*.safetensors")):
        table.add_row(path.stem, f"{path.stat().st_size / 1e6:.1f}", "see its card", "shipped")
    for path in sorted(catalog.trained_folder().glob(f"*{catalog.SUFFIX}")):
        table.add_row(path.stem, f"{path.stat().st_size / 1e6:.1f}", "", "trained here")
    say(table)


@app.command()
def download(
    names: Annotated[
        list[str] | None, typer.Argument(help=f"By default {' and '.join(_USUAL)}.")
    ] = None,
    to: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Also copy them here, for offline use.")
    ] = None,
) -> None:
    """Download models now rather than on first use."""
    from napari_coseg.io import ownership

    for name in names or _USUAL:
        if name not in catalog.PRETRAINED:
            known = ", ".join(catalog.PRETRAINED)
            raise CosegError(f"There is no model {name!r} to download. There are: {known}.")
        with progress_bar() as progress:
            path = catalog.find(name) or catalog.download(name, progress)
        if to:
            copy = to / catalog.file_name(name)
            if not (copy.is_file() and file_digest(copy) == file_digest(path)):
                ownership.write(copy, path.read_bytes())
            path = copy
        say(f"{name}: {path}")
    if to:
        say(f"To work offline, set {catalog.FOLDER_VARIABLE}={to.absolute()}")
