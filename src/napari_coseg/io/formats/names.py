"""Join files whose names hold axes, as plate readers and Fiji write them: B02_s1_w2, _t01_z02."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from napari_coseg.images.group import ImageGroup, Member
from napari_coseg.images.volume import Volume
from napari_coseg.io.formats.lazy import by_frames

_GUID = r"[0-9A-Fa-f]{8}(?:-[0-9A-Fa-f]{4}){3}-[0-9A-Fa-f]{12}"
_START = r"(?:[-_ .]|(?<=\d)|^)"
_AXES = {
    "T": rf"{_START}[tT](\d+)|(?<=\d)sk(\d+)",
    "Z": rf"{_START}[zZ](\d+)|(?<=f\d\d)p(\d+)",
    # A capital C is a well's row, and r02c03 a well's column, unless they follow a z or a t.
    "C": rf"{_START}[cC][hH](\d+)|_w(\d)[^_]*|(?:[-_ .]|^)c(\d+)|(?<=[zZtT]\d\d)[-_]?[cC](\d+)",
}
_SUFFIXES = (".tif", ".tiff", ".png")
Place = dict[str, int]


def is_preview(path: Path) -> bool:
    """Say whether a file is the thumbnail that a plate reader writes beside an image."""
    return re.search(rf"(?i)_thumb(?:{_GUID})?$", path.stem) is not None


def join(paths: Sequence[Path], open_file: Callable[[Path], ImageGroup]) -> dict[Path, Volume]:
    """Return the volume of each file that is one plane of a complete set.

    Names that count only along T or only along Z may be any numbered images, and stay apart.
    """
    sets: dict[tuple[Path, str, str], dict[Path, Place]] = {}
    for path in paths:
        rest, place = _split(path.stem)
        if path.suffix.lower() in _SUFFIXES and ("C" in place or len(place) > 1):
            sets.setdefault((path.parent, rest, "".join(place)), {})[path] = place
    volumes: dict[Path, Volume] = {}
    for (folder, rest, _), places in sets.items():
        volume = _joined(rest or folder.name, places, open_file) if len(places) > 1 else None
        volumes |= dict.fromkeys(places, volume) if volume else {}
    return volumes


def _split(stem: str) -> tuple[str, Place]:
    """Return a name without its axes, and its place along each."""
    stem, place, spans = re.sub(f"_?{_GUID}", "", stem), {}, []
    for axis, pattern in _AXES.items():
        found = list(re.finditer(pattern, stem))
        if found:
            place[axis] = int(next(filter(None, found[-1].groups())))
            spans.append(range(*found[-1].span()))
    kept = (letter for at, letter in enumerate(stem) if not any(at in span for span in spans))
    return "".join(kept).strip("-_ ."), place


def _joined(
    name: str, places: dict[Path, Place], open_file: Callable[[Path], ImageGroup]
) -> Volume | None:
    values = {
        axis: sorted({one[axis] for one in places.values()}) for axis in next(iter(places.values()))
    }
    values = {axis: found for axis, found in values.items() if len(found) > 1}
    lead = [len(found) for found in values.values()]
    if math.prod(lead) != len(places):
        return None
    members: dict[tuple[int, ...], Member] = {}
    for path, place in places.items():
        member, *others = open_file(path)
        if others or member.shape == (0, 0):
            return None
        members[tuple(found.index(place[axis]) for axis, found in values.items())] = member
    first = members[(0,) * len(lead)]
    plane = first.raw()
    if (
        plane.shape[2] > 1
        or len({one.shape for one in members.values()}) > 1
        or len(members) < len(places)
    ):
        return None
    data = by_frames(lead, first.shape, plane.dtype, lambda place: members[place].raw())
    files = tuple(member.path for _, member in sorted(members.items()) if member.path)
    volume = Volume(data, "".join(values) + "YX", name, files[0], files=files, is_joined=True)
    if first.volume is None:
        return volume
    channels = [members[(*[0] * (len(lead) - 1), c)].volume for c in range(volume.size_of("C"))]
    names = tuple("".join(one.channel_names) if one else "" for one in channels)
    steps = {axis: step for axis, step in first.volume.steps.items() if axis in "YX"}
    return replace(
        volume, steps=steps, unit=first.volume.unit, channel_names=names if any(names) else ()
    )
