"""Turn a hard mask into soft alpha, and take the backdrop's colour out of the rim.

References
----------
Levin, Lischinski and Weiss (2008), A closed-form solution to natural image matting.
Forte and Pitié (2021), Approximate fast foreground colour estimation.
"""

import math
from collections.abc import Iterator
from itertools import product

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import sparse
from scipy.sparse.linalg import cg

from napari_coseg.arrays import Bools, Bytes, Floats, Shape, overlapping_spans, shape_of
from napari_coseg.errors import CosegError

Window = tuple[slice, slice]

_NARROWEST_BAND, _WIDEST_BAND = 5, 20
_BAND_GROWTH = 1 / 350
"""For each pixel of the image's mean side, since a mask's errors grow with the image."""
_TILE = 384
_OVERLAP_IN_BANDS = 2
_WINDOW_SIDE = 3
_WINDOW_PIXELS = _WINDOW_SIDE**2
_EPSILON = 1e-5
"""Levin's regulariser: the lower, the fainter the changes of colour that alpha follows."""
_WEIGHT_AT_OUTLINE = 0.01
"""How firmly alpha is held to the mask. The next two are added to it."""
_WEIGHT_AT_BAND_EDGE = 0.3
_WEIGHT_WITHOUT_CONTRAST = 10.0
_LOW_CONTRAST = 0.03
"""A distance between RGB colours of 0..1, in the dark."""
_LOW_RELATIVE_CONTRAST = 0.1
"""Likewise, as a share of their brightness."""
_TOLERANCE = 1e-3
_MOST_ITERATIONS = 300
_HAZE = 0.04
"""Alpha this near to 0 or 1 is taken for noise."""
_FINE_BLUR_RADIUS = 2
_PURITY_POWER = 4
"""Local colours are weighted by alpha to this power, so that mixed pixels count for little."""
_TINY = 1e-5


def band_width(shape: Shape) -> int:
    """Return how many pixels to each side of the outline may be softened in such an image."""
    mean_side = math.sqrt(shape[0] * shape[1])
    return min(_NARROWEST_BAND + round(_BAND_GROWTH * mean_side), _WIDEST_BAND)


def matte(image: Bytes, mask: Bools, *, band: int | None = None) -> Bytes:
    """Cut an object out of an image, with soft alpha and its own colours along the outline.

    Parameters
    ----------
    image : (Y, X, 3) uint8
    mask : (Y, X), where any value but 0 is the object
    band : how many pixels to each side of the outline may change; by default `band_width`

    Returns
    -------
    (Y, X, 4) uint8 RGBA, not premultiplied. Beyond the band, the object is opaque and exactly
    as in the image. Fully transparent pixels are black.

    Examples
    --------
    >>> alpha = matte(image, mask)[..., 3]
    """
    if image.dtype != np.uint8 or image.shape != (*mask.shape, 3):
        raise CosegError(
            f"Matting needs an 8-bit RGB image of the mask's shape {mask.shape}, "
            f"not {image.dtype} of shape {image.shape}."
        )
    band = band_width(shape_of(image)) if band is None else band
    if band < 0:
        raise CosegError(f"The band must be 0 or more pixels wide, not {band}.")
    mask = mask.astype(bool, copy=False)
    cutout = _hard_cutout(image, mask)
    if band == 0:
        return cutout
    for tile, core in _tiles(shape_of(image), overlap=_OVERLAP_IN_BANDS * band):
        has_outline = mask[tile].any() and not mask[tile].all()
        if has_outline:
            cutout[tile][core] = _soft_cutout(image[tile], mask[tile], band, core)
    return cutout


def _hard_cutout(image: Bytes, mask: Bools) -> Bytes:
    opaque = cv2.cvtColor(image, cv2.COLOR_RGB2RGBA)
    opaque *= mask[..., None]
    return np.asarray(opaque, np.uint8)


def _tiles(shape: Shape, overlap: int) -> Iterator[tuple[Window, Window]]:
    """Yield each tile's place in the image, and the core of it that is kept."""
    down, across = (overlapping_spans(side, _TILE, overlap) for side in shape)
    for (rows, core_rows), (columns, core_columns) in product(down, across):
        yield (rows, columns), (core_rows, core_columns)


def _soft_cutout(image: Bytes, mask: Bools, band: int, core: Window) -> Bytes:
    """Return the RGBA pixels of a tile's core."""
    inner_depth, outer_depth = _depth(mask), _depth(~mask)
    unknown = _unknown(inner_depth, band) | _unknown(outer_depth, band)
    if not unknown[core].any():
        return _hard_cutout(image[core], mask[core])
    colours = image / np.float32(255)
    way_across_band = (inner_depth + outer_depth) / band
    mask_weight = (
        _WEIGHT_AT_OUTLINE
        + _WEIGHT_AT_BAND_EDGE * way_across_band**2
        + _WEIGHT_WITHOUT_CONTRAST * _likeness_of_sides(colours, mask, band)
    )
    alpha = _closed_form_alpha(colours, mask, unknown, mask_weight)
    foreground = _foreground(colours, alpha, band)
    cutout = np.rint(255 * np.dstack([foreground[core], alpha[core]])).astype(np.uint8)
    cutout[cutout[..., 3] == 0] = 0
    return cutout


def _depth(side: Bools) -> Floats:
    """Return how far each pixel of one side of the outline is from the other side."""
    return np.asarray(
        cv2.distanceTransform(side.astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    )


def _unknown(depth: Floats, band: int) -> Bools:
    """Return one side of the trimap's unknown region: the band, without its centre lines.

    A part or a gap that is narrower than the band would otherwise have no known pixel, and fade.
    """
    is_centre_line = depth >= cv2.dilate(depth, np.ones((3, 3), np.uint8))
    return (depth > 0) & (depth <= band) & ~is_centre_line


def _likeness_of_sides(colours: Floats, mask: Bools, band: int) -> Floats:
    """Return 1 where both sides look alike, as where a user cuts an object, down to 0."""
    in_mask = mask[..., None].astype(np.float32)
    inside = _local_mean(colours, in_mask, band)
    outside = _local_mean(colours, 1 - in_mask, band)
    contrast = np.linalg.norm(inside - outside, axis=2)
    brightness = np.linalg.norm(inside + outside, axis=2) / 2
    low_contrast = np.hypot(_LOW_CONTRAST, _LOW_RELATIVE_CONTRAST * brightness)
    return np.exp(-((contrast / low_contrast) ** 2))


def _closed_form_alpha(colours: Floats, mask: Bools, unknown: Bools, weight: Floats) -> Floats:
    """Minimise the matting Laplacian's cost, plus the weighted squared change to the mask."""
    alpha = mask.astype(np.float32)
    laplacian = _matting_laplacian(colours, unknown)
    system = laplacian[:, unknown.ravel()] + sparse.diags_array(weight[unknown])
    jacobi = sparse.diags_array(1 / system.diagonal())
    gradient = laplacian @ alpha.ravel()
    change, _ = cg(system, -gradient, M=jacobi, rtol=_TOLERANCE, maxiter=_MOST_ITERATIONS)
    without_haze = (alpha[unknown] + change - _HAZE) / (1 - 2 * _HAZE)
    alpha[unknown] = without_haze.clip(0, 1)
    return alpha


def _matting_laplacian(colours: Floats, unknown: Bools) -> sparse.csr_array:
    """Return the unknown pixels' rows of the Laplacian, which has a column for every pixel.

    Its cost is what remains of alpha in each window after a fit that is linear in colour.
    """
    window = (_WINDOW_SIDE, _WINDOW_SIDE)
    numbers = np.arange(unknown.size, dtype=np.int32).reshape(unknown.shape)
    padded = np.pad(numbers, _WINDOW_SIDE // 2, mode="edge")
    touches_unknown = cv2.dilate(unknown.astype(np.uint8), np.ones(window, np.uint8)) > 0
    members = sliding_window_view(padded, window)[touches_unknown].reshape(-1, _WINDOW_PIXELS)

    basis = _linear_basis(colours.reshape(-1, 3)[members].astype(np.float64))
    columns = np.broadcast_to(members[:, None], basis.shape)
    row_starts = np.arange(0, basis.size + 1, _WINDOW_PIXELS, dtype=np.int32)
    fit = sparse.csr_array(
        (basis.ravel(), columns.ravel(), row_starts), shape=(len(row_starts) - 1, unknown.size)
    )
    windows_per_pixel = np.bincount(members.ravel(), minlength=unknown.size).astype(np.float64)
    degree = sparse.diags_array(windows_per_pixel, format="csr")
    rows = numbers[unknown]
    return degree[rows] - fit.T.tocsr()[rows] @ fit


def _linear_basis(windows: Floats) -> Floats:
    """Return for (N, 9, 3) colours an (N, 4, 9) basis: a constant, and the whitened colours."""
    centred = windows - windows.mean(axis=1, keepdims=True)
    channels = centred.transpose(0, 2, 1)
    scatter = channels @ centred + _EPSILON * np.eye(3)
    whitened = np.linalg.inv(np.linalg.cholesky(scatter)) @ channels
    constant = np.full((len(windows), 1, _WINDOW_PIXELS), 1 / _WINDOW_SIDE)
    return np.concatenate([constant, whitened], axis=1)


def _foreground(colours: Floats, alpha: Floats, band: int) -> Floats:
    """Estimate the object's own colours by blur fusion. Opaque pixels keep theirs."""
    opacity = alpha[..., None]
    pure_foreground, pure_background = opacity**_PURITY_POWER, (1 - opacity) ** _PURITY_POWER
    foreground = background = colours
    for radius in (2 * band, _FINE_BLUR_RADIUS):
        foreground = _local_mean(foreground, pure_foreground, radius)
        background = _local_mean(background, pure_background, radius)
        residual = colours - opacity * foreground - (1 - opacity) * background
        foreground = (foreground + opacity * residual).clip(0, 1)
    return foreground


def _local_mean(colours: Floats, weights: Floats, radius: int) -> Floats:
    """Return the mean of (Y, X, 3) colours around each pixel, by (Y, X, 1) weights.

    A pixel with no weight around it keeps its own colour.
    """
    box = (2 * radius + 1, 2 * radius + 1)
    total_colour = cv2.blur(colours * weights, box) + _TINY * colours
    total_weight = cv2.blur(weights, box)[..., None] + _TINY
    return np.asarray(total_colour / total_weight)
