"""How many strangers come out empty, and how many members.

Usage: python benchmarks/strangers.py DATASET [UNRELATED]

Each group gets one image of the other groups for every five of its own. UNRELATED is a folder of
images that have nothing in common, taken as one group.
"""

import random
import sys
from pathlib import Path
from statistics import fmean

from napari_coseg import cosegment
from napari_coseg.evaluation.datasets import find_groups, read_truth
from napari_coseg.evaluation.scores import iou

if __name__ == "__main__":
    groups = find_groups(Path(sys.argv[1]))
    for seed in range(3):
        members, strangers, scores = [], [], []
        for group in groups:
            count = len(group.images)
            others = [image for other in groups if other is not group for image in other.images]
            masks = cosegment(group.images + random.Random(seed).sample(others, count // 5)).masks
            members += [not mask.any() for mask in masks[:count]]
            strangers += [not mask.any() for mask in masks[count:]]
            scores.append(fmean(map(iou, masks, map(read_truth, group.truths))))
        print(
            f"Seed {seed}: empty are {sum(strangers)} of {len(strangers)} strangers and "
            f"{sum(members)} of {len(members)} members; the members' IoU is {fmean(scores):.1f}",
            flush=True,
        )
    for folder in sys.argv[2:]:
        result = cosegment(folder)
        empty = sum(not mask.any() for mask in result.masks)
        print(f"Unrelated: {empty} of {len(result.masks)} empty; called mixed: {result.mixed}")
