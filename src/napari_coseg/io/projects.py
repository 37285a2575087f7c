"""A project: a zip archive of project.json and a PNG or TIFF for each map.

It links to the images and holds no pixel of them. Being one file, it is replaced atomically.
"""

import io
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import lru_cache, partial
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile

from napari_coseg.arrays import Bytes, Packed, Shape, painted_over
from napari_coseg.cache import FeatureCache
from napari_coseg.errors import CosegError, cause
from napari_coseg.files import write_atomically
from napari_coseg.group import ImageGroup
from napari_coseg.io import learned_file, links
from napari_coseg.io.exports import Labelled, check_not_input, export
from napari_coseg.io.mask_files import encode_png
from napari_coseg.io.settings_file import encode_document, parse_document, settings_from
from napari_coseg.learned import Learned
from napari_coseg.pipeline import Pipeline
from napari_coseg.settings import Settings
from napari_coseg.steps import GIVEN_TO, Given

KIND, VERSION, SUFFIX = "napari-coseg project", 2, ".coseg"
RESULTS, EDITS, SET_ASIDE = "results", "edits", "edits set aside"
"""Beside the kinds of map that the pipeline takes: its masks, the paint over them, and the paint
of images marked as not holding the object."""
FULL_SIZE = (RESULTS, EDITS, SET_ASIDE, "strokes", "accepted", "side paint", "masks paint")
_INDEX, _LEARNED = "project.json", "learned.safetensors"
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    RuntimeError,
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
)
"""What a broken archive, a broken picture and a misshapen index raise."""
_LARGEST_ENTRY = 500 * 10**6


@dataclass(frozen=True)
class Project:
    """Everything needed to go on with a group."""

    group: ImageGroup
    settings: Settings = field(default_factory=Settings)
    maps: Given = field(default_factory=dict)
    class_names: Mapping[int, str] = field(default_factory=dict)
    confidences: Mapping[int, float] = field(default_factory=dict)
    learned: Learned | None = None
    notes: tuple[str, ...] = ()
    """What was amiss with the images when the project was opened."""
    up_to_date: bool = True
    """Whether the results follow from the settings and the user's work."""
    strangers: frozenset[int] = frozenset()
    """The images whose masks were emptied, since they lack the object."""

    def labelled(self) -> Labelled:
        """Return the masks as the user sees them."""
        results = {**self.maps.get(RESULTS, {}), **self.maps.get("accepted", {})}

        def labels(index: int) -> Bytes:
            return painted_over(results[index].unpack(), self.maps.get(EDITS, {}).get(index))

        return Labelled(self.group, {i: partial(labels, i) for i in results}, self.class_names)

    def export(self, form: str, path: Path) -> list[str]:
        """Write the masks in one of `exports.FORMATS`, or what was "learned". Return problems."""
        if form != "learned":
            stale = ["These masks predate the last strokes or settings: run again in napari."]
            return stale * (not self.up_to_date) + export(self.labelled(), form, path)
        check_not_input(self.group, path)
        given = {kind: maps for kind, maps in self.maps.items() if kind in GIVEN_TO}
        pipeline = Pipeline(self.group, self.settings, given, self.learned, FeatureCache())
        learned = replace(pipeline.to_learned(), class_names=self.class_names)
        write_atomically(path, learned_file.encode_learned(learned), durable=True)
        return list(pipeline.survey().failures.values())


def save_project(project: Project, path: Path, *, durable: bool = True) -> None:
    """Write a project. If that fails, an earlier file stays as it was."""
    check_not_input(project.group, path)
    images = [
        entry
        | {"confidence": project.confidences.get(index), "stranger": index in project.strangers}
        for index, entry in enumerate(links.describe(project.group, path))
    ]
    files: dict[str, bytes] = {}
    listed: dict[str, dict[int, str]] = {kind: {} for kind in project.maps}
    for kind, maps in project.maps.items():
        for number, packed in maps.items():
            suffix, content = _encoded(packed)
            listed[kind][number] = name = f"{kind}/{number}{suffix}"
            files[name] = content
    if project.learned is not None:
        files[_LEARNED] = learned_file.encode_learned(project.learned)
    index = {
        "settings": asdict(project.settings),
        "class_names": dict(project.class_names),
        "images": images,
        "up_to_date": project.up_to_date,
        "maps": listed,
        "learned": _LEARNED if project.learned else None,
    }
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in {_INDEX: encode_document(KIND, VERSION, index), **files}.items():
            archive.writestr(name, content)
    write_atomically(path, buffer.getvalue(), durable=durable)


def open_project(path: Path, images: Path | ImageGroup | None = None) -> Project:
    """Read a project. `images` is a folder that they have moved to, or the group itself."""
    try:
        with zipfile.ZipFile(path) as archive:
            if any(entry.file_size > _LARGEST_ENTRY for entry in archive.infolist()):
                raise ValueError(f"an entry is larger than {_LARGEST_ENTRY // 10**6} MB")
            index = parse_document(archive.read(_INDEX), path, KIND, VERSION)
            entries = index["images"]
            if images is None or isinstance(images, Path):
                group, places, notes = links.follow(entries, path, images)
            else:
                group, places, notes = links.match(entries, path, images)
            learned = None
            if index["learned"]:
                learned = learned_file.parse_learned(archive.read(index["learned"]), path)
            confidences = {place: entries[saved]["confidence"] for saved, place in places.items()}
            maps: dict[str, dict[int, Packed]] = {}
            for kind, names in index["maps"].items():
                for saved, name in names.items():
                    if (place := places.get(int(saved))) is not None:
                        shape = group[place].shape if kind in FULL_SIZE else None
                        maps.setdefault(kind, {})[place] = _decoded(archive, name, shape)
            return Project(
                group,
                settings_from(index["settings"], Settings(), index["version"]),
                maps,
                {int(number): str(name) for number, name in index["class_names"].items()},
                {i: float(value) for i, value in confidences.items() if value is not None},
                learned,
                tuple(notes),
                bool(index["up_to_date"]),
                frozenset(at for saved, at in places.items() if entries[saved].get("stranger")),
            )
    except OSError as error:
        raise CosegError(f"Cannot read {path}: {cause(error)}.") from error
    except _DAMAGE as error:
        raise CosegError(f"{path} is damaged or is not a project ({cause(error)}).") from error


@lru_cache(maxsize=1024)
def _encoded(packed: Packed) -> tuple[str, bytes]:
    """Remembered, since a background save encodes mostly the same maps as the one before."""
    array = packed.unpack()
    if array.dtype == np.uint8:
        return ".png", encode_png(array)
    buffer = io.BytesIO()
    tifffile.imwrite(buffer, array, photometric="minisblack")
    return ".tif", buffer.getvalue()


def _decoded(archive: zipfile.ZipFile, name: str, shape: Shape | None) -> Packed:
    content, is_png = archive.read(name), name.endswith(".png")
    array = imagecodecs.png_decode(content) if is_png else tifffile.imread(io.BytesIO(content))
    if shape and (array.shape != shape or array.dtype != np.uint8):
        raise ValueError(f"{name} does not fit its image")
    return Packed.of(array)
