"""The maps inside a project's archive: a PNG each, or a TIFF if it is not 8-bit."""

import io
import zipfile
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache

import imagecodecs
import numpy as np

from napari_coseg.arrays import Packed, Shape
from napari_coseg.document.annotations import Annotations, Box
from napari_coseg.io.links import Entry
from napari_coseg.io.signatures import encode_png

RESULTS = "results"
_ANNOTATIONS = {
    "strokes": "strokes",
    "local strokes": "local_strokes",
    "edits": "edits",
    "objects": "objects",
    "accepted": "accepted",
    "imported": "imported",
    "side paint": "side_paint",
    "masks paint": "coarse_paint",
}
_OVERRIDES = {
    "saliency": "saliency",
    "depth": "depth",
    "superpixels": "superpixels",
    "side": "side",
    "masks": "coarse",
}
"""Each table leads from a map's kind in the file to its field in the document."""


def by_kind(annotations: Annotations, overrides: Mapping[str, Packed]) -> dict[str, Packed]:
    """Return the user's maps of one image, under their kinds."""
    maps = {kind: getattr(annotations, name) for kind, name in _ANNOTATIONS.items()}
    maps |= {kind: overrides.get(name) for kind, name in _OVERRIDES.items()}
    return {kind: packed for kind, packed in maps.items() if packed}


def marks_of(one: Annotations) -> Entry:
    """Return the part of an image's annotations that its entry holds."""
    names = "absent", "present", "local_lock", "boxes"
    return {name: getattr(one, name) for name in names}


def annotations_from(maps: Mapping[str, Packed], entry: Entry, version: int) -> Annotations:
    """Return one image's annotations from its maps and its entry."""
    found = Annotations(
        absent=bool(entry.get("absent")),
        present=bool(entry.get("present")),
        local_lock=bool(entry.get("local_lock")),
        boxes=tuple(_box(*values) for values in entry.get("boxes", ())),
        **{name: maps.get(kind) for kind, name in _ANNOTATIONS.items()},
    )
    if version >= 3:
        return found
    # Earlier versions told "absent" by an empty accepted mask, and "present" by a map. They did
    # not record where an accepted mask came from, so each is kept as an imported one would be.
    found = replace(found, present="present" in maps, imported=found.accepted)
    if found.accepted and found.accepted.is_zero:
        hidden = maps.get("edits set aside") or found.edits
        return replace(found, absent=True, accepted=None, imported=None, edits=hidden)
    return found


def _box(top: float, left: float, bottom: float, right: float, number: int, teaches: bool) -> Box:
    return Box(float(top), float(left), float(bottom), float(right), int(number), bool(teaches))


def overrides_from(maps: Mapping[str, Packed]) -> dict[str, Packed]:
    """Return one image's overrides, by their names in the document."""
    return {name: maps[kind] for kind, name in _OVERRIDES.items() if kind in maps}


@lru_cache(maxsize=1024)
def encode(packed: Packed) -> tuple[str, bytes]:
    """Return a suffix and a file. A background save encodes mostly what the one before did."""
    array = packed.unpack()
    if array.dtype == np.uint8:
        return ".png", encode_png(array)
    import tifffile

    buffer = io.BytesIO()
    tifffile.imwrite(buffer, array, photometric="minisblack", compression="zlib")
    return ".tif", buffer.getvalue()


def decode(archive: zipfile.ZipFile, kind: str, name: str, shape: Shape) -> Packed:
    """Read a map of an image of this shape."""
    content = archive.read(name)
    if name.endswith(".png"):
        array = imagecodecs.png_decode(content)
    else:
        import tifffile

        array = tifffile.imread(io.BytesIO(content))
    is_full_size = kind not in (*_OVERRIDES, "present")
    if is_full_size and (array.shape != shape or array.dtype.kind != "u"):
        raise ValueError(f"{name} does not fit its image")
    return Packed.of(array)
