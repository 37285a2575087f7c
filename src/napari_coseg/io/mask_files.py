"""Which images share a mask file, and how such a file is written."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from napari_coseg.arrays import Array, digest
from napari_coseg.images.group import ImageGroup, Member, distinct, stems
from napari_coseg.io import ownership
from napari_coseg.io.signatures import Signature, as_software, encode_png, joint_digest
from napari_coseg.io.stack_files import encode_stack, page_order


@dataclass(frozen=True)
class Target:
    """The images whose masks share a file: a picture's PNG, or a stack's TIFF."""

    stem: str
    indices: list[int]
    is_stack: bool

    @property
    def name(self) -> str:
        """The file's name."""
        return f"{self.stem}.{'tif' if self.is_stack else 'png'}"


def targets(group: ImageGroup) -> list[Target]:
    """Return the mask files of a group."""
    shared: dict[object, list[int]] = {}
    for index, member in enumerate(group):
        shared.setdefault(member.volume if member.place else index, []).append(index)
    own, named = stems(group), []
    for first, *_ in shared.values():
        member, volume = group[first], group[first].volume
        if volume is not None and member.place:
            named.append((volume.stem, volume.name, volume.path))
        else:
            named.append((own[first], member.name, member.path))
    return [
        Target(stem, indices, bool(group[indices[0]].place))
        for stem, indices in zip(distinct(named), shared.values(), strict=True)
    ]


def write_mask(path: Path, first: Member, planes: Callable[[int], Array]) -> bool:
    """Write a PNG of one image, or a TIFF of the volume that `first` belongs to.

    Returns whether the file now holds these planes. It does not if somebody has edited it.
    """
    if path.suffix == ".png":
        pixels = planes(0)
        signature = Signature(digest(pixels))
        return ownership.write_signed(path, signature, partial(encode_png, pixels, signature))
    order, _ = page_order(first)
    signature = Signature(joint_digest(planes(int(number)) for number in order.flat))
    encode = partial(encode_stack, first, planes, as_software(signature))
    return ownership.write_signed(path, signature, encode)
