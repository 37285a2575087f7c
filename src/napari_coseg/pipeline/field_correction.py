"""Mask a field as another group has learned to."""

from collections.abc import Mapping

import numpy as np

from napari_coseg import stages
from napari_coseg.arrays import Floats, resize, shape_of
from napari_coseg.document.labels import OBJECT, of_any_class
from napari_coseg.document.learned import Classifier, LearnedField
from napari_coseg.pipeline import coarse, descriptions, features, fields
from napari_coseg.pipeline.context import Context, image_step


@image_step("masks")
def as_learned(context: Context, index: int) -> Mapping[int, Floats]:
    """Return a field's probability of each class, at the size of detail."""
    learned, by_class = context.learned, {OBJECT: coarse.coarse(context, index)}
    assert isinstance(learned, LearnedField)
    if learned.weights:
        normalised, width = fields.normalised(context, index), fields.object_width(context, index)
        patches = stages.linear_correction.patches_for(shape_of(normalised), width)
        deep = features.of_image(context, index, patches)[:, :, -1]
        by_class = stages.linear_correction.correct(
            normalised, deep, by_class[OBJECT], learned.weights
        )
    for classifier in learned.classifiers:
        by_class = after(context, index, by_class, classifier)
    shape = shape_of(fields.detail_image(context, index))
    return {number: resize(one, shape) for number, one in by_class.items()}


def after(
    context: Context, index: int, before: Mapping[int, Floats], classifier: Classifier
) -> dict[int, Floats]:
    """Apply a classifier on top of earlier ones, whose further classes keep their pixels."""
    total = of_any_class(before).clip(0, 1)
    by_class = descriptions.classify(context, index, classifier, total)
    prior = resize(total, shape_of(by_class[OBJECT]))
    by_class = stages.restraint.within_reason(prior, by_class, classifier.prior_error)
    unnamed = by_class[OBJECT]
    for number in before.keys() - {OBJECT}:
        share = resize(before[number] / np.maximum(total, 1e-3), shape_of(unnamed)).clip(0, 1)
        by_class[number] = by_class.get(number, 0) + share * unnamed
        by_class[OBJECT] = by_class[OBJECT] - share * unnamed
    return by_class
