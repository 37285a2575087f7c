"""Save a masks layer from napari's File menu, without its padding.

The manifest lets each writer take an image layer too. That makes napari prefer its own writer for
a file name without an extension.
"""

from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from napari_coseg.errors import CosegError
from napari_coseg.images.group import from_arrays
from napari_coseg.io import ownership
from napari_coseg.io.exports import export
from napari_coseg.io.exports.labelled import Labelled
from napari_coseg.io.mask_files import targets
from napari_coseg.io.stack_files import encode_stack
from napari_coseg.ui.layers.stacks import MapStack

LayerData = tuple[Any, dict[str, Any], str]


def _write(form: str, path: str, layers: list[LayerData]) -> list[str]:
    data = next(data for data, _, kind in layers if kind == "labels")
    if isinstance(data, MapStack) and data.is_masks:
        _write_masks(form, Path(path), deepcopy(data))
    elif form == "tiff":
        _write_labels(Path(path), data)
    else:
        raise CosegError(
            "Only the masks layer made by Co-segment can be saved in this form, since other "
            "layers' labels would be merged. Choose a TIFF, which keeps every label."
        )
    return [path]


def _write_masks(form: str, path: Path, stack: MapStack) -> None:
    masks = {index: partial(stack.unpadded, index) for index in {*stack.results, *stack.paint()}}
    problems = export(Labelled(stack.group, masks, stack.names), form, path)
    if problems:
        raise CosegError("Some masks were not written.\n" + "\n".join(problems))


def _write_labels(path: Path, data: Any) -> None:
    """Write any other labels layer with its values as they are."""
    if not isinstance(data, MapStack):
        values = np.asarray(data)
        first = from_arrays(values, axes="I" * (values.ndim - 2) + "YX")[0]
        planes = values.reshape(-1, *values.shape[-2:])
        ownership.write(path, encode_stack(first, _narrowed(planes).__getitem__))
        return
    if len(targets(data.group)) > 1:
        raise CosegError("This layer can be saved as a TIFF stack only for one stack of images.")
    ownership.check_not_input(data.group, path)
    ownership.write(path, encode_stack(data.group[0], data.unpadded))


def _narrowed(labels: Any) -> Any:
    """Return labels in the smallest type that holds them. OME-TIFF has none of 64 bits."""
    smallest = np.result_type(
        *(np.min_scalar_type(int(end)) for end in (labels.min(), labels.max()))
    )
    if smallest.itemsize > 4:
        raise CosegError("A TIFF stack can hold only labels of up to 32 bits.")
    return labels.astype(smallest)


write_png, write_cutouts = partial(_write, "png"), partial(_write, "cutouts")
write_tiff, write_coco = partial(_write, "tiff"), partial(_write, "coco")
