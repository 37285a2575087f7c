"""What this machine can compute with, found without importing torch."""

import os
import shutil
from functools import cache

import cv2


@cache
def cores() -> int:
    """Return how many threads to compute on: OMP_NUM_THREADS, or the cores that we may use."""
    named = os.environ.get("OMP_NUM_THREADS", "")
    return int(named) if named.isdecimal() and int(named) else cv2.getNumberOfCPUs()


def may_use_cuda() -> bool:
    """Say whether it is worth importing torch to ask it for an NVIDIA card."""
    wanted = os.environ.get("COSEG_DEVICE")
    return wanted != "cpu" if wanted else shutil.which("nvidia-smi") is not None
