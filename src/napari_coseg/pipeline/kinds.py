"""All that differs between photos and microscopy fields before any stroke is drawn."""

from typing import Protocol

from napari_coseg.arrays import Bytes, Floats, Shape
from napari_coseg.pipeline import fields, photos
from napari_coseg.pipeline.context import Context
from napari_coseg.pipeline.routing import Kind, kind_of


class Treatment(Protocol):
    """The modules `photos` and `fields` each have these."""

    NEEDS_EDGE_NETWORK: bool

    def working_image(self, context: Context, index: int) -> Bytes: ...
    def detail_image(self, context: Context, index: int) -> Bytes: ...
    def normalised(self, context: Context, index: int, shape: Shape) -> Floats: ...
    def object_width(self, context: Context, index: int) -> float: ...
    def superpixel_grid(self, context: Context, index: int) -> tuple[Bytes, int]: ...
    def confidence(
        self, context: Context, index: int, probability: Floats, is_taught: bool
    ) -> float: ...


_TREATMENTS: dict[Kind, Treatment] = {Kind.PHOTO: photos, Kind.FIELD: fields}


def treatment(context: Context, index: int) -> Treatment:
    """Return how an image is treated."""
    return _TREATMENTS[kind_of(context, index)]


def working_image(context: Context, index: int) -> Bytes:
    """Return an image as 8-bit RGB at working size, the size of every stage's map."""
    return treatment(context, index).working_image(context, index)


def detail_image(context: Context, index: int) -> Bytes:
    """Return an image as 8-bit RGB at the size of detail, at which it is mended and taught."""
    return treatment(context, index).detail_image(context, index)


def detail_width(context: Context, index: int) -> float:
    """Return the width of a typical object in the `detail_image`, or 0 for a photo."""
    factor = len(detail_image(context, index)) / len(working_image(context, index))
    return factor * treatment(context, index).object_width(context, index)
