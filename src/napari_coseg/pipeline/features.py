"""The features stage: what a frozen backbone makes of each image."""

import math

from napari_coseg import stages
from napari_coseg.arrays import Bytes, Floats, digest, shrunk
from napari_coseg.images.group import WORKING_PIXELS
from napari_coseg.models import catalog
from napari_coseg.models.sizes import PATCH
from napari_coseg.pipeline import keys
from napari_coseg.pipeline.cache import Cache
from napari_coseg.pipeline.context import Context, image_step

PATCH_PIXELS = PATCH**2
FEWEST_PATCHES = 48
_SMALL_PIXELS = 256 * 256


def fitting(context: Context, index: int, patches: int) -> int:
    """Return a number of patches or, for a small image, fewer in proportion to its side."""
    share = min(1.0, math.sqrt(math.prod(context.group[index].shape) / _SMALL_PIXELS))
    return max(FEWEST_PATCHES, round(share * patches))


def of_image(
    context: Context, index: int, patches: int, backbone: str = catalog.DEFAULT_BACKBONE
) -> Floats:
    """Return an image's (y, x, layers, channels) features, on about this many patches."""
    catalog.fetch(backbone, context.progress)
    return _of_image(context, index, patches, backbone, catalog.backbone_version(backbone))


def of_pixels(
    image: Bytes, patches: int, cache: Cache | None, backbone: str = catalog.DEFAULT_BACKBONE
) -> Floats:
    """Return the features of any pixels, from the disk cache if they are there."""

    def compute() -> Floats:
        return stages.features.extract(image, backbone=backbone, patches=patches)

    if cache is None:
        return compute()
    version = catalog.backbone_version(backbone)
    return cache.get(
        keys.hashed(keys.program(), backbone, version, patches, digest(image)), compute
    )


@image_step("features")
def is_flat(context: Context, index: int) -> bool:
    """Say whether an image is blank, in which a network would still find something."""
    return stages.blank.is_flat(context.photo(index))


@image_step("features")
def _of_image(context: Context, index: int, patches: int, backbone: str, _version: str) -> Floats:
    image, member, pixels = context.photo(index), context.group[index], patches * PATCH_PIXELS
    if pixels > 1.1 * WORKING_PIXELS:
        image = member.read(shrunk(member.shape, pixels))
    return of_pixels(image, patches, context.cache, backbone)
