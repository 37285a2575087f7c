"""The error of hard and of soft alpha against true alpha, and the time for a large photo.

Usage: python benchmarks/cutouts.py DATA [--bands PIXELS...]

DATA holds input_training_lowres/ and gt_training_lowres/ of alphamatting.com (Rhemann et al. 2009).
"Refined" masks are the true alpha shrunk to a coarse guess, then refined and enlarged as in a run.
"Exact" masks are the true alpha cut at one half, as a careful user would paint them.
"""

import argparse
import time
import tracemalloc
from pathlib import Path

import numpy as np
from common import print_table

from napari_coseg.arrays import resize, shrunk
from napari_coseg.images.group import WORKING_PIXELS
from napari_coseg.io.decoding import read_image, read_values
from napari_coseg.io.readers import image_files
from napari_coseg.stages import enlargement, refinement
from napari_coseg.stages.matting import matte

COARSE_PIXELS = 7_000
LARGE = (4000, 6000)


def refined_mask(image, alpha):
    small = resize(image, shrunk(alpha.shape, WORKING_PIXELS))
    probability = refinement.refine(small, resize(alpha, shrunk(alpha.shape, COARSE_PIXELS)))
    return enlargement.enlarge(probability, image) > 0.5


def errors(images, alphas, masks, band):
    """Return each photo's sums of absolute and of squared differences, in thousands."""
    sums = []
    for image, alpha, mask in zip(images, alphas, masks, strict=True):
        difference = matte(image, mask, band=band)[..., 3] / 255 - alpha
        sums.append([np.abs(difference).sum(), np.square(difference).sum()])
    return np.array(sums) / 1000


def score(images, alphas, masks, bands):
    variants = {"Hard": 0, "Soft": None, **{f"Soft, band of {band}": band for band in bands}}
    found = {name: errors(images, alphas, masks, band) for name, band in variants.items()}
    hard_sad = found["Hard"][:, 0]
    return {
        "SAD": {name: sums[:, 0].mean() for name, sums in found.items()},
        "SSD": {name: sums[:, 1].mean() for name, sums in found.items()},
        "Photos with less SAD": {name: sum(sums[:, 0] < hard_sad) for name, sums in found.items()},
    }


def time_large(image, alpha):
    """Return the seconds and the peak megabytes of arrays to matte a photo at 24 megapixels."""
    grain = np.random.default_rng(0).integers(0, 8, (*LARGE, 3), np.uint8)
    large = np.minimum(resize(image, LARGE), 248) + grain
    mask = refined_mask(large, alpha)
    start = time.perf_counter()
    matte(large, mask)
    seconds = time.perf_counter() - start
    tracemalloc.start()
    matte(large, mask)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--bands", type=int, nargs="*", default=[])
    arguments = parser.parse_args()
    paths = image_files(arguments.data / "input_training_lowres")
    images = [read_image(path) for path in paths]
    truths = (arguments.data / "gt_training_lowres" / path.name for path in paths)
    alphas = [read_values(truth) / np.float32(255) for truth in truths]
    kinds = {
        "Refined": list(map(refined_mask, images, alphas)),
        "Exact": [alpha > 0.5 for alpha in alphas],
    }
    for kind, masks in kinds.items():
        print(f"\n{kind} masks, {len(masks)} photos")
        print_table(score(images, alphas, masks, arguments.bands), digits=2)
    print()
    for path, image, alpha in list(zip(paths, images, alphas, strict=True))[:4]:
        seconds, megabytes = time_large(image, alpha)
        print(f"{path.stem} at 24 megapixels: {seconds:.1f} s, {megabytes:.0f} MB", flush=True)


if __name__ == "__main__":
    main()
