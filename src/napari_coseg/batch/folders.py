"""Take each subfolder as a group of its own."""

from collections.abc import Sequence
from pathlib import Path

from natsort import natsorted

from napari_coseg.errors import CosegError, cause
from napari_coseg.group import distinct
from napari_coseg.io.readers import image_files
from napari_coseg.io.run_folder import is_run


def find_folders(parents: Sequence[Path], out: Path) -> dict[str, Path]:
    """Return the subfolders, but for earlier results, by the name of their results' folder."""
    found = []
    for parent in parents:
        if parent.resolve() == out.resolve():
            raise CosegError(
                "With --each-folder, OUT must not be the input, or results would go among images."
            )
        try:
            children = [path for path in parent.iterdir() if path.is_dir()]
        except OSError as error:
            raise CosegError(f"Cannot read the folder {parent}: {cause(error)}.") from error
        found += [
            path
            for path in natsorted(children)
            if not path.name.startswith(".")
            and path.resolve() != out.resolve()
            and not (is_run(path) and not image_files(path))
        ]
    if not found:
        raise CosegError(f"There are no subfolders in {', '.join(map(str, parents))}.")
    return dict(zip(distinct([(path.name, path.name, path) for path in found]), found, strict=True))
