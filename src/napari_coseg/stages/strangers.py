"""Whether an image holds its group's object at all, and whether the group has one."""

from enum import IntEnum

import numpy as np

from napari_coseg.models.sizes import EMBEDDING
from napari_coseg.stages.saliency import Summary

FEWEST = 4
"""In a smaller group, nobody can tell the stranger from the members."""
_SUSPECT_FROM, _STRANGER_FROM = 0.25, 0.8
"""The head's probabilities of a stranger."""
_COHERENT = 0.2


class Verdict(IntEnum):
    """Only a stranger is emptied. A suspect keeps its mask, and comes first in the review."""

    MEMBER, SUSPECT, STRANGER = range(3)


def verdict(strangeness: float, group: Summary) -> Verdict:
    """Judge an image by its `saliency.Decision.strangeness` in a group."""
    if group.area.shape[1] < FEWEST or strangeness < _SUSPECT_FROM or is_mixed(group):
        return Verdict.MEMBER
    return Verdict.STRANGER if strangeness >= _STRANGER_FROM else Verdict.SUSPECT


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
