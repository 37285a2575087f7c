"""Masks as images: PNG files, cut-outs, and one TIFF stack."""

import io
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import tifffile

from napari_coseg.arrays import Bytes, digest, shape_of
from napari_coseg.document.labels import as_black_and_white, as_classes
from napari_coseg.errors import UnreadableImageError
from napari_coseg.images.group import Member
from napari_coseg.io import ownership
from napari_coseg.io.exports.cutouts import cut_out
from napari_coseg.io.exports.labelled import Destination, Labelled
from napari_coseg.io.exports.metadata import Metadata, with_metadata
from napari_coseg.io.mask_files import targets
from napari_coseg.io.signatures import Signature, encode_png
from napari_coseg.io.stack_files import encode_stack


class _Png(NamedTuple):
    pixels: Bytes
    metadata: Metadata = Metadata()

    def encode(self, signature: Signature) -> bytes:
        plain = encode_png(self.pixels, signature)
        return with_metadata(plain, self.metadata, shape_of(self.pixels))


def png_masks(labelled: Labelled, destination: Destination) -> None:
    """Fill a folder with masks of 0 and 255 and, given further classes, with class maps."""

    def files(_: Member, classes: Bytes) -> dict[str, _Png]:
        further = {"classes": _Png(classes)} if labelled.has_further_classes else {}
        return {"": _Png(as_black_and_white(classes)), **further}

    _fill(labelled, destination, "masks", files)
    destination.add_class_names(labelled)


def cutouts(labelled: Labelled, destination: Destination) -> None:
    """Fill a folder with a cut-out of each image, which holds all its classes."""

    def files(member: Member, classes: Bytes) -> dict[str, _Png]:
        return {"": _Png(*cut_out(member, classes > 0, destination.cutout))}

    _fill(labelled, destination, "cutouts", files)


def _fill(
    labelled: Labelled,
    destination: Destination,
    kind: str,
    files: Callable[[Member, Bytes], dict[str, _Png]],
) -> None:
    """Write a PNG an image into a folder, and into the subfolders that `files` names."""
    folder, names = destination.path, [f"{stem}.png" for stem in labelled.stems]
    ownership.check_not_input(labelled.group, *(folder / name for name in names))
    for index, classes in labelled.each():
        member = labelled.group[index]
        try:
            origin, made = f"{kind} {member.source_digest()}", files(member, classes)
        except UnreadableImageError as error:
            destination.problems.append(member.failure(error))
            continue
        earlier = folder / "classes" / names[index]
        if "classes" not in made and ownership.is_ours(earlier, origin):
            earlier.unlink()
        for subfolder, png in made.items():
            path = folder / subfolder / names[index]
            signature = Signature(digest(png.pixels), origin)
            encode = partial(png.encode, signature)
            if not ownership.write_signed(path, signature, encode, overwrite=destination.overwrite):
                destination.problems.append(
                    f"Did not replace {path}: it is not an earlier export of this image, "
                    "or was edited."
                )


def tiff_stack(labelled: Labelled, destination: Destination) -> None:
    """Write one whole volume with its axes and calibration, or else a page an image."""
    group = labelled.group

    def page(index: int) -> Bytes:
        mask = labelled.masks[index]()
        return as_classes(mask) if labelled.has_further_classes else as_black_and_white(mask)

    if group[0].place and len(targets(group)) == 1 and len(labelled.masks) == len(group):
        destination.write(encode_stack(group[0], page))
        return
    buffer = io.BytesIO()
    with tifffile.TiffWriter(buffer) as file:
        for index in sorted(labelled.masks):
            name = ("PageName", "s", 0, group[index].name.encode(errors="replace"), False)
            file.write(
                page(index),
                photometric="minisblack",
                compression="zlib",
                metadata=None,
                extratags=[name],
            )
    destination.write(buffer.getvalue())
