"""The parts that can be swapped, a row for each. Settings, options and menus list them.

A row names its function as "module:function", so that listing the choices loads no network.
"""

import pkgutil
from typing import Any, NamedTuple


class ExportFormat(NamedTuple):
    """One way to write a group's masks."""

    function: str
    title: str
    default_name: str
    """Of the folder or, if it has a suffix, of the file."""


PRIORS = {
    "learned": "pipeline.photos:learned_prior",
    "field": "pipeline.fields:prior",
    "classical": "pipeline.photos:classical_prior",
    "network": "pipeline.photos:network_prior",
}
"""Each maps a pipeline and an image's index to a (Y, X) probability."""

VIEWS = {
    "sift": "stages.views:dense_sift",
    "texton": "stages.views:textons",
    "lab": "stages.views:lab_colours",
}
"""Each maps a (Y, X, 3) uint8 image to (y, x, D) descriptors, which become a bag of words."""

REFINERS = {
    "edges": "stages.refinement:edges",
    "crf": "stages.refinement:dense_crf",
    "grabcut": "stages.refinement:joint_grabcut",
    "none": "stages.refinement:unchanged",
}
"""Each maps a `stages.refinement.Draft` to a (Y, X) probability."""

READERS = {
    (".tif", ".tiff"): "io.volumes:open_tiff",
    (".gif", ".png", ".webp"): "io.volumes:open_animation",
    (".jpg", ".jpeg", ".jfif", ".mpo", ".heic", ".heif", ".avif", ".jp2"): "io.volumes:picture",
    (".bmp", ".ppm", ".pgm"): "io.volumes:picture",
    (".zarr",): "io.volumes:open_zarr",
    (".mp4", ".mov", ".m4v", ".avi", ".mkv", ".webm"): "io.volumes:open_video",
}
"""Each maps a path to the file's volumes, or to none if it is a plain picture."""

EXPORTS = {
    "png": ExportFormat("io.exports:png_masks", "PNG masks", "exported"),
    "cutouts": ExportFormat("io.exports:cutouts", "Cut-outs", "cutouts"),
    "tiff": ExportFormat("io.exports:tiff_stack", "TIFF stack", "masks.tif"),
    "coco": ExportFormat("io.exports:coco", "COCO JSON", "masks.coco.json"),
}
"""Each takes `io.exports.Labelled` masks and an `io.exports.Destination`, and returns problems."""

PROJECT_EXPORTS = {
    **EXPORTS,
    "learned": ExportFormat("", "What was learned", "learned.safetensors"),
}
"""A project can also give what it has learned, which `batch.exporting` takes from the pipeline."""

RECIPES = {
    "fusion-dino": "training.recipes.fusion_dino:recipe",
    "fusion-vgg": "training.recipes.fusion_vgg:recipe",
    "saliency-head": "training.recipes.saliency_head:recipe",
    "edge-net": "training.recipes.edge_net:recipe",
    "stroke-head": "training.recipes.stroke_head:recipe",
    "field-net": "training.recipes.field_net:recipe",
    "click-net": "training.recipes.click_net:recipe",
    "router": "training.recipes.router:recipe",
}
"""Each maps a `training.recipe.Task` to a `training.recipe.Recipe` for the network of that name."""


def resolve(function: str) -> Any:
    """Import and return the function that a row names."""
    return pkgutil.resolve_name(f"napari_coseg.{function}")
