"""napari's hooks for opening things: images, projects and the samples."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import napari
import numpy as np

from napari_coseg import samples
from napari_coseg.errors import CosegError
from napari_coseg.io.projects import SUFFIX
from napari_coseg.io.readers import image_files, is_zarr
from napari_coseg.ui.layers.image_layers import LayerData, layers_for, photo_layer
from napari_coseg.ui.saving import saver_of
from napari_coseg.ui.session import session_of


def get_reader(path: str | list[str]) -> Callable[[Any], list[Any]] | None:
    """Offer to read files, projects, and folders that hold images."""
    first = Path(path if isinstance(path, str) else path[0])
    if first.suffix.lower() == SUFFIX:
        return lambda _: _open_project(first)
    return None if first.is_dir() and not is_zarr(first) and not image_files(first) else layers_for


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


def _open_project(path: Path) -> list[tuple[None]]:
    """A project is more than layers, so it adds its own, and tells napari that there are none."""
    viewer = napari.current_viewer()
    if viewer is None:
        raise CosegError("A project can be opened only in napari's window.")
    saver_of(session_of(viewer)).open(path)
    viewer.window.add_plugin_dock_widget("napari-coseg", "Co-segment")[1].show_step("Correct")
    return [(None,)]
