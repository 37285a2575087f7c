"""IoU of the default, and of the default with each part changed in turn.

Usage: python benchmarks/ablation.py DATASET...
"""

import sys
from pathlib import Path

from common import print_table, score_variants

from napari_coseg import Settings

VARIANTS = {
    "**Default**": {},
    "Without MvSGC (the refined prior)": {"masks.share": 0},
    "Each image alone": {"masks.share": 0, "saliency.use_group": False},
    "Without refinement": {"refine.method": "none"},
    "MvSGC alone, refined": {"masks.method": "mvsgc"},
}

if __name__ == "__main__":
    columns = {}
    for dataset in map(Path, sys.argv[1:]):
        scores = score_variants(dataset, Settings(), VARIANTS)
        columns[dataset.name] = {name: score.iou for name, score in scores.items()}
    print_table(columns)
