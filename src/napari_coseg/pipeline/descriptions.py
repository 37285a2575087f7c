"""Describe an image's pixels for the classifier, in tiles if it is large, and apply that."""

from collections.abc import Collection
from itertools import product
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from napari_coseg import stages
from napari_coseg.arrays import Bytes, Floats, Shape, overlapping_spans, resize, shape_of
from napari_coseg.document.learned import Classifier
from napari_coseg.models import catalog
from napari_coseg.pipeline import features, kinds
from napari_coseg.pipeline.context import Context, image_step

if TYPE_CHECKING:
    from napari_coseg.stages.pixel_features import Description

_TILE, _MARGIN = 640, 96
_MOST_PATCHES, _PIXELS_A_PATCH = 1024, 100


class Tile(NamedTuple):
    """A part of the `kinds.detail_image`."""

    top: int
    left: int
    bottom: int
    right: int

    @property
    def window(self) -> tuple[slice, slice]:
        """Its rows and columns."""
        return slice(self.top, self.bottom), slice(self.left, self.right)

    @property
    def shape(self) -> Shape:
        """Its height and width."""
        return self.bottom - self.top, self.right - self.left


def tiles(shape: Shape) -> list[tuple[Tile, tuple[slice, slice]]]:
    """Return overlapping tiles, each with the part of it that no other tile answers for."""
    spans = product(*(overlapping_spans(length, _TILE, _MARGIN) for length in shape))
    return [
        (Tile(rows.start, columns.start, rows.stop, columns.stop), (kept_rows, kept_columns))
        for (rows, kept_rows), (columns, kept_columns) in spans
    ]


def describe(
    context: Context, index: int, tile: Tile, names: Collection[str]
) -> dict[str, "Description"]:
    """Return these descriptions of a tile."""
    describers = {"filters": _filters, "network": _network, "deep": _deep}
    return {name: describers[name](context, index, tile) for name in names}


def classify(
    context: Context, index: int, classifier: Classifier, prior: Floats
) -> dict[int, Floats]:
    """Return an image's probability of each class, at the size of detail."""
    shape = shape_of(kinds.detail_image(context, index))
    prior = resize(prior, shape)
    by_class: dict[int, Floats] = {n: np.empty(shape, np.float32) for n in classifier.classes}
    for tile, kept in tiles(shape):
        described = describe(context, index, tile, classifier.perceptrons)
        for number, found in stages.classifier.predict(
            classifier, described, prior[tile.window]
        ).items():
            by_class[number][tile.window][kept] = found[kept]
    return by_class


def _filters(context: Context, index: int, tile: Tile) -> "Description":
    return stages.pixel_features.filters(_normalised(context, index, tile, tile.shape))


@image_step("saliency")
def _network(context: Context, index: int, tile: Tile) -> "Description":
    shapes = stages.pixel_features.pyramid_shapes(tile.shape)
    return stages.pixel_features.network([_normalised(context, index, tile, s) for s in shapes])


@image_step("saliency")
def _deep(context: Context, index: int, tile: Tile) -> "Description":
    catalog.fetch(catalog.DEFAULT_BACKBONE, context.progress)
    shape = shape_of(kinds.detail_image(context, index))
    pixels = (
        context.photo(index) if tile.shape == shape else _in_colour(context, index)[tile.window]
    )
    patches = int(np.clip(np.prod(tile.shape) / _PIXELS_A_PATCH, 48, _MOST_PATCHES))
    return stages.pixel_features.deep(features.of_pixels(pixels, patches, context.cache))


@image_step("saliency")
def _in_colour(context: Context, index: int) -> Bytes:
    return context.group[index].read(shape_of(kinds.detail_image(context, index)))


def _normalised(context: Context, index: int, tile: Tile, shape: Shape) -> Floats:
    """Return a tile in a shape. It is cut from the whole image, whose levels it then shares."""
    factors = np.array(shape) / tile.shape
    whole = np.array(shape_of(kinds.detail_image(context, index)))
    halvings = max(0, round(-np.log2(factors.mean())))
    height, width = np.maximum(whole >> halvings, 1).tolist()
    normalised = kinds.treatment(context, index).normalised(context, index, (height, width))
    top, left, bottom, right = np.array(tile) >> halvings
    return resize(normalised[top : max(bottom, top + 1), left : max(right, left + 1)], shape)
