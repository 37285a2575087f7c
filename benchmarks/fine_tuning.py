"""Fine-tune on a group's first four masks by `coseg train`, and score its other images.

Usage: python benchmarks/fine_tuning.py GROUP...
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import fmean

from common import print_table

from napari_coseg import cosegment
from napari_coseg.evaluation.datasets import find_groups, read_truth
from napari_coseg.evaluation.scores import iou


def measure(group, scratch):
    for kind, paths in (("images", group.images), ("masks", group.truths)):
        (scratch / kind).mkdir()
        for path in paths[:4]:
            shutil.copy(path, scratch / kind)
    model, start = scratch / "tuned.safetensors", time.perf_counter()
    command = [sys.executable, "-m", "napari_coseg", "train", scratch, "-o", model]
    environment = os.environ | {"COSEG_CACHE": str(scratch / "cache")}
    subprocess.run(command, check=True, env=environment, stdout=subprocess.DEVNULL)
    seconds = time.perf_counter() - start

    def score(name):
        masks = cosegment(group.images, model=name).masks[4:]
        return fmean(map(iou, masks, map(read_truth, group.truths[4:])))

    models = {"The default": None, "fusion-dino": "fusion-dino", "Fine-tuned": model}
    return {row: score(name) for row, name in models.items()} | {"Seconds to train": seconds}


if __name__ == "__main__":
    columns = {}
    for folder in sys.argv[1:]:
        (group,) = find_groups(Path(folder))
        with tempfile.TemporaryDirectory() as scratch:
            columns[group.name] = measure(group, Path(scratch))
    print_table(columns)
