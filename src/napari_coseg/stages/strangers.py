"""Whether an image holds its group's object at all, and whether the group has one."""

from enum import IntEnum

import numpy as np

from napari_coseg.arrays import Floats
from napari_coseg.models.sizes import EMBEDDING
from napari_coseg.stages.saliency import Encoding, Summary

FEWEST = 4
"""In a smaller group, nobody can tell the stranger from the members."""
_SUSPECT_FROM, _STRANGER_FROM = 0.25, 0.9
"""The head's probabilities of a stranger."""
_COHERENT, _SAME_KIND = 0.2, 0.3
_LEAST_MINORITY = 1 / 8
"""A kind of object that makes up this share of a group is no slip of the hand."""


class Verdict(IntEnum):
    """Only a stranger is emptied. A suspect keeps its mask, and comes first in the review."""

    MEMBER, SUSPECT, STRANGER = range(3)


def verdict(strangeness: float, group: Summary, companions: Floats) -> Verdict:
    """Judge an image by its `saliency.Decision.strangeness` in a group.

    `companions` is the cosine of its `subject` with that of each other image of the group.
    """
    if group.area.shape[1] < FEWEST or strangeness < _SUSPECT_FROM or is_mixed(group):
        return Verdict.MEMBER
    of_its_kind = 1 + np.count_nonzero(companions > _SAME_KIND)
    is_a_minority = of_its_kind >= max(2, _LEAST_MINORITY * (1 + len(companions)))
    is_clear = strangeness >= _STRANGER_FROM and not is_a_minority
    return Verdict.STRANGER if is_clear else Verdict.SUSPECT


def subject(encoding: Encoding) -> Floats:
    """Return the mean DINOv2 descriptor of what is salient in an image, with length 1."""
    mean = encoding.saliency[0] ** 2 @ encoding.descriptors[0, :, :EMBEDDING]
    return mean / (np.linalg.norm(mean) + 1e-12)


def is_mixed(group: Summary) -> bool:
    """Say whether the objects of more than a third of the images are unlike most others.

    An object is the mean of its patches' DINOv2 descriptors, and two are as alike as their cosine.
    """
    descriptors, saliency, area = (part[0] for part in group)
    count = len(area)
    if count < FEWEST:
        return False
    objects = ((saliency * area)[:, None] @ descriptors[..., :EMBEDDING])[:, 0]
    objects /= np.linalg.norm(objects, axis=1, keepdims=True) + 1e-12
    likeness = (objects @ objects.T)[~np.eye(count, dtype=bool)].reshape(count, -1)
    return bool(np.quantile(np.median(likeness, 1), 0.34) < _COHERENT)
