"""The prior for fields of many small objects: nuclei, cells, worms, colonies."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch.nn import functional as F

from napari_coseg.arrays import Array, Bytes, Floats, Shape, resize, shape_of
from napari_coseg.intensity import grey_of, levels
from napari_coseg.models.field_net import REACH, STRIDE, FieldDetector, FieldNet
from napari_coseg.models.loading import device, shipped
from napari_coseg.stages.confidence import sureness
from napari_coseg.stages.instances import typical_area

TILE = 1024
SCALES = (1.0, 2.0, 0.5, 0.25, 0.125)
_PROBE = 384
_WIDTHS = 5.5, 40
_SPECK = 0.08


class Sizes(NamedTuple):
    """A working scale, and a typical object's width and area in pixels at that scale."""

    scale: float
    width: float
    area: float


def normalise(image: Floats, least_contrast: float = 0.0) -> Floats:
    """Return the network's (Y, X, 4) input: colour against background, detail against noise.

    Each image is scaled by its own contrast, which follows bleaching and changes of gain.
    `least_contrast`, from the rest of the group, keeps an empty field from being stretched.
    """
    background, contrast, noise = levels(image)
    contrast = max(contrast, least_contrast, 1e-30)
    colour = (image - background) / np.float32(contrast)
    grey = grey_of(colour)
    detail = (grey - cv2.blur(cv2.blur(grey, (31, 31)), (31, 31))) / max(noise / contrast, 0.004)
    return np.dstack([np.arcsinh(2 * colour), 0.4 * np.arcsinh(0.5 * detail)]).astype(np.float32)


def for_display(normalised: Floats) -> Bytes:
    """Return a normalised field as 8-bit RGB, its background mid-grey."""
    return cv2.convertScaleAbs(np.maximum(normalised[..., :3], -2), alpha=63, beta=127)  # type: ignore[return-value]


@torch.inference_mode()
def predict(normalised: Floats) -> Floats:
    """Return (2, Y, X) probabilities: of an object, and of an object's core."""
    height, width = shape_of(normalised)
    pixels = torch.from_numpy(normalised)[None].movedim(3, 1)
    pixels = F.pad(pixels, (0, -width % STRIDE, 0, -height % STRIDE), mode="replicate")
    result = np.empty((2, *pixels.shape[2:]), np.float32)
    for rows, kept_rows in _tiles(pixels.shape[2]):
        for columns, kept_columns in _tiles(pixels.shape[3]):
            logits = shipped(FieldNet, "field-net")(pixels[:, :, rows, columns].to(device()))
            kept = logits[0, :, kept_rows, kept_columns].sigmoid().cpu().numpy()
            result[:, rows, columns][:, kept_rows, kept_columns] = kept
    return result[:, :height, :width]


def _tiles(length: int) -> list[tuple[slice, slice]]:
    """Return overlapping spans, each with the part of it that is free of its edges' influence."""
    if length <= TILE + 2 * REACH:
        return [(slice(None), slice(None))]
    return [
        (slice(max(0, start - REACH), start + TILE + REACH), slice(lead, lead + TILE))
        for start in range(0, length, TILE)
        for lead in [min(start, REACH)]
    ]


@torch.inference_mode()
def likelihood(features: Floats) -> float:
    """Return the log odds that an image is a field, from its `features.extract` by dinov2-small."""
    gist = FieldDetector.gist(torch.from_numpy(features)[None].to(device()))
    return float(shipped(FieldDetector, "field-detector")(gist))


def object_width(probability: Floats) -> float:
    """Return the typical width of a mask's objects in pixels, or 0 if there are none."""
    depth = cv2.distanceTransform((probability >= 0.5).view(np.uint8), cv2.DIST_L2, 3)
    ridge = depth[(depth > 0) & (depth >= cv2.dilate(depth, np.ones((5, 5), np.uint8)))]
    return float(2 * np.quantile(np.minimum(ridge, 1e3), 0.7)) if len(ridge) else 0.0


def object_area(probability: Floats) -> float:
    """Return the typical area of a mask's objects in pixels, or 0 if there are none."""
    return typical_area(_components(probability)[1][1:])


def without_specks(probability: Floats, area: float) -> Floats:
    """Doubt whatever is much smaller than the group's typical `area`, unless the frame cuts it."""
    labels, areas = _components(probability)
    is_speck = areas < _SPECK * area
    is_speck[np.concatenate([[0], labels[0], labels[-1], labels[:, 0], labels[:, -1]])] = False
    return np.where(is_speck[labels], 0.3 * probability, probability)


def choose_scale(images: Sequence[Floats], scales: Sequence[float] = SCALES) -> Sizes:
    """Return the scale at which the network sees the objects best, and their size at it.

    The first scale stands if the network is fairly sure there and the objects have a width that it
    knows. Otherwise the surest wins, but not by one or two objects: from afar, a well is one.
    """
    tried: list[tuple[float, Sizes]] = []
    for scale in scales:
        if tried and min(min(shape_of(image)) for image in images) * scale < 48:
            continue
        found = [predict(normalise(_busiest_part(image, scale)))[0] for image in images]
        width, area, sure = (
            float(np.mean([measure(probability) for probability in found]))
            for measure in (object_width, object_area, sureness)
        )
        is_known = _WIDTHS[0] <= width <= _WIDTHS[1]
        sure -= 0.3 * (scale < 1 and max(len(_components(p)[1]) for p in found) <= 3)
        tried.append((sure + 0.1 * is_known + 0.04 * (not tried), Sizes(scale, width, area)))
        if len(tried) == 1 and is_known and sure > 0.75:
            break
    return max(tried)[1]


def is_close_up(salient: Floats, objects: Floats) -> bool:
    """Say whether the photo head's `salient` map tells an image better than this network's does.

    It does if it is large and sure and leaves a background, unless this network is sure of many
    objects that it does not outline: worms in a well, or nuclei of which it has picked a few.
    """
    areas = _components(objects)[1][1:]
    is_many = len(areas) > 4 and areas.max() < 0.5 * areas.sum() and sureness(objects) > 0.6
    is_clear = 0.02 < np.mean(salient >= 0.5) < 0.65 and sureness(salient) > 0.7
    if is_many or not is_clear:
        return False
    # Of a few objects that this network is sure of, the head must have missed none.
    found = resize(objects, shape_of(salient)) >= 0.5
    return bool(sureness(objects) < 0.85 or np.sum(found & (salient < 0.5)) < 0.3 * found.sum())


def scaled(shape: Shape, scale: float) -> Shape:
    """Return an image's shape at a working scale."""
    return max(1, round(shape[0] * scale)), max(1, round(shape[1] * scale))


def _busiest_part(image: Floats, scale: float) -> Floats:
    side = round(_PROBE / scale)
    small = grey_of(resize(image, (32, 32)))
    detail = np.abs(small - cv2.blur(small, (5, 5)))
    window = [int(np.clip(32 * side / length, 1, 32)) for length in image.shape[1::-1]]
    busy = cv2.blur(detail, window, borderType=cv2.BORDER_CONSTANT)
    middle = (np.array(np.unravel_index(busy.argmax(), busy.shape)) + 0.5) / 32 * image.shape[:2]
    top, left = np.clip(
        middle - side / 2, 0, np.maximum(np.array(image.shape[:2]) - side, 0)
    ).astype(int)
    part = image[top : top + side, left : left + side]
    return resize(part, scaled(shape_of(part), scale))


def _components(probability: Floats) -> tuple[Array, Array]:
    _, labels, stats, _ = cv2.connectedComponentsWithStats((probability >= 0.5).view(np.uint8))
    return labels, stats[:, cv2.CC_STAT_AREA]
