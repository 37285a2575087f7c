"""Saliency that knows the group: a trained head on DINOv2 features, and commonness."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from napari_coseg.arrays import Bytes, Floats, Shape, resize, shape_of, sigmoid
from napari_coseg.models import runtime
from napari_coseg.models.sizes import COARSE_CHANGES, COLOUR_SAMPLES, DETAIL, FINE_CHANGES

if TYPE_CHECKING:
    from napari_coseg.models.fusion_dino import FusionDino

REFERENCES = 24
"""The most images that a group's summary should hold: more change little and cost time."""
Mapper = Callable[[Callable[[int], Any], Sequence[int]], Iterable[Any]]


class Change(NamedTuple):
    """What `motion.compared` measures, for each cell of a patch and for each patch."""

    fine: Floats
    coarse: Floats


class Encoding(NamedTuple):
    """What the head makes of one image. Every array has a first axis of length 1."""

    hidden: Floats
    saliency: Floats
    descriptors: Floats
    colours: Floats
    keys: Floats
    change: Change
    head: "FusionDino | None"

    @property
    def grid(self) -> Shape:
        """The rows and columns of patches."""
        return self.hidden.shape[2], self.hidden.shape[3]


class Summary(NamedTuple):
    """Prototypes of R images: descriptors (1, R, P, D), mean saliency and area (1, R, P)."""

    descriptors: Floats
    saliency: Floats
    area: Floats


class Decision(NamedTuple):
    """What the head makes of an image in its group."""

    logits: Floats
    """Of the common object, DETAIL times as fine as the patches."""
    belief: Floats
    """(1, patches) the object's probability."""
    strangeness: float
    """The probability that the image lacks the object which the others share."""

    def probability(self, shape: Shape) -> Floats:
        """Return the object's probability at any height and width."""
        return sigmoid(resize(self.logits, shape))


def look(image: Bytes, features: Floats, head: "FusionDino | None" = None) -> Encoding:
    """Encode one image, before the others of its group have a say.

    Parameters
    ----------
    image : (Y, X, 3) uint8
    features : its `features.extract` by dinov2-small
    head : the network that encodes; by default the saliency head

    Returns
    -------
    What `summarise` and `predict` take.

    Examples
    --------
    >>> encoding = look(image, features.extract(image))
    """
    rows, columns = shape_of(features)
    samples = resize(image, (COLOUR_SAMPLES * rows, COLOUR_SAMPLES * columns), labels=True)
    colours = resize(image, (DETAIL * rows, DETAIL * columns))
    hidden, saliency, descriptors, scaled_colours, keys = runtime.run(
        "encode", features[None], samples[None], colours[None], network=head
    )
    unchanged = Change(
        np.zeros((1, FINE_CHANGES, DETAIL * rows, DETAIL * columns), np.float32),
        np.zeros((1, COARSE_CHANGES, rows, columns), np.float32),
    )
    return Encoding(hidden, saliency, descriptors, scaled_colours, keys, unchanged, head)


def summarise(encodings: Sequence[Encoding], rounds: int = 2, *, mapper: Mapper = map) -> Summary:
    """Summarise a group by prototypes, first of what is salient and then of what proves common.

    Parameters
    ----------
    encodings : from `look`, of up to about REFERENCES images
    rounds : how often the summary is made again from the masks that it gives
    mapper : works as `map` does, perhaps on several threads

    Examples
    --------
    >>> group = summarise(encodings)
    >>> probability = predict(encodings[0], image.shape[:2], group=group, own=0)
    """

    def prototypes(earlier: Summary | None, place: int) -> Summary:
        encoding = encodings[place]
        belief = encoding.saliency if earlier is None else decide(encoding, earlier, place).belief
        return _prototypes(encoding, belief)

    def everyone(earlier: Summary | None) -> Summary:
        return joined(*mapper(partial(prototypes, earlier), range(len(encodings))))

    group = everyone(None)
    for _ in range(rounds if len(encodings) > 1 else 0):
        group = everyone(group)
    return group


def predict(
    encoding: Encoding, shape: Shape, *, group: Summary | None = None, own: int | None = None
) -> Floats:
    """Return the probability that each pixel belongs to the common object.

    Parameters
    ----------
    encoding : from `look`, or from `motion.compared`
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
    return decide(encoding, group, own).probability(shape)


def decide(encoding: Encoding, group: Summary | None = None, own: int | None = None) -> Decision:
    """Return all that the head says of an image. The arguments are those of `predict`."""
    if group is None:  # A group of only itself, which has no say.
        group, own = _prototypes(encoding, encoding.saliency), 0
    usable = np.array([[place != own for place in range(group.area.shape[1])]], np.float32)
    own_parts = encoding.hidden, encoding.saliency, encoding.descriptors, *encoding.change
    logits, belief, strangeness = runtime.run(
        "decide", *own_parts, *group, usable, network=encoding.head
    )
    return Decision(logits[0], belief, float(strangeness[0]))


def joined(*groups: Sequence[Floats]) -> Summary:
    """Return the summaries of several groups, one after the other, as one."""
    return Summary(*(np.concatenate(parts, 1) for parts in zip(*groups, strict=True)))


def as_arrays(group: Summary, earlier: Sequence[Floats] | None = None) -> tuple[Floats, ...]:
    """Return a summary for storing, with as much of an `earlier` one as a bounded size allows."""
    group = group if earlier is None else joined(group, earlier)
    return tuple(part[:, : 2 * REFERENCES].copy() for part in group)


def _prototypes(encoding: Encoding, belief: Floats) -> Summary:
    parts = runtime.run("summarise", encoding.descriptors, belief)
    return Summary(*(part[:, None] for part in parts))
