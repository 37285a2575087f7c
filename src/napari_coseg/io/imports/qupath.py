"""GeoJSON, as QuPath writes it."""

import json
from pathlib import Path
from typing import Any

from napari_coseg.errors import CosegError
from napari_coseg.io.imports.drawing import Filled, Imported, as_label, fill, reading
from napari_coseg.io.maps import match_files


def geojson(files: list[Path], imported: Imported) -> None:
    """Read a file for each image, with a feature for each object."""
    for path, target in match_files(files, imported.group, "GeoJSON", files[0].parent):
        if target.is_stack:
            raise CosegError(f"{path} is named after a whole stack. GeoJSON needs a file a plane.")
        index = target.indices[0]
        with reading(path, "GeoJSON"):
            content = json.loads(path.read_bytes())
            features = content if isinstance(content, list) else content.get("features", [content])
            objects = [_filled(feature, imported, index) for feature in features]
        imported.draw(index, objects)


def _filled(feature: dict[str, Any], imported: Imported, index: int) -> Filled:
    geometry, properties = feature["geometry"], feature.get("properties") or {}
    if geometry["type"] not in ("Polygon", "MultiPolygon"):
        raise ValueError(f"it holds a {geometry['type']}, which encloses no object")
    pieces = [geometry["coordinates"]] if geometry["type"] == "Polygon" else geometry["coordinates"]
    rings = [[point[:2] for point in ring] for piece in pieces for ring in piece]
    named = properties.get("classification") or {}
    if isinstance(named, dict):
        named = named.get("name") or ": ".join(named.get("names", ()))
    filled = fill(rings, imported.group[index].shape)
    return filled._replace(
        number=imported.class_number(str(named)), label=as_label(properties.get("name"))
    )
