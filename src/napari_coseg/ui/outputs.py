"""The layer that each stage makes."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from napari.layers import Image, Labels, Layer
from napari.utils.colormaps import DirectLabelColormap

from napari_coseg.arrays import Array
from napari_coseg.pipeline import Pipeline

BACKGROUND_COLOUR, OBJECT_COLOUR = "#3d7bff", "#ffd400"


@dataclass(frozen=True)
class Output:
    """How to compute one image of a layer, and how the layer looks."""

    title: str
    stage: str
    compute: Callable[[Pipeline, int], Array]
    kind: type[Layer] = Labels
    dtype: type[np.generic] = np.uint8
    look: dict[str, Any] = field(default_factory=dict)
    """Attributes to set on the new layer."""
    covers: bool = False
    """Whether it hides so much of the image that only one such layer should show at a time."""


def colours(*of_labels: str) -> DirectLabelColormap:
    """Return a colour map for the labels from 1 on. Any further label is white."""
    named: dict[Any, Any] = {None: "white", **dict(enumerate(["transparent", *of_labels]))}
    return DirectLabelColormap(color_dict=named)


OUTPUTS = {
    "saliency": Output(
        "saliency",
        "saliency",
        lambda pipeline, i: (255 * pipeline.saliency(i)).round().astype(np.uint8),
        Image,
        look={"colormap": "inferno", "opacity": 0.6, "contrast_limits": (0, 255)},
        covers=True,
    ),
    "superpixels": Output(
        "superpixels",
        "superpixels",
        lambda pipeline, i: pipeline.superpixels(i) + 1,
        dtype=np.uint16,
        look={"contour": 1, "editable": False, "opacity": 0.6, "colormap": colours()},
    ),
    "side": Output(
        "side information",
        "side",
        lambda pipeline, i: pipeline.side(i)[pipeline.superpixels(i)],
        look={"colormap": colours(BACKGROUND_COLOUR, OBJECT_COLOUR), "opacity": 0.45},
        covers=True,
    ),
    "masks": Output(
        "coarse masks",
        "masks",
        lambda pipeline, i: (pipeline.coarse(i) >= 0.5).view(np.uint8),
        look={"colormap": colours("#ff5ad1"), "opacity": 0.45},
        covers=True,
    ),
    "refine": Output(
        "masks",
        "refine",
        lambda pipeline, i: (pipeline.refined(i) >= 128).view(np.uint8),
        look={"colormap": colours("#00e5c3"), "opacity": 0.5},
    ),
}
