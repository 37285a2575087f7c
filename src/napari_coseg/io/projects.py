"""A project: a zip archive of project.json and the maps of each image.

It links to the images and holds no pixel of them. Being one file, it is replaced atomically.
"""

import io
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from napari_coseg.arrays import Packed
from napari_coseg.document.annotations import Overrides
from napari_coseg.document.results import ImageResult
from napari_coseg.document.work import DetachedWork, Work
from napari_coseg.errors import CosegError, cause, listed
from napari_coseg.images.group import ImageGroup
from napari_coseg.io import learned_file, links, project_maps
from napari_coseg.io.exports.labelled import Labelled
from napari_coseg.io.links import Entry
from napari_coseg.io.settings_file import encode_document, parse_document, settings_from
from napari_coseg.settings import Settings

KIND, VERSION, SUFFIX = "napari-coseg project", 4, ".coseg"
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
    work: Work = field(default_factory=Work)
    results: Mapping[int, ImageResult] = field(default_factory=dict)
    """The pipeline's masks, without the user's edits."""
    key: str = ""
    """The pipeline's key for the results, if they all come from one run."""
    up_to_date: bool = True
    """Whether the results follow from the settings and the user's work."""
    entries: Mapping[int, Entry] = field(default_factory=dict)
    """What is recorded of each image. A run adds its own details."""
    finished_run: bool | None = None
    """For a run's own project, whether the run came to its end."""
    notes: tuple[str, ...] = ()
    """What had changed about the images when the project was opened."""

    def labelled(self) -> Labelled:
        """Return the masks as the user sees them."""
        masks = {}
        for index, member in enumerate(self.group):
            one, result = self.work.of(index), self.results.get(index)
            if result or one.is_locked or one.imported or one.edits:
                masks[index] = partial(
                    one.shown_mask, result.mask if result else None, member.shape
                )
        return Labelled(self.group, masks, self.work.class_names)


def encode_project(project: Project, path: Path) -> bytes:
    """Return the file, whose links start from `path`."""
    work, entries, files = project.work, [], {}
    listing: dict[str, dict[int, str]] = {}
    for number, (entry, maps) in enumerate(_stored_images(project, path)):
        entries.append(entry)
        for kind, packed in maps.items():
            suffix, content = project_maps.encode(packed)
            name = f"{kind}/{number}{suffix}"
            listing.setdefault(kind, {})[number], files[name] = name, content
    if work.learned is not None:
        files[_LEARNED] = learned_file.encode_learned(work.learned)
    index = {
        "settings": asdict(work.settings),
        "class_names": dict(work.class_names),
        "class_colours": dict(work.class_colours),
        "images": entries,
        "key": project.key,
        "up_to_date": project.up_to_date,
        "finished_run": project.finished_run,
        "maps": listing,
        "learned": _LEARNED if work.learned else None,
    }
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in {_INDEX: encode_document(KIND, VERSION, index), **files}.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def read_index(path: Path) -> dict[str, Any]:
    """Return a project's project.json, without looking for its images."""
    with _opened(path) as (_, index):
        for entry in index["images"]:
            links.shape_in(entry)
        return index


def open_project(path: Path, images: Path | ImageGroup | None = None) -> Project:
    """Read a project, and lay its work on the images that have the content it was done on.

    Parameters
    ----------
    path : the .coseg file
    images : a folder that the images have moved to, or the group itself; by default they are
        found by the project's links
    """
    with _opened(path) as (archive, index):
        entries = index["images"]
        if images is None or isinstance(images, Path):
            group, places = links.follow(entries, path, images)
        else:
            group, places = images, links.match(entries, images)
            if not places:
                raise CosegError(f"{path} was made for other images: their content differs.")
        maps: dict[int, dict[str, Packed]] = {number: {} for number in range(len(entries))}
        for kind, names in index["maps"].items():
            for number, name in names.items():
                shape = links.shape_in(entries[int(number)])
                maps[int(number)][kind] = project_maps.decode(archive, kind, name, shape)
        results = {
            place: result_in(entries[number], maps[number][project_maps.RESULTS])
            for number, place in places.items()
            if project_maps.RESULTS in maps[number]
        }
        return Project(
            group,
            _work(archive, index, maps, places, path),
            results,
            str(index.get("key", "")),
            bool(index["up_to_date"]),
            {place: entries[number] for number, place in places.items()},
            index.get("finished_run"),
            _notes(entries, group, places),
        )


def moved_to(project: Project, group: ImageGroup) -> Project:
    """Return a project on another group. Its work goes to the images that have the same content."""
    with TemporaryDirectory() as folder:
        path = Path(folder, f"moved{SUFFIX}")
        path.write_bytes(encode_project(project, path))
        return replace(open_project(path, group), entries={})


def result_in(entry: Entry, mask: Packed) -> ImageResult:
    """Return a stored mask with what its image's entry says of it."""
    confidence, stranger = float(entry.get("confidence") or 0), bool(entry.get("stranger"))
    return ImageResult(mask, confidence, stranger, suspect=bool(entry.get("suspect")))


def _stored_images(project: Project, path: Path) -> Iterator[tuple[Entry, dict[str, Packed]]]:
    """Yield the entry and the maps of each image, and then of those that have left the group."""
    own_maps = vars(project.work.overrides)
    for index, member in enumerate(project.group):
        one, result = project.work.of(index), project.results.get(index)
        overrides = {name: maps[index] for name, maps in own_maps.items() if index in maps}
        maps = project_maps.by_kind(one, overrides)
        entry = links.describe(member, path, has_mask=bool(maps or result), has_work=bool(one))
        entry |= {**project.entries.get(index, {}), **project_maps.marks_of(one)}
        if result:
            entry |= {"confidence": result.confidence, "stranger": result.stranger}
            entry["suspect"] = result.suspect
            maps[project_maps.RESULTS] = result.mask
        yield entry, maps
    for left, one, kept in project.work.detached:
        marks = {**project_maps.marks_of(one), "detached": True}
        yield {**left, **marks}, project_maps.by_kind(one, kept)


def _work(
    archive: zipfile.ZipFile,
    index: Mapping[str, Any],
    maps: Mapping[int, Mapping[str, Packed]],
    places: Mapping[int, int],
    path: Path,
) -> Work:
    annotations, detached = {}, []
    settings = settings_from(index["settings"], Settings(), index["version"])
    overrides: dict[str, dict[int, Packed]] = {}
    for number, entry in enumerate(index["images"]):
        one = project_maps.annotations_from(maps[number], entry, index["version"])
        if index["version"] < 3 and not settings.strokes.teach_group:  # It then held for all marks.
            one = one.kept_local()
        own_maps = project_maps.overrides_from(maps[number])
        if number in places:
            annotations[places[number]] = one
            for name, packed in own_maps.items():
                overrides.setdefault(name, {})[places[number]] = packed
        elif one or own_maps:
            detached.append(DetachedWork(entry, one, own_maps))
    learned = None
    if index["learned"]:
        learned = learned_file.parse_learned(archive.read(index["learned"]), path)
    names = {int(number): str(name) for number, name in index["class_names"].items()}
    return Work(
        settings=settings,
        overrides=Overrides(**overrides),
        class_names={**Work().class_names, **names},
        class_colours={int(n): str(one) for n, one in index.get("class_colours", {}).items()},
        learned=learned,
        detached=tuple(detached),
    ).with_annotations(annotations)


def _notes(
    entries: Sequence[Entry], group: ImageGroup, places: Mapping[int, int]
) -> tuple[str, ...]:
    lost = [e["name"] for n, e in enumerate(entries) if n not in places and not e.get("detached")]
    matched = set(places.values())
    fresh = [member.name for index, member in enumerate(group) if index not in matched]
    changed = set(lost) & set(fresh)
    kept = "Any work on them is kept, for when they come back."
    notes = []
    if changed:
        notes.append(f"These files now hold other images: {listed(sorted(changed))}. {kept}")
    if set(lost) - changed:
        notes.append(
            f"These images are gone: {listed([n for n in lost if n not in changed])}. {kept}"
        )
    if set(fresh) - changed:
        notes.append(f"These images are new: {listed([n for n in fresh if n not in changed])}.")
    return tuple(notes)


@contextmanager
def _opened(path: Path) -> Iterator[tuple[zipfile.ZipFile, dict[str, Any]]]:
    """Yield the archive and its index, and name the file in whatever goes wrong."""
    try:
        with zipfile.ZipFile(path) as archive:
            if any(entry.file_size > _LARGEST_ENTRY for entry in archive.infolist()):
                raise ValueError(f"an entry is larger than {_LARGEST_ENTRY // 10**6} MB")
            yield archive, parse_document(archive.read(_INDEX), path, KIND, VERSION)
    except OSError as error:
        raise CosegError(f"Cannot read {path}: {cause(error)}.") from error
    except _DAMAGE as error:
        raise CosegError(f"{path} is damaged or is not a project ({cause(error)}).") from error
