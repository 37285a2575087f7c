"""Split a photo's mask into whole objects: two horses are two, and a leg is not one."""

import cv2
import numpy as np
from scipy import ndimage
from skimage.morphology import h_maxima
from skimage.segmentation import watershed

from napari_coseg.arrays import Bools, Floats, Ints, resize, shape_of, shrunk

_PIXELS = 190_000
_NECK = 0.5
"""Two bodies are apart if what joins them is less than this share as thick as the thinner."""
_BODY = 0.55
"""A body is at least this share as thick as the thickest that it is joined to."""
_PART, _GAP = 0.2, 0.3
"""A piece belongs to another if it has under this share of its area, and the gap between them is
under this share of that other's size."""
_SPECK = 0.01
"""A piece with under this share of the largest one's area joins its neighbour, however far."""


def split(mask: Bools) -> Ints:
    """Number the objects of a (Y, X) mask from 1, as (Y, X) uint32.

    Examples
    --------
    >>> horses = split(mask).max()
    """
    small = resize(mask, shrunk(shape_of(mask), _PIXELS), labels=True)
    if not small.any():
        return mask.astype(np.uint32)
    labels = _joined(_bodies(small))
    nearest = ndimage.distance_transform_edt(labels == 0, None, False, True)
    return resize(labels[tuple(nearest)].astype(np.uint32), shape_of(mask), labels=True) * mask


def _bodies(mask: Bools) -> Ints:
    """Part each connected piece at its necks."""
    solid = ndimage.binary_fill_holes(mask)
    thickness: Floats = cv2.distanceTransform(np.pad(solid, 1).view(np.uint8), cv2.DIST_L2, 5)  # type: ignore[assignment]
    thickness = thickness[1:-1, 1:-1]
    pieces, count = ndimage.label(solid, np.ones((3, 3)))
    thickest = np.append(0, ndimage.maximum(thickness, pieces, range(1, count + 1)))[pieces]
    peaks = h_maxima(np.log(np.maximum(thickness, 0.4)), -np.log(_NECK)) > 0
    markers, _ = ndimage.label(peaks & solid & (thickness >= _BODY * thickest), np.ones((3, 3)))
    bodies = watershed(-thickness, markers, connectivity=2, mask=solid)
    return np.where(bodies > 0, bodies, (pieces + markers.max()) * solid) * mask


def _joined(pieces: Ints) -> Ints:
    """Give each small piece to a large one beside it, as a leg that a fence has cut off."""
    areas = np.bincount(pieces.ravel())
    areas[0] = 0
    owners = np.zeros(len(areas), np.int32)
    gaps, nearest = np.full(len(areas), np.inf), np.zeros(len(areas), np.int32)
    for piece in np.argsort(-areas, kind="stable")[: np.count_nonzero(areas)]:
        is_speck = areas[piece] < _SPECK * areas.max()
        if gaps[piece] < (np.inf if is_speck else _GAP):
            owners[piece] = nearest[piece]
            continue
        owners[piece] = owners.max() + 1
        away = cv2.distanceTransform((pieces != piece).view(np.uint8), cv2.DIST_L2, 3)
        gap = np.full(len(areas), np.inf)
        np.minimum.at(gap, pieces[pieces > 0], away[pieces > 0] / np.sqrt(areas[piece]))
        is_closer = (gap < gaps) & (areas < _PART * areas[piece])
        gaps[is_closer], nearest[is_closer] = gap[is_closer], owners[piece]
    return owners[pieces]
