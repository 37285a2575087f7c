"""The images that teach a group: finished masks, and masks that the user's marks have mended."""

from typing import TYPE_CHECKING

import cv2
import numpy as np

from napari_coseg import stages
from napari_coseg.arrays import Bytes, Floats, resize, shape_of
from napari_coseg.document.labels import BACKGROUND, of_any_class
from napari_coseg.pipeline import coarse, field_correction, kinds, marks, mending, routing
from napari_coseg.pipeline.context import Context, group_step, image_step
from napari_coseg.pipeline.routing import Kind

if TYPE_CHECKING:
    from napari_coseg.stages.examples import Example, Verdict

_TOLERANCES = {Kind.PHOTO: 0.06, Kind.FIELD: 0.012}
"""Photos differ more from each other, so one that the prior gets wrong says less of the rest."""
MOST_EXAMPLES = 64
"""The most images, stroked ones before locked ones, that teach the rest."""


@group_step("strokes")
def chosen(context: Context, kind: Kind) -> tuple[int, ...]:
    """Return the images that teach those of a kind."""
    marked = context.survey().by_content(context.annotations)
    teaching = [i for i in marked if marks.teaching(context, i)]
    of_kind = [index for index in teaching if routing.kind_of(context, index) is kind]
    of_kind.sort(key=lambda index: context.annotations_of(index).is_locked)
    return tuple(of_kind[:MOST_EXAMPLES])


@group_step("strokes")
def verdict(context: Context, kind: Kind) -> "Verdict":
    """Return what the examples show as a whole."""
    drawn = [as_drawn(context, index) for index in chosen(context, kind)]
    return stages.examples.judge(drawn, _TOLERANCES[kind])


def as_drawn(context: Context, index: int) -> "Example":
    """Return an example whose labels are only the user's own marks."""
    given = marks.teaching(context, index)
    prior = untaught(context, index)
    strokes = marks.as_strokes(context, index, given, shape_of(prior))
    return stages.examples.Example(prior, strokes, strokes, given.mask is not None)


def example(context: Context, index: int) -> "Example":
    """Return an example whose labels include what its marks select.

    Where the prior is useless, there is no mask to mend, and each stroke selects on its own.
    """
    drawn, given = as_drawn(context, index), marks.teaching(context, index)
    is_trusted = verdict(context, routing.kind_of(context, index)).trust > 0.5
    if drawn.is_mask:
        return drawn
    if is_trusted or given.boxes:
        selected = _selected(context, index, given)
    elif context.settings.strokes.select_objects:
        selected = mending.outlined_objects(context, index, given)
    else:
        return drawn
    return drawn._replace(labels=np.where(drawn.strokes > 0, drawn.strokes, selected))


@image_step("masks")
def untaught(context: Context, index: int) -> Floats:
    """Return the probability that the group's own examples start from, at the size of detail."""
    if routing.kind_of(context, index) is Kind.FIELD and context.learned:
        by_class = field_correction.as_learned(context, index)
        return of_any_class(by_class).clip(0, 1)
    shape = shape_of(kinds.detail_image(context, index))
    return resize(coarse.coarse(context, index), shape)


@image_step("masks")
def _selected(context: Context, index: int, given: marks.Marks) -> Bytes:
    """Return as strokes the inside of whatever the marks add or remove."""
    before = stages.mending.of_one_class(mending.on_edges(context, index, untaught(context, index)))
    after = mending.mend(context, index, before, given)
    old, new = (np.where(x.probability >= 0.5, x.classes, BACKGROUND) for x in (before, after))
    inner = cv2.erode((old != new).view(np.uint8), np.ones((3, 3), np.uint8))
    return (new * inner).astype(np.uint8)
