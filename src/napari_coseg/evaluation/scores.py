"""Score masks against the truth, as the co-segmentation papers do."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from napari_coseg.arrays import Bools, Packed
from napari_coseg.evaluation.datasets import LabelledGroup
from napari_coseg.io.maps import read_target
from napari_coseg.io.mask_files import targets
from napari_coseg.pipeline.pipeline import Pipeline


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
    group = pipeline.group
    truths: dict[int, Packed] = {}
    truth_files = {
        image.parent.resolve() / image.name: truth
        for image, truth in zip(labelled.images, labelled.truths, strict=True)
    }
    for target in targets(group):
        source = group[target.indices[0]].path
        assert source is not None
        planes = read_target(truth_files[source], target, group, "mask")
        truths |= {index: Packed.of(values != 0) for index, values in planes}
    ious, accuracies = [], []
    for index in pipeline.run():
        mask = mask_of(index) if mask_of else pipeline.refined(index) >= 128
        truth = truths[index].unpack()
        ious.append(iou(mask, truth))
        accuracies.append(100 * np.mean(mask == truth))
    return Score(float(np.mean(ious)), float(np.mean(accuracies)), len(ious))


def mean_of(groups: list[Score]) -> Score:
    """Average over groups, each counting once whatever its size."""
    return Score(
        float(np.mean([score.iou for score in groups])),
        float(np.mean([score.accuracy for score in groups])),
        sum(score.images for score in groups),
    )
