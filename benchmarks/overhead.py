"""What a whole image costs, from file to file, as a multiple of its backbone pass.

Usage: python benchmarks/overhead.py DATASET

Both are timed in the same run, on an empty feature cache, so a machine's drift cancels out.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from napari_coseg import Settings
from napari_coseg.api import prepare
from napari_coseg.evaluation.datasets import find_groups
from napari_coseg.io.run_folder import write_run
from napari_coseg.models.backbones import backbone


def measure(group):
    """Return the seconds of the whole run, and of the backbone within it."""
    network, ticks = backbone("dinov2-small"), []
    with (
        tempfile.TemporaryDirectory() as scratch,
        network.register_forward_pre_hook(lambda *_: ticks.append(-time.perf_counter())),
        network.register_forward_hook(lambda *_: ticks.append(time.perf_counter())),
    ):
        os.environ["COSEG_CACHE"], start = f"{scratch}/cache", time.perf_counter()
        write_run(prepare(group.images, Settings()), Path(scratch))
        return time.perf_counter() - start, sum(ticks)


if __name__ == "__main__":
    groups = find_groups(Path(sys.argv[1]))
    measure(min(groups, key=lambda group: len(group.images)))  # Loads the models.
    whole, bare = np.transpose([measure(group) for group in groups])
    images, ratios = sum(len(group.images) for group in groups), whole / bare
    print(f"{whole.sum() / images:.3f} s an image, {bare.sum() / images:.3f} s of it the backbone")
    print(
        f"Ratio {whole.sum() / bare.sum():.2f}; by group {ratios.min():.2f} to {ratios.max():.2f}"
    )
