"""Take each subfolder as a group of its own."""

from collections.abc import Sequence
from pathlib import Path

from napari_coseg.errors import CosegError
from napari_coseg.files import subfolders
from napari_coseg.images.group import distinct
from napari_coseg.io.readers import input_files
from napari_coseg.io.runs import is_run


def find_folders(parents: Sequence[Path], out: Path) -> dict[str, Path]:
    """Return the subfolders, but for earlier results, by the name of their results' folder."""
    found = []
    for parent in parents:
        if parent.resolve() == out.resolve():
            raise CosegError(
                "With --each-folder, OUT must not be the input, or results would go among images."
            )
        found += [
            path
            for path in subfolders(parent)
            if path.resolve() != out.resolve() and not (is_run(path) and not input_files(path))
        ]
    if not found:
        raise CosegError(f"There are no subfolders in {', '.join(map(str, parents))}.")
    return dict(zip(distinct([(path.name, path.name, path) for path in found]), found, strict=True))
