"""Open a folder of photos, or a sample, as one lazy stack."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import napari
import numpy as np
from napari.utils.notifications import show_warning

from napari_coseg import samples
from napari_coseg.errors import CosegError
from napari_coseg.group import ImageGroup
from napari_coseg.io.readers import image_files, open_group
from napari_coseg.ui.captions import show_file_names
from napari_coseg.ui.stacks import PhotoStack

LayerData = tuple[Any, dict[str, Any], str]


def get_reader(path: str | list[str]) -> Callable[[str | list[str]], list[LayerData]] | None:
    """Offer to read folders that hold images, and lists of files."""
    first = Path(path if isinstance(path, str) else path[0])
    return None if first.is_dir() and not image_files(first) else read


def read(path: str | list[str]) -> list[LayerData]:
    """Return an image layer of everything that can be opened, and name what cannot."""
    group = open_group(path)
    readable = [member for member in group if member.shape != (0, 0)]
    broken = ", ".join(member.name for member in group if member.shape == (0, 0))
    if not readable:
        raise CosegError(f"None of these can be read as an image: {broken}.")
    if broken:
        show_warning(f"Left out, as they cannot be read as images:\n{broken}")
    return [photo_layer(readable)]


def photo_layer(group: ImageGroup, name: str | None = None) -> LayerData:
    """Return the layer that shows a group."""
    if (viewer := napari.current_viewer()) is not None:
        show_file_names(viewer)
    name = name or (group[0].path.parent.name if group[0].path else "images")
    keywords = {"name": name, "rgb": True, "multiscale": False, "contrast_limits": (0, 255)}
    return PhotoStack(group), keywords, "image"


def motorcycle() -> list[LayerData]:
    """Return the sample group."""
    return [photo_layer(samples.motorcycle(), "motorcycle")]


def motorcycle_with_depth() -> list[LayerData]:
    """Return the sample group that has depth, with its depth in a second layer."""
    group, disparities = samples.motorcycle_with_depth()
    photos = photo_layer(group, "motorcycle")
    depth = np.zeros(photos[0].shape[:3], np.float32)
    for plane, values in zip(depth, disparities, strict=True):
        plane[: values.shape[0], : values.shape[1]] = np.nan_to_num(values, posinf=0)
    return [photos, (depth, {"name": "disparity", "visible": False, "colormap": "turbo"}, "image")]
