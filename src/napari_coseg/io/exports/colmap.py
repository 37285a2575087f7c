"""Masks for COLMAP and other programs for photogrammetry."""

from napari_coseg.document.labels import as_black_and_white
from napari_coseg.errors import UnreadableImageError
from napari_coseg.io.decoding import as_stored
from napari_coseg.io.exports.labelled import Destination, Labelled
from napari_coseg.io.signatures import encode_png


def masks(labelled: Labelled, destination: Destination) -> None:
    """Fill a folder with IMG_1.JPG.png for IMG_1.JPG, turned as that file's pixels are stored.

    Images that are no files of their own go into its subfolder images/.
    """
    for index, classes in labelled.each():
        member, mask, name = labelled.group[index], as_black_and_white(classes), None
        if member.own_file is None:
            name = destination.add_picture(labelled, index, "images")
        else:
            try:
                mask, name = as_stored(member.own_file, mask), member.name
            except UnreadableImageError as error:
                destination.problems.append(member.failure(error))
        if name:
            destination.add(labelled, f"{name.removeprefix('images/')}.png", encode_png(mask))
