"""Export a group's masks and objects under the images' own names. See `registry.EXPORTS`."""

from dataclasses import replace
from pathlib import Path

from napari_coseg import registry
from napari_coseg.cutout_options import DEFAULT_CUTOUT, Cutout
from napari_coseg.errors import CosegError
from napari_coseg.io import ownership
from napari_coseg.io.exports.labelled import Destination, Labelled


def export(
    labelled: Labelled,
    form: str,
    path: Path,
    *,
    overwrite: bool = False,
    every: int = 1,
    cutout: Cutout = DEFAULT_CUTOUT,
) -> list[str]:
    """Write one of the formats. Return a line for each thing that could not be written.

    Of a video or a time-lapse, only `every` Nth frame is taken.
    """
    if form not in registry.EXPORTS:
        raise CosegError(f"There is no format {form!r}. There are: {', '.join(registry.EXPORTS)}.")
    check_cutout_options(form, cutout)
    if every < 1:
        raise CosegError(f"Every Nth frame needs an N of 1 or more, not {every}.")
    if not labelled.masks:
        raise CosegError("There are no masks to write yet.")
    ownership.check_not_input(labelled.group, path)
    chosen = {i: mask for i, mask in labelled.masks.items() if labelled.frame_of(i) % every == 0}
    destination = Destination(path, overwrite, cutout=cutout)
    registry.resolve(registry.EXPORTS[form].function)(replace(labelled, masks=chosen), destination)
    missing = len(labelled.group) - len(labelled.masks)
    if missing:
        return [
            f"{missing} of the {len(labelled.group)} images have no mask.",
            *destination.problems,
        ]
    return destination.problems


def check_cutout_options(form: str, cutout: Cutout) -> None:
    """Raise an error if options for cut-outs are given to a format that would ignore them."""
    if form != "cutouts" and cutout != DEFAULT_CUTOUT:
        raise CosegError(
            f"Edges, crop, margin and background are for the format 'cutouts', not {form!r}."
        )
