"""Saliency from a depth map, which multiplies the prior."""

import numpy as np

from napari_coseg.arrays import Array, Floats, resize, shape_of, sigmoid


def holes(depth: Array) -> Array:
    """Return where a depth map has no reading.

    That is NaN, infinity, and what sensors write: 0, and 65535 in 16 bits. In an 8-bit map 0 is
    as often the end of the range, but taking it for a hole only leaves the prior as it is.
    """
    missing = ~np.isfinite(depth) | (depth == 0)
    return missing | (depth == 65535) if depth.dtype == np.uint16 else missing


def ranked(depth: Array) -> Floats:
    """Return each pixel's rank among a map's values, in 0..1, and NaN in its holes.

    Ranks are the same for millimetres, metres and any other increasing scale.
    """
    valid = ~holes(depth)
    _, inverse, counts = np.unique(depth[valid], return_inverse=True, return_counts=True)
    ranks = np.full(depth.shape, np.nan, np.float32)
    ranks[valid] = ((np.cumsum(counts) - counts / 2) / max(1, valid.sum()))[inverse]
    return ranks


def lead(depth: Array, prior: Floats) -> float:
    """Return by how much the salient pixels rank above the rest: positive if large is near."""
    ranks, prior = ranked(depth), resize(prior, shape_of(depth))
    valid = ~np.isnan(ranks)
    return float((ranks[valid] - 0.5) @ prior[valid] / max(prior[valid].sum(), 1e-6))


def depth_saliency(depth: Array, prior: Floats, *, large_is_near: bool) -> Floats:
    """Return a factor for a prior that is low for what lies well behind the salient object.

    Parameters
    ----------
    depth : (y, x), in any unit. Its holes get the factor 1, since nothing is known against them.
    prior : (Y, X) in 0..1
    large_is_near : true for disparity, and false for distance

    Returns
    -------
    (Y, X) in 0..1.

    Examples
    --------
    >>> saliency = prior * depth_saliency(millimetres, prior, large_is_near=False)
    """
    ranks = resize(ranked(depth), shape_of(prior), labels=True)
    far = 1 - ranks if large_is_near else ranks
    valid = ~np.isnan(far)
    weights = prior[valid].astype(float) ** 2
    if weights.sum() < 1e-6:
        return np.ones_like(prior)
    front, back = np.quantile(far[valid], [0.15, 0.85], weights=weights, method="inverted_cdf")
    # An object that spans much depth gets as much more room behind it.
    factor = sigmoid((back + 0.5 * (back - front) + 0.15 - far) / 0.04)
    return np.where(valid, factor, 1).astype(np.float32)
