"""Read masks and objects that other programs have made, with their classes."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from napari_coseg import registry
from napari_coseg.errors import CosegError
from napari_coseg.images.group import ImageGroup
from napari_coseg.io.imports import mask_images
from napari_coseg.io.imports.drawing import Imported
from napari_coseg.io.readers import image_files


def read_annotations(
    source: Any, group: ImageGroup, class_names: Mapping[int, str] | None = None
) -> Imported:
    """Return the annotations of those images that have any. Any error leaves nothing half read.

    Parameters
    ----------
    source : a file or a folder in one of `registry.IMPORTS`, or masks as for `maps.read_maps`
    group : the images
    class_names : the classes that the group has already. Those of the same name keep their numbers.
    """
    if isinstance(source, str | os.PathLike):
        source = Path(source).expanduser()
        if not source.exists():
            raise CosegError(f"There is no file or folder {source}.")
        for suffixes, function in registry.IMPORTS.items():
            files = _files(source, suffixes)
            if files:
                imported = Imported(group, class_names)
                registry.resolve(function)(files, imported)
                return imported
    return mask_images.read(source, group, class_names)


def _files(source: Path, suffixes: tuple[str, ...]) -> list[Path]:
    if source.is_file():
        return [source] if source.suffix.lower() in suffixes else []
    # A folder of masks may hold notes of any kind, so text counts only where there is no image.
    if image_files(source) and set(suffixes) & {".txt", ".json", ".zip", ".yaml"}:
        return []
    visible = (path for path in source.iterdir() if not path.name.startswith("."))
    return sorted(path for path in visible if path.suffix.lower() in suffixes)
