"""The strokes stage: each image's probability after what the group's examples teach."""

from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from napari_coseg import stages
from napari_coseg.arrays import Bytes, Floats, Packed, resize, shape_of
from napari_coseg.document.labels import OBJECT, further_classes, of_any_class
from napari_coseg.document.learned import Classifier, Learned, LearnedField
from napari_coseg.pipeline import (
    coarse,
    descriptions,
    examples,
    features,
    field_correction,
    fields,
    kinds,
    photo_correction,
    routing,
    teaching,
)
from napari_coseg.pipeline.context import Context, group_step, image_step
from napari_coseg.pipeline.routing import Kind


class Corrected(NamedTuple):
    """One image: at working size or, if it was taught, at the size of detail."""

    probability: Floats
    classes: Bytes | None = None
    """Each pixel's likeliest class, if there are several."""
    is_taught: bool = False


@image_step("strokes")
def corrected(context: Context, index: int) -> Corrected:
    """Return an image's probability after the examples, those of neighbouring planes too."""
    found = _taught(context, index)
    probability = found.probability
    for neighbour, distance in _neighbouring_examples(context, index) if found.is_taught else ():
        mistakes = _mistakes(context, neighbour)
        if mistakes.any():
            source, image = (kinds.detail_image(context, i) for i in (neighbour, index))
            probability = stages.carrying.carry(source, mistakes, image, probability, distance)
    return found._replace(probability=probability)


@group_step("strokes")
def classes(context: Context) -> tuple[int, ...]:
    """Return the classes' numbers: that of the object, then any further ones."""
    numbers = {OBJECT, *(context.learned.classes if context.learned else ())}
    for index, one in context.annotations.items():
        locked = one.locked_mask(context.group[index].shape)
        for values in filter(None, (one.strokes, one.imported, locked)):
            numbers |= _further_classes(values)
        numbers |= {box.number for box in one.boxes if box.number > OBJECT}
    return tuple(sorted(numbers))


def has_better_answer(context: Context) -> bool:
    """Say whether the examples give a quick answer, and a better one that takes longer."""
    return any(_needs_classifier(context, kind) for kind in routing.kinds_present(context))


def keeps_prior(context: Context, kind: Kind) -> bool:
    """Say whether the examples leave the prior's idea of an object standing."""
    earlier = context.learned.classifiers if context.learned else ()
    trust = examples.verdict(context, kind).trust
    return min([trust, *(classifier.trust for classifier in earlier)]) > 0.5


def learned(context: Context) -> Learned:
    """Return what another group needs in order to be masked as this one is."""
    kind, earlier = routing.kinds_present(context)[0], context.learned
    found: Learned
    if kind is Kind.PHOTO:
        found = photo_correction.learn(context, classes(context))
    else:
        scale, width = fields.group_sizes(context)
        found = LearnedField(
            scale, earlier.weights if isinstance(earlier, LearnedField) else {}, width
        )
    classifiers = (*(earlier.classifiers if earlier else ()), *_own_classifiers(context, kind))
    return replace(found, classifiers=classifiers, class_names=context.class_names)


@image_step("strokes")
def _taught(context: Context, index: int) -> Corrected:
    kind, prior = routing.kind_of(context, index), coarse.unless_stranger(context, index)
    is_taught = examples.chosen(context, kind) or context.learned
    if not is_taught or features.is_flat(context, index):
        return Corrected(prior)
    by_class = (_of_photo if kind is Kind.PHOTO else _of_field)(context, index)
    if not by_class:
        return Corrected(prior)
    shape = shape_of(by_class[OBJECT])
    by_class = stages.restraint.without_specks(by_class, resize(prior, shape))
    total = of_any_class(by_class).clip(0, 1)
    if not context.learned and stages.restraint.is_wrecked(prior, total, _support(context, kind)):
        return Corrected(prior)
    if len(by_class) == 1:
        return Corrected(total, is_taught=True)
    # Blurred, so that a pixel which refinement adds takes the class of its neighbours.
    votes = np.argmax([cv2.blur(values, (5, 5)) for values in by_class.values()], axis=0)
    return Corrected(total, np.array(list(by_class), np.uint8)[votes], is_taught=True)


def _of_field(context: Context, index: int) -> dict[int, Floats]:
    by_class = dict(field_correction.as_learned(context, index)) if context.learned else {}
    for classifier in _own_classifiers(context, Kind.FIELD):
        before = by_class or {OBJECT: coarse.coarse(context, index)}
        by_class = field_correction.after(context, index, before, classifier)
    if not by_class:
        return by_class
    total = of_any_class(by_class)
    width = kinds.detail_width(context, index) if keeps_prior(context, Kind.FIELD) else 0
    is_speck = stages.field_size.specks(total >= 0.5, width)
    return {number: np.where(is_speck, 0.3 * one, one) for number, one in by_class.items()}


def _of_photo(context: Context, index: int) -> dict[int, Floats]:
    """The stroke head knows photos best, so a classifier counts only as far as the prior fails."""
    by_class = photo_correction.correct(context, index, classes(context))
    earlier = context.learned.classifiers if context.learned else ()
    for classifier in (*earlier, *_own_classifiers(context, Kind.PHOTO)):
        prior = coarse.unless_stranger(context, index)
        found = descriptions.classify(context, index, classifier, prior)
        share = 1 - classifier.trust
        by_class = {n: (1 - share) * p + share * found.get(n, 0) for n, p in by_class.items()}
    return by_class


def _needs_classifier(context: Context, kind: Kind) -> bool:
    if not examples.chosen(context, kind):
        return False
    return kind is Kind.FIELD or examples.verdict(context, kind).trust < 0.8


def _own_classifiers(context: Context, kind: Kind) -> list[Classifier]:
    if not _needs_classifier(context, kind) or (context.quick and kind is Kind.PHOTO):
        return []
    classifier = teaching.classifier(context, kind, classes(context))
    return [classifier] if classifier else []


@group_step("strokes")
def _support(context: Context, kind: Kind) -> "stages.restraint.Support":
    chosen = examples.chosen(context, kind)
    return stages.restraint.support([examples.as_drawn(context, index) for index in chosen])


def _neighbouring_examples(context: Context, index: int) -> list[tuple[int, int]]:
    """Return the examples a few planes away along T or Z and their distances, nearest last."""
    member, found = context.group[index], []
    if member.volume is None:
        return []
    for other in examples.chosen(context, routing.kind_of(context, index)):
        if context.group[other].volume is member.volume and member.place:
            steps = np.abs(np.subtract(member.place, context.group[other].place))
            is_ordered = [axis in "TZ" for axis in member.volume.lead_axes]
            if 0 < steps.sum() == steps[is_ordered].sum() <= stages.carrying.REACH:
                found.append((other, int(steps.sum())))
    return sorted(found, key=lambda pair: (-pair[1], pair[0]))[-2:]


@image_step("strokes")
def _mistakes(context: Context, index: int) -> Bytes:
    """Return what an example says against the prior."""
    example = examples.example(context, index)
    return stages.carrying.mistakes(example.labels, example.prior)


@lru_cache(maxsize=4096)
def _further_classes(marks: Packed) -> frozenset[int]:
    return further_classes(marks.unpack())
