"""Saliency that knows the group: a trained head on DINOv2 features, and commonness."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from napari_coseg.arrays import Bytes, Floats, Shape
from napari_coseg.models import commonness
from napari_coseg.models.commonness import Summary
from napari_coseg.models.ensemble import default_head
from napari_coseg.models.loading import as_batch, as_map, device, in_precision
from napari_coseg.models.saliency_head import DETAIL, Head

REFERENCES = 24
"""The most images that a group's summary should hold: more change little and cost time."""


class Encoding(NamedTuple):
    """What the head makes of one image, before it sees the others."""

    hidden: Tensor
    saliency: Tensor
    descriptors: Tensor
    head: Head

    @property
    def grid(self) -> Shape:
        """The rows and columns of patches."""
        return self.hidden.shape[2], self.hidden.shape[3]

    @property
    def embeddings(self) -> Floats:
        """The (y, x, channels) DINOv2 part of the descriptors."""
        return self.descriptors[0, :, : commonness.EMBEDDING].unflatten(0, self.grid).cpu().numpy()


@torch.inference_mode()
def look(image: Bytes, features: Floats, head: Head | None = None) -> Encoding:
    """Encode one image, before the others of its group have a say.

    Parameters
    ----------
    image : (Y, X, 3) uint8
    features : its `features.extract` by dinov2-small
    head : the network that encodes; by default the saliency head with fusion-dino

    Returns
    -------
    What `summarise` and `predict` take.

    Examples
    --------
    >>> encoding = look(image, features.extract(image))
    """
    head = head or default_head(True)
    batch = torch.from_numpy(features).to(device())[None].float()
    with in_precision():
        hidden, logits = head.alone(batch)
    descriptors = commonness.describe(batch, as_batch(image))
    return Encoding(hidden, logits.float().sigmoid().flatten(1), descriptors, head)


@torch.inference_mode()
def summarise(encodings: Sequence[Encoding], rounds: int = 2) -> Summary:
    """Summarise a group by prototypes, first of what is salient and then of what proves common.

    Parameters
    ----------
    encodings : from `look`, of up to about REFERENCES images
    rounds : how often the summary is made again from the masks that it gives

    Examples
    --------
    >>> group = summarise(encodings)
    >>> probability = predict(encodings[0], image.shape[:2], group=group, own=0)
    """
    group = _stack(
        [commonness.summarise(encoding.descriptors, encoding.saliency) for encoding in encodings]
    )
    for _ in range(rounds):
        better = []
        for index, encoding in enumerate(encodings):
            common = F.avg_pool2d(_logits(encoding, group, index).sigmoid(), DETAIL).flatten(1)
            better.append(commonness.summarise(encoding.descriptors, common))
        group = _stack(better)
    return group


@torch.inference_mode()
def predict(
    encoding: Encoding, shape: Shape, *, group: Summary | None = None, own: int | None = None
) -> Floats:
    """Return the probability that each pixel belongs to the common object.

    Parameters
    ----------
    encoding : from `look`
    shape : height and width of the result
    group : from `summarise`; without it the image is taken alone
    own : this image's place among the summarised ones, so that it does not vote for itself

    Returns
    -------
    (Y, X) float32 in 0..1.

    Examples
    --------
    >>> mask = predict(encoding, image.shape[:2]) > 0.5
    """
    return as_map(F.interpolate(_logits(encoding, group, own), shape, mode="bilinear").sigmoid())


def joined(group: Summary, other: Sequence[Floats]) -> Summary:
    """Return a group's summary followed by another's, as `as_arrays` gives it."""
    theirs = (torch.from_numpy(part).to(device()) for part in other)
    return Summary(*(torch.cat(parts, 1) for parts in zip(group, theirs, strict=True)))


def as_arrays(group: Summary, earlier: Sequence[Floats] | None = None) -> tuple[Floats, ...]:
    """Return a summary for storing, with as much of an `earlier` one as a bounded size allows."""
    group = group if earlier is None else joined(group, earlier)
    return tuple(part[:, : 2 * REFERENCES].contiguous().cpu().numpy() for part in group)


def _logits(encoding: Encoding, group: Summary | None, own: int | None) -> Tensor:
    if group is None:
        cues = encoding.saliency.new_zeros(*encoding.saliency.shape, commonness.CUES)
    else:
        usable = torch.arange(group.area.shape[1], device=device()) != (-1 if own is None else own)
        cues = commonness.cues(encoding.descriptors, encoding.saliency, group, usable[None])
    with in_precision():
        return encoding.head.in_group(encoding.hidden, encoding.saliency, cues).float()


def _stack(summaries: Sequence[Summary]) -> Summary:
    return Summary(*(torch.stack(parts, 1) for parts in zip(*summaries, strict=True)))
