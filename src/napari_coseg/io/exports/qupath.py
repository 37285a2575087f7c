"""GeoJSON, for QuPath."""

import json

import shapely

from napari_coseg.io.exports import outlines
from napari_coseg.io.exports.labelled import Destination, Labelled


def geojson(labelled: Labelled, destination: Destination) -> None:
    """Fill a folder with a file for each image, with a feature for each object."""
    for index, things in labelled.each_with_things():
        features = []
        for thing in things:
            pieces = outlines.polygons(thing)
            outline = pieces[0] if len(pieces) == 1 else shapely.MultiPolygon(pieces)
            properties = {
                "objectType": "annotation",
                "name": str(thing.label),
                "classification": {"name": labelled.names[thing.number]},
            }
            geometry = shapely.geometry.mapping(outline)
            features.append({"type": "Feature", "geometry": geometry, "properties": properties})
        content = json.dumps({"type": "FeatureCollection", "features": features})
        destination.add(labelled, f"{labelled.stems[index]}.geojson", content.encode())
