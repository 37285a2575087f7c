"""Maps that the user supplies for some of a group's images, such as depth or strokes."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from napari_coseg.arrays import Array, Packed, resize, shape_of, shrunk
from napari_coseg.document.labels import LAST_CLASS
from napari_coseg.errors import CosegError, CosegWarning, UnreadableImageError, listed
from napari_coseg.images.group import WORKING_PIXELS, ImageGroup, Member, stems
from napari_coseg.io.decoding import read_values
from napari_coseg.io.mask_files import Target, targets
from napari_coseg.io.readers import image_files
from napari_coseg.io.stack_files import read_planes


def read_maps(source: Any, group: ImageGroup, what: str) -> Iterator[tuple[int, Array]]:
    """Yield (index, map) for the images that have a map, each checked against its image's size.

    `source` is a folder of files named after the images, a mapping from index, name or stem to an
    array, or a sequence with an array or None for every image.
    """
    lead = getattr(source, "shape", ())[:-2]
    if isinstance(source, str | os.PathLike):
        found = _in_folder(Path(source).expanduser(), group, what)
    elif isinstance(source, Mapping):
        found = _by_key(source, group, what)
    elif len(lead) > 1 and np.prod(lead) == len(group):
        found = enumerate(source[place] for place in np.ndindex(lead))
    elif len(source) != len(group):
        raise CosegError(f"There are {len(source)} {what} maps for {len(group)} images.")
    else:
        found = ((index, source[index]) for index in range(len(group)))
    for index, values in found:
        if values is not None and group[index].shape != (0, 0):
            yield index, fitting(values, group[index], f"The {what} map of {group[index].name}")


def read_target(
    path: Path, target: Target, group: ImageGroup, what: str
) -> Iterator[tuple[int, Array]]:
    """Yield (index, map) for each image of a picture or a stack, from one file of that kind."""
    members = [group[index] for index in target.indices]
    try:
        planes: Sequence[Callable[[], Array]] = [partial(read_values, path)]
        planes = read_planes(path, members) if target.is_stack else planes
        for index, member, plane in zip(target.indices, members, planes, strict=True):
            if member.shape != (0, 0):
                yield index, fitting(plane(), member, f"The {what} {path}")
    except UnreadableImageError as error:
        raise CosegError(f"Cannot read {path}: {error}.") from error


def fitting(values: Any, member: Member, subject: str) -> Array:
    """Return a map as an array, or raise an error about the `subject` if its size is wrong."""
    if np.shape(values) != member.shape:
        raise CosegError(
            f"{subject} has shape {np.shape(values)}, but its image has {member.shape}."
        )
    return np.asarray(values)


def read_strokes(source: Any, group: ImageGroup) -> dict[int, Packed]:
    """Return the strokes of the images that have any. `source` is as for `read_maps`."""
    strokes = {}
    for index, values in read_maps(source, group, "strokes"):
        name, numbers = group[index].name, np.unique(values)
        if values.dtype == bool or not np.isin(numbers, range(LAST_CLASS + 1)).all():
            raise CosegError(
                f"The strokes for {name} hold the value {numbers[-1]}, as a mask or a picture "
                f"would. Strokes are 0 for nothing, 1 background, 2 object, and 3 to {LAST_CLASS} "
                "further classes. Give finished masks as masks (--masks)."
            )
        if numbers[-1] > 0:
            strokes[index] = Packed.of(values.astype(np.uint8))
    return strokes


def at_working_size(values: Array) -> Packed:
    """Shrink a map without mixing its values, and pack it."""
    return Packed.of(resize(values, shrunk(shape_of(values), WORKING_PIXELS), labels=True))


def by_name(group: ImageGroup) -> dict[str, Target]:
    """Return the images, and the whole stacks, under every name that a file for them may have."""
    single = [Target(stem, [index], False) for index, stem in enumerate(stems(group))]
    named = {group[target.indices[0]].name.casefold(): target for target in single}
    return named | {target.stem.casefold(): target for target in (*single, *targets(group))}


def match_files(
    files: Iterable[Path], group: ImageGroup, what: str, folder: Path
) -> list[tuple[Path, Target]]:
    """Pair files with the readable images or stacks that they are named after."""
    named = by_name(group)
    matched: dict[str, tuple[Path, Target]] = {}
    strays = []
    for path in files:
        target = named.get(path.stem.casefold())
        if target is None:
            strays.append(path.name)
            continue
        other, _ = matched.setdefault(target.stem, (path, target))
        if other != path:
            raise CosegError(f"{other} and {path.name} are {what} maps of the same image.")
    if not matched:
        raise CosegError(
            f"No file in the {what} folder {folder} is named after an image, "
            f"as {targets(group)[0].name} would be."
        )
    if strays:
        warnings.warn(
            f"Not used from {folder}, as no image has that name: {listed(strays)}.",
            CosegWarning,
            stacklevel=2,
        )
    return [pair for pair in matched.values() if group[pair[1].indices[0]].shape != (0, 0)]


def _in_folder(source: Path, group: ImageGroup, what: str) -> Iterator[tuple[int, Array]]:
    """A stack's maps are one file of as many planes, or a file for any of its planes."""
    files, folder = ([source], source.parent) if source.is_file() else (image_files(source), source)
    for path, target in match_files(files, group, what, folder):
        yield from read_target(path, target, group, what)


def _by_key(source: Mapping[Any, Any], group: ImageGroup, what: str) -> Iterator[tuple[int, Any]]:
    indices: dict[object, int] = {}
    for index, (member, stem) in enumerate(zip(group, stems(group), strict=True)):
        indices |= dict.fromkeys((index, member.name, stem), index)
    for key, values in source.items():
        if key not in indices:
            raise CosegError(f"There is a {what} map for {key!r}, but no such image.")
        yield indices[key], values
