"""Score masks against the truth, as the co-segmentation papers do."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from napari_coseg.arrays import Bools, shape_of
from napari_coseg.evaluation.datasets import LabelledGroup, check_size, read_truth
from napari_coseg.pipeline import Pipeline


@dataclass(frozen=True)
class Score:
    """Percentages, each a mean over images."""

    iou: float
    accuracy: float
    """The share of pixels labelled rightly, which the papers call Pre."""
    images: int


def iou(mask: Bools, truth: Bools) -> float:
    """Return intersection over union in percent. An empty mask on an empty truth scores 100."""
    union = np.count_nonzero(mask | truth)
    return 100 * np.count_nonzero(mask & truth) / union if union else 100.0


def score_group(
    pipeline: Pipeline, labelled: LabelledGroup, mask_of: Callable[[int], Bools] | None = None
) -> Score:
    """Score each readable image at full size: the pipeline's masks, or those of `mask_of`."""
    rows = []
    for index in pipeline.run():
        mask = mask_of(index) if mask_of else pipeline.refined(index) >= 128
        truth = read_truth(labelled.truths[index])
        check_size(str(labelled.truths[index]), shape_of(truth), shape_of(mask))
        rows.append((iou(mask, truth), 100 * np.mean(mask == truth)))
    return Score(*np.mean(rows, axis=0).tolist(), len(rows))  # type: ignore[call-arg]


def mean_of(groups: list[Score]) -> Score:
    """Average over groups, each counting once whatever its size."""
    return Score(
        float(np.mean([score.iou for score in groups])),
        float(np.mean([score.accuracy for score in groups])),
        sum(score.images for score in groups),
    )
