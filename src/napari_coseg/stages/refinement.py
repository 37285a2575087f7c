"""Move a coarse mask onto the edges of the image."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np

from napari_coseg import registry
from napari_coseg.arrays import Bytes, Floats, resize, shape_of, sigmoid
from napari_coseg.errors import CosegError
from napari_coseg.models import runtime
from napari_coseg.settings import Refine
from napari_coseg.stages import grabcut

if TYPE_CHECKING:
    from napari_coseg.models.edge_net import EdgeNet

_DEFAULTS = Refine()
_MARGIN = 32
"""The edge network sees this many pixels around the object; the rest is background."""


class Draft(NamedTuple):
    """What a refiner is given."""

    image: Bytes
    """(Y, X, 3) uint8"""
    probability: Floats
    """(Y, X)"""
    settings: Refine = _DEFAULTS
    partners: Callable[[], Sequence[Bytes]] = list
    """Returns the `grabcut.palette` of other images of the group."""


def edges(draft: Draft, network: "EdgeNet | None" = None) -> Floats:
    """Refine by an edge network. It suits images of up to about 500 x 375 pixels."""
    image, probability, settings, _ = draft
    left, top, width, height = cv2.boundingRect((probability > 0.25).view(np.uint8))
    around = np.s_[
        max(0, top - _MARGIN) : top + height + _MARGIN,
        max(0, left - _MARGIN) : left + width + _MARGIN,
    ]
    refined = np.zeros_like(probability)
    refined[around] = probability[around]
    for _ in range(settings.passes):
        (logits,) = runtime.run(
            "edges", image[around][None], refined[around][None], network=network
        )
        refined[around] = sigmoid(logits[0])
    return refined


def dense_crf(draft: Draft) -> Floats:
    """Refine by the fully connected CRF of Krähenbühl and Koltun (2011)."""
    require("crf")
    from pydensecrf import densecrf

    image, probability, settings, _ = draft
    likely = probability.clip(0.1, 0.9).ravel()
    crf = densecrf.DenseCRF2D(image.shape[1], image.shape[0], 2)
    crf.setUnaryEnergy(-np.log([1 - likely, likely]))
    crf.addPairwiseGaussian(sxy=2, compat=3)
    crf.addPairwiseBilateral(
        settings.crf_reach, settings.crf_colour, np.array(image, order="C"), settings.crf_weight
    )
    return np.array(crf.inference(5), np.float32)[1].reshape(shape_of(image))


def joint_grabcut(draft: Draft) -> Floats:
    """Refine by GrabCut, with colour models that the image shares with its partners."""
    return grabcut.cut(draft.image, draft.probability, draft.partners())


def unchanged(draft: Draft) -> Floats:
    """Leave the outline where it is."""
    return draft.probability


def require(method: str) -> None:
    """Raise an error if a refiner needs a package that is not installed."""
    if method == "crf":
        try:
            import pydensecrf.densecrf  # noqa: F401
        except ImportError:
            raise CosegError(
                "Dense CRF needs the crf extra. Install it with: pip install pydensecrf2 "
                "(it needs a C++ compiler), or choose the edges refiner."
            ) from None


def refine(
    image: Bytes,
    probability: Floats,
    settings: Refine = _DEFAULTS,
    partners: Callable[[], Sequence[Bytes]] = list,
) -> Floats:
    """Move the outline of a probability map onto the edges of its image.

    Parameters
    ----------
    image : (Y, X, 3) uint8
    probability : (y, x) in 0..1, at any resolution
    settings : which refiner to use, and how
    partners : returns the `grabcut.palette` of other images, if the refiner asks for them

    Returns
    -------
    (Y, X) float32 in 0..1.

    Examples
    --------
    >>> mask = refine(image, coarse, Refine(method="crf")) > 0.5
    """
    probability = resize(probability.astype(np.float32), shape_of(image))
    if (probability < 0.5).all() or (probability >= 0.5).all():
        return probability  # There is no outline to move.
    refiner = registry.resolve(registry.REFINERS[settings.method])
    return refiner(Draft(image, probability, settings, partners))


def as_bytes(probability: Floats) -> Bytes:
    """Return a probability as 0..255, so that 128 and up is the object."""
    return cv2.convertScaleAbs(probability, alpha=255)  # type: ignore[return-value]
