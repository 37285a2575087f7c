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
    (".tif", ".tiff", ".btf", ".tf8", ".stk", ".lsm"): "io.formats.tiff:open_tiff",
    (".svs", ".ndpi", ".scn", ".qptiff"): "io.formats.tiff:open_tiff",
    (".czi",): "io.formats.microscopes:open_czi",
    (".nd2",): "io.formats.microscopes:open_nd2",
    (".lif",): "io.formats.microscopes:open_lif",
    (".mrc", ".mrcs", ".map", ".rec"): "io.formats.microscopes:open_mrc",
    (".zarr",): "io.formats.ome_zarr:open_zarr",
    (".gif", ".png", ".webp"): "io.formats.pictures:animation",
    (".jpg", ".jpeg", ".jfif", ".mpo", ".heic", ".heif", ".avif"): "io.formats.pictures:picture",
    (".jp2", ".bmp", ".ppm", ".pgm"): "io.formats.pictures:picture",
    (".mp4", ".mov", ".m4v", ".avi", ".mkv", ".webm"): "io.formats.video:open_video",
}
"""Each maps a path to the file's volumes, or to none if it is a plain picture."""

EXPORTS = {
    "png": ExportFormat("io.exports.masks:png_masks", "PNG masks", "exported"),
    "cutouts": ExportFormat("io.exports.masks:cutouts", "Cut-outs", "cutouts"),
    "tiff": ExportFormat("io.exports.masks:tiff_stack", "TIFF stack", "masks.tif"),
    "coco": ExportFormat(
        "io.exports.coco:write", "COCO JSON (CVAT, detectron2)", "masks.coco.json"
    ),
    "yolo": ExportFormat("io.exports.yolo:write", "YOLO data set (Ultralytics)", "yolo"),
    "labels": ExportFormat("io.exports.fiji:label_images", "Label images (Fiji)", "labels"),
    "rois": ExportFormat("io.exports.fiji:rois", "ROIs (Fiji)", "rois"),
    "geojson": ExportFormat("io.exports.qupath:geojson", "GeoJSON (QuPath)", "geojson"),
    "colmap": ExportFormat("io.exports.colmap:masks", "Photogrammetry masks (COLMAP)", "colmap"),
}
"""Each writes `io.exports.labelled.Labelled` images to an `io.exports.labelled.Destination`."""

IMPORTS = {
    (".yaml", ".yml"): "io.imports.yolo:data_set",
    (".geojson",): "io.imports.qupath:geojson",
    (".zip", ".roi"): "io.imports.fiji:rois",
    (".txt",): "io.imports.yolo:label_files",
    (".json",): "io.imports.coco:read",
}
"""Each draws files on an `io.imports.drawing.Imported`. Anything else is read as mask images."""

PROJECT_EXPORTS = {
    **EXPORTS,
    "table": ExportFormat("", "Table of objects (CSV)", "objects.csv"),
    "summary": ExportFormat("", "Counts by image (CSV)", "counts.csv"),
    "learned": ExportFormat("", "What was learned", "learned.safetensors"),
}
"""A project can also give its tables and what it has learned. `batch.exporting` makes those."""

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
