"""Measure how wide a group's objects are, by letting the field network vote at every scale."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d

from napari_coseg.arrays import Bools, Floats, resize, shape_of
from napari_coseg.images.intensity import grey_of, levels
from napari_coseg.models.sizes import MIDDLE_WIDTH
from napari_coseg.stages import field

OCTAVES = np.arange(0, 11, 1 / 16)
"""The base-2 logarithms of the widths that can be voted for."""
_PROBE = 160
"""The side of the part that is looked at, at each scale."""
_SMALLEST = 48
_TRUST_POWER = 6
_SPREAD = 0.35
"""In octaves. Votes this close support each other."""
_SHARPNESS = 4
_DISAGREEMENT = 0.35, 0.7
"""In octaves. As a group's images differ by this much, each comes to measure its own width."""
_MOST_OWN_SHARE = 0.95
_SPECK = 0.03
"""Of the area of a disc as wide as the typical object."""
_TINY = 6
_SURE = 0.85
_LEAST_CORE = 0.45
"""The network gives a real object at least this depth somewhere."""


class GroupVotes(NamedTuple):
    """What a group's sample says of the width."""

    mean: Floats
    own_share: float
    """How much an image's own votes should count: 0 where the sample agrees."""


def votes(image: Floats, least_contrast: float = 0.0) -> Floats:
    """Let the field network vote on the width of an image's objects.

    Parameters
    ----------
    image : (Y, X, 3) float32, in any range
    least_contrast : as for `field.normalise`

    Returns
    -------
    For each of OCTAVES, how much of the image is trusted to hold objects of that width.

    Examples
    --------
    >>> width = typical_width(votes(image))
    """
    total = np.zeros(len(OCTAVES))
    for scale, part in _probes(image, least_contrast):
        maps = field.predict(part)
        octaves = np.log2(maps.width / scale).clip(OCTAVES[0], OCTAVES[-1])
        bins = np.rint(octaves / OCTAVES[1]).astype(int).ravel()
        weights = maps.trust.ravel() ** _TRUST_POWER
        total += np.bincount(bins, weights, len(OCTAVES)) / _PROBE**2
    return total


def typical_width(votes: Floats) -> float:
    """Return the width in pixels that `votes` agree on. It follows them smoothly."""
    support = gaussian_filter1d(votes, _SPREAD / OCTAVES[1], mode="constant")
    if not support.max() > 0:
        return MIDDLE_WIDTH
    return float(2 ** np.average(OCTAVES, weights=(support / support.max()) ** _SHARPNESS))


def of_group(of_images: Sequence[Floats]) -> GroupVotes:
    """Join the `votes` of a group's images."""
    mean = np.mean(of_images, axis=0)
    widths = np.array([typical_width(one) for one in of_images])
    deviations = np.abs(np.log2(widths / typical_width(mean)))
    disagreement = np.average(deviations, weights=np.sqrt(np.sum(of_images, axis=1)) + 1e-9)
    return GroupVotes(mean, float(np.interp(disagreement, _DISAGREEMENT, (0, _MOST_OWN_SHARE))))


def without_specks(probability: Floats, depth: Floats, object_width: float) -> Floats:
    """Doubt whatever has no sure core, or is one of the `specks`."""
    cores = (depth > _LEAST_CORE) & (probability > _SURE)
    is_speck = specks(probability >= 0.5, object_width, cores)
    return np.where(is_speck, 0.3 * probability, probability)


def specks(mask: Bools, object_width: float, cores: Bools | None = None) -> Bools:
    """Return the pieces of a mask that are far smaller than an object, or have none of the `cores`.

    A piece that the frame cuts may belong to a whole object, and is a speck only if it is tiny.
    """
    count, regions, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    labels, areas = np.asarray(regions, np.int32), stats[:, cv2.CC_STAT_AREA]
    is_speck = areas < _SPECK * np.pi / 4 * object_width**2
    is_speck[np.concatenate([labels[0], labels[-1], labels[:, 0], labels[:, -1]])] = False
    is_speck |= areas < _TINY
    if cores is not None:
        is_speck |= np.bincount(labels[cores], minlength=count) == 0
    is_speck[0] = False
    return is_speck[labels]


def _probes(image: Floats, least_contrast: float) -> Iterator[tuple[float, Floats]]:
    """Yield each scale, with the network's input for the image's busiest part at it."""
    scale = 1.0
    while True:
        measured = levels(image)
        measured = measured._replace(contrast=max(measured.contrast, least_contrast))
        yield scale, field.normalise_by(image[_busiest_part(image)], measured)
        if max(shape_of(image)) <= _PROBE or min(shape_of(image)) < 2 * _SMALLEST:
            return
        scale, image = scale / 2, resize(image, field.scaled(shape_of(image), 0.5))


def _busiest_part(image: Floats) -> tuple[slice, slice]:
    """Return the window with the most detail."""
    cells = field.scaled(shape_of(image), 1 / 8)
    grey = resize(grey_of(image), cells)
    detail = np.abs(grey - cv2.medianBlur(grey, 5))
    detail = np.minimum(detail, np.quantile(detail, 0.98))  # Lettering and debris count no more.
    busy = cv2.blur(detail, (_PROBE // 8,) * 2, borderType=cv2.BORDER_CONSTANT)
    middle = 8 * np.array(np.unravel_index(busy.argmax(), cells)) + 4
    top, left = np.clip(middle - _PROBE // 2, 0, np.maximum(np.array(shape_of(image)) - _PROBE, 0))
    return np.s_[top : top + _PROBE, left : left + _PROBE]
