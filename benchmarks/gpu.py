"""Images a second from disk to disk on the device at hand, and how its masks agree with the CPU's.

Usage: python benchmarks/gpu.py FOLDER [COUNT]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import inputs
import numpy as np

from napari_coseg import Settings
from napari_coseg.api import prepare
from napari_coseg.batch.run_folder import write_run
from napari_coseg.evaluation.datasets import read_truth
from napari_coseg.evaluation.scores import iou

if __name__ == "__main__":
    folder, count = Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 1000
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        write_run(prepare(folder, Settings(), no_cache=True), scratch / "device")
        photos = inputs.photos(folder, count, scratch / "photos")
        start = time.perf_counter()
        write_run(prepare(photos, Settings(), no_cache=True), scratch / "many")
        print(f"{count / (time.perf_counter() - start):.0f} images a second", flush=True)
        command = "-m", "napari_coseg", "run", folder, "-o", scratch / "cpu", "--no-cache"
        on_cpu = os.environ | {"COSEG_DEVICE": "cpu"}
        subprocess.run([sys.executable, *command], env=on_cpu, check=True, capture_output=True)
        scores = [
            iou(read_truth(path), read_truth(scratch / "device/masks" / path.name))
            for path in (scratch / "cpu/masks").glob("*.png")
        ]
        print(f"IoU with the CPU's masks: mean {np.mean(scores):.1f}, least {min(scores):.1f}")
