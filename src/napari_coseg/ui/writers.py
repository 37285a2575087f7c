"""Save a masks layer from napari's File menu, without its padding."""

from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from napari_coseg.errors import CosegError
from napari_coseg.files import write_atomically
from napari_coseg.group import from_arrays
from napari_coseg.io.exports import Labelled, check_not_input, export
from napari_coseg.io.mask_files import targets
from napari_coseg.io.stack_files import encode_stack
from napari_coseg.ui.stacks import MapStack


def labelled(data: Any) -> Labelled:
    """Return a labels layer's data as it is now. Later painting does not change the copy."""
    if isinstance(data, MapStack):
        stack = deepcopy(data)
        indices = {*stack.results, *stack.paint()}
        return Labelled(stack.group, {i: partial(stack.unpadded, i) for i in indices}, stack.names)
    planes = np.asarray(data).reshape(-1, *data.shape[-2:])
    if planes.min() < 0 or planes.max() > 255:
        raise CosegError("Masks can hold only the labels 0 to 255.")
    labels = {i: partial(plane.astype, np.uint8) for i, plane in enumerate(planes)}
    return Labelled(from_arrays(list(planes)), labels)


def _write(form: str, path: str, data: Any, _: dict[str, Any]) -> list[str]:
    if form == "cutouts" and not isinstance(data, MapStack):
        raise CosegError("Cut-outs need a masks layer made by Co-segment, which knows its images.")
    if isinstance(data, MapStack) and data.dtype == np.uint32:
        if form != "tiff" or len(targets(data.group)) > 1:
            raise CosegError(
                "Instances can be saved only as the TIFF stack of one stack of images."
            )
        check_not_input(data.group, Path(path))
        write_atomically(Path(path), encode_stack(data.group[0], data.unpadded))
    elif problems := export(labelled(data), form, Path(path)):
        raise CosegError("Some masks were not written.\n" + "\n".join(problems))
    return [path]


write_png, write_cutouts = partial(_write, "png"), partial(_write, "cutouts")
write_tiff, write_coco = partial(_write, "tiff"), partial(_write, "coco")
