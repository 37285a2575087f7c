"""The layer that each stage makes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from napari.layers import Image, Labels, Layer
from napari.utils.colormaps import DirectLabelColormap

from napari_coseg.arrays import Array
from napari_coseg.document.labels import LAST_CLASS, OBJECT
from napari_coseg.pipeline.pipeline import Pipeline

BACKGROUND_COLOUR, OBJECT_COLOUR = "#3d7bff", "#ffd400"
CLASS_COLOURS = ("#ff5a36", "#b56bff", "#7ddf2e", "#ff8fc7", "#c98a4b", "#8fe3ff") * 3
STROKE_COLOURS = (BACKGROUND_COLOUR, OBJECT_COLOUR, *CLASS_COLOURS)
_MASK = "#00e5c3"


@dataclass(frozen=True, kw_only=True)
class Style:
    """How one of our layers looks."""

    title: str
    kind: type[Layer] = Labels
    dtype: type[np.generic] = np.uint8
    look: dict[str, Any] = field(default_factory=dict)
    """Attributes to set on the new layer."""
    covers: bool = False
    """Whether it hides so much of the image that only one such layer should show at a time."""


@dataclass(frozen=True)
class Output(Style):
    """A layer that a stage fills, and how to compute one image of it."""

    stage: str
    compute: Callable[[Pipeline, int], Array]


def colours(*of_labels: str) -> DirectLabelColormap:
    """Return a colour map for the labels from 1 on. Any further label is white."""
    named: dict[Any, Any] = {None: "white", **dict(enumerate(["transparent", *of_labels]))}
    return DirectLabelColormap(color_dict=named)


def class_colour(number: int, chosen: Mapping[int, str]) -> str:
    """Return the colour of a class's masks."""
    return chosen.get(number) or (_MASK, *CLASS_COLOURS)[number - OBJECT]


def class_colormaps(chosen: Mapping[int, str]) -> dict[str, DirectLabelColormap]:
    """Return the colour maps of the layers that show classes, given the user's colours."""
    first, *further = (class_colour(number, chosen) for number in range(OBJECT, LAST_CLASS + 1))
    strokes = colours(BACKGROUND_COLOUR, chosen.get(OBJECT, OBJECT_COLOUR), *further)
    return {"refine": colours(first, first, *further), "strokes": strokes}


OUTPUTS = {
    "saliency": Output(
        "saliency",
        lambda pipeline, i: (255 * pipeline.saliency(i)).round().astype(np.uint8),
        title="saliency",
        kind=Image,
        look={"colormap": "inferno", "opacity": 0.6, "contrast_limits": (0, 255)},
        covers=True,
    ),
    "superpixels": Output(
        "superpixels",
        lambda pipeline, i: pipeline.superpixels(i) + 1,
        title="superpixels",
        dtype=np.uint16,
        look={"contour": 1, "editable": False, "opacity": 0.6, "colormap": colours()},
    ),
    "side": Output(
        "side",
        lambda pipeline, i: pipeline.side(i)[pipeline.superpixels(i)],
        title="side information",
        look={"colormap": colours(BACKGROUND_COLOUR, OBJECT_COLOUR), "opacity": 0.45},
        covers=True,
    ),
    "clustering": Output(
        "mvsgc",
        lambda pipeline, i: (pipeline.clustered(i) >= 0.5).view(np.uint8),
        title="clustering",
        look={"colormap": colours("#ffa23d"), "opacity": 0.45, "editable": False},
        covers=True,
    ),
    "masks": Output(
        "masks",
        lambda pipeline, i: (pipeline.coarse(i) >= 0.5).view(np.uint8),
        title="coarse masks",
        look={"colormap": colours("#ff5ad1"), "opacity": 0.45},
        covers=True,
    ),
    "uncertainty": Output(
        "strokes",
        lambda pipeline, i: (255 * pipeline.uncertainty(i)).round().astype(np.uint8),
        title="uncertainty",
        kind=Image,
        look={"colormap": "magenta", "blending": "additive", "contrast_limits": (0, 255)},
    ),
    "refine": Output(
        "refine",
        lambda pipeline, i: pipeline.result(i).mask.unpack(),
        title="masks",
        look={"colormap": colours(_MASK, _MASK, *CLASS_COLOURS), "opacity": 0.5},
        covers=True,
    ),
}

RUNNABLE = (*OUTPUTS, "instances")
"""All that a run can make, in order."""

STYLES: dict[str, Style] = {
    **OUTPUTS,
    "instances": Style(title="objects", dtype=np.uint32, look={"opacity": 0.5}, covers=True),
    "strokes": Style(
        title="strokes",
        look={"colormap": colours(*STROKE_COLOURS), "opacity": 1},
    ),
}
