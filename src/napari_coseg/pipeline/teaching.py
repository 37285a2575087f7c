"""Fit the pixel classifier to a group's examples."""

from statistics import fmean
from typing import TYPE_CHECKING

import numpy as np

from napari_coseg import stages
from napari_coseg.arrays import shape_of
from napari_coseg.document.labels import OBJECT, of_any_class
from napari_coseg.document.learned import Classifier
from napari_coseg.pipeline import descriptions, examples, routing
from napari_coseg.pipeline.context import Context, group_step
from napari_coseg.pipeline.routing import Kind

if TYPE_CHECKING:
    from napari_coseg.stages.classifier import Pixels

_MOST_EXAMPLES = 12
_MOST_TILES = 6
"""Of one example. Those with the most marks are taken."""
_CALIBRATING = 4
_QUICK_STEPS, _STEPS = 80, 200


@group_step("strokes")
def classifier(context: Context, kind: Kind, classes: tuple[int, ...]) -> Classifier | None:
    """Return what the examples of a kind teach, unless they only confirm the prior."""
    verdict = examples.verdict(context, kind)
    has_boxes = any(context.annotations_of(i).boxes for i in examples.chosen(context, kind))
    if verdict.only_confirm and not has_boxes:
        return None
    chosen = _most_telling(context, kind)
    verdict = verdict._replace(stroked_images=min(verdict.stroked_images, len(chosen)))
    names = ("network",) if context.quick else tuple(stages.pixel_features.CHANNELS)
    share = min(1, 2 / len(chosen))
    parts = [
        part
        for index in context.each("Reading the examples", chosen)
        for part in _pixels(context, index, verdict, share, names)
    ]
    features = {name: np.concatenate([part.features[name] for part in parts]) for name in names}
    maps = (np.concatenate(arrays) for arrays in zip(*(part[1:] for part in parts), strict=True))
    fitted = stages.classifier.fit(
        stages.classifier.Pixels(features, *maps),
        classes,
        verdict.trust,
        from_masks=verdict.has_masks,
        steps=_QUICK_STEPS if context.quick else _STEPS,
        progress=context.progress,
    )
    fitted = fitted._replace(prior_error=verdict.prior_error)
    if verdict.trust > 0.9 or context.quick:
        return fitted
    shown = (examples.example(context, index).labels >= OBJECT for index in chosen)
    area = fmean([float(one.mean()) for one in shown if one.any()] or [0.0])
    others = [i for i in routing.sample(context, kind) if i not in examples.chosen(context, kind)]
    answers = []
    for index in others[:_CALIBRATING]:
        by_class = descriptions.classify(context, index, fitted, examples.untaught(context, index))
        answers.append(of_any_class(by_class))
    return stages.classifier.calibrated(fitted, answers, area)


def _most_telling(context: Context, kind: Kind) -> list[int]:
    """Return the examples that contradict the prior most, and last those without the object."""

    def mistakes(index: int) -> tuple[bool, int]:
        one = examples.as_drawn(context, index)
        wrong = (one.strokes > 0) & ((one.strokes >= OBJECT) != (one.prior >= 0.5))
        has_more_to_say = not one.is_mask or one.strokes.max() >= OBJECT
        return has_more_to_say, int(np.count_nonzero(wrong | (one.strokes > OBJECT)))

    return sorted(examples.chosen(context, kind), key=mistakes, reverse=True)[:_MOST_EXAMPLES]


def _pixels(
    context: Context,
    index: int,
    verdict: "stages.examples.Verdict",
    share: float,
    names: tuple[str, ...],
) -> list["Pixels"]:
    """Return an example's sampled pixels, tile by tile."""
    example = examples.example(context, index)
    places, weights = stages.examples.choose_pixels(example, verdict, share)
    prior, labels = example.prior[tuple(places.T)], example.labels[tuple(places.T)]
    is_drawn = example.strokes[tuple(places.T)] > 0
    owners = np.zeros(shape_of(example.labels), np.int32)
    tiles = descriptions.tiles(shape_of(owners))
    for number, (tile, kept) in enumerate(tiles):
        owners[tile.window][kept] = number
    owner = owners[tuple(places.T)]
    marked = np.bincount(owner, weights * (labels > 0), len(tiles))
    parts = []
    for number in np.argsort(-marked, kind="stable")[:_MOST_TILES].tolist():
        tile, own = tiles[number][0], owner == number
        within = places[own] - tile[:2]
        described = descriptions.describe(context, index, tile, names).items()
        features = {n: stages.classifier.sample(maps, within, tile.shape) for n, maps in described}
        maps = prior[own], labels[own], weights[own], is_drawn[own]
        parts.append(stages.classifier.Pixels(features, *maps))
    return parts
