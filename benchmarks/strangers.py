"""How many strangers are emptied or flagged, and how many members.

Usage: python benchmarks/strangers.py DATASET [UNRELATED]

Each group gets one image of the other groups for every five of its own. The draws are masked as
they are, after saving every image again, and without the first image. Then twelve of each group get
three images of another, which should keep their object. UNRELATED is a folder of images that have
nothing in common, taken in groups of eight.
"""

import io
import random
import sys
from pathlib import Path

import numpy as np
from common import print_table
from PIL import Image

from napari_coseg import cosegment
from napari_coseg.evaluation.datasets import find_groups
from napari_coseg.io.readers import image_files


def saved_again(path):
    Image.open(path).convert("RGB").save(file := io.BytesIO(), "JPEG", quality=85)
    return np.asarray(Image.open(file))


def shares(cases):
    """Return the percentages for pairs of lists: a group's members, and its other images."""
    members, others = [], []
    for own, foreign in cases:
        result = cosegment(own + foreign)
        verdicts = list(zip(result.strangers, result.suspects, strict=True))
        members += verdicts[: len(own)]
        others += verdicts[len(own) :]
    found = {}
    for name, verdicts in (("Others", others), ("Members", members)):
        if verdicts:
            found[f"{name} emptied"], found[f"{name} flagged"] = 100 * np.mean(verdicts, 0)
    return found


def draws(groups, seed):
    for group in groups:
        others = [image for other in groups if other is not group for image in other]
        yield group, random.Random(seed).sample(others, len(group) // 5)


if __name__ == "__main__":
    groups = [group.images for group in find_groups(Path(sys.argv[1]))]
    again = [[list(map(saved_again, part)) for part in pair] for pair in draws(groups, 1)]
    rows = {
        "One stranger for five members": shares(draws(groups, 0)),
        "Another draw, saved again": shares(again),
        "Another draw, less one image": shares((own[1:], rest) for own, rest in draws(groups, 2)),
        "Three of a kind among twelve": shares(
            (group[:12], groups[number - 1][:3]) for number, group in enumerate(groups)
        ),
    }
    for folder in sys.argv[2:]:
        files = image_files(Path(folder))[:200]
        rows["Unrelated"] = shares((files[n : n + 8], []) for n in range(0, len(files), 8))
    titles = next(iter(rows.values()))
    print_table({t: {name: row[t] for name, row in rows.items() if t in row} for t in titles})
