"""Whether an image holds its group's object at all, and whether the group has one.

An object is the mean of its patches' DINOv2 descriptors, and two are as alike as their cosine.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional as F

from napari_coseg.arrays import Floats, resize
from napari_coseg.models.commonness import EMBEDDING, Summary
from napari_coseg.stages.saliency import Encoding

FEWEST = 4
"""In a smaller group, nobody can tell the stranger from the members."""
_QUANTILE = 0.75
"""An image is judged by this quantile of its likenesses: it need resemble only a quarter."""
_UNLIKE, _OF_USUAL = 0.35, 0.5
"""A stranger's likeness is below the first, and below this share of the usual."""
_COHERENT = 0.2


class GroupSimilarity(NamedTuple):
    """How alike the objects of a group are."""

    objects: Floats
    """(R, EMBEDDING) of its references."""
    usual: float
    """A member's likeness; 0 if the group is too small or too unclear to have strangers."""
    mixed: bool
    """Whether more than a third of the images are unlike most others."""

    def is_stranger(self, likeness: float) -> bool:
        """Say whether an image of this `likeness` lacks the object that the others share."""
        return self.usual > 0 and likeness < min(_UNLIKE, _OF_USUAL * self.usual)

    def is_on_its_own(self, likeness: float) -> bool:
        """Say whether a mixed group can tell nothing about an image of this `likeness`."""
        return self.mixed and likeness < _UNLIKE


@torch.inference_mode()
def of_group(group: Summary) -> GroupSimilarity:
    """Compare the images of a `saliency.summarise` with each other."""
    descriptors, saliency, area = (part[0] for part in group)
    objects = F.normalize(((saliency * area)[..., None] * descriptors[..., :EMBEDDING]).sum(1))
    found = objects.cpu().numpy()
    if (count := len(found)) < FEWEST:
        return GroupSimilarity(found, 0.0, False)
    others = (found @ found.T)[~np.eye(count, dtype=bool)].reshape(count, -1)
    mixed = bool(np.quantile(np.median(others, 1), 0.34) < _COHERENT)
    # Where most images show no clear object, as a camera trap's do, those that do are no strangers.
    is_clear = float(saliency.amax(1).median()) > 0.8
    usual = float(np.median(np.quantile(others, _QUANTILE, axis=1)))
    return GroupSimilarity(found, usual * (is_clear and not mixed), mixed)


def likeness(
    encoding: Encoding, probability: Floats, group: GroupSimilarity, own: int | None = None
) -> float:
    """Return how like the group's objects an image's is. `own` is as in `saliency.predict`."""
    others = group.objects if own is None else np.delete(group.objects, own, 0)
    if not len(others):
        return 1.0
    weights = resize(probability, encoding.grid) + 1e-9
    mean = np.tensordot(weights, encoding.embeddings)
    likely, closest = np.quantile(others @ mean / np.linalg.norm(mean), (_QUANTILE, 1))
    return float(likely + 0.15 * (closest - likely))  # In doubt, one close match keeps it in.
