"""IoU of the default, and of the default with each part changed in turn.

Usage: python benchmarks/ablation.py DATASET...
"""

import sys
from pathlib import Path

from common import print_table, score_variants

from napari_coseg.settings import OPTIONS, PRESETS, Settings

VARIANTS = {
    "**Default**": {},
    "Each image alone": {"saliency.use_group": False},
    "`--method network`, which is fusion-dino": {"masks.method": "network"},
    "Without motion": {"saliency.use_motion": False},
    "Without refinement": {"refine.method": "none"},
    "Without emptying strangers": {"masks.empty_strangers": False},
    "`--method mvsgc`": {"masks.method": "mvsgc"},
    **{
        f"`--preset {name}`": {key: PRESETS[name][key] for key in OPTIONS}
        for name in ("fast", "best")
    },
}

if __name__ == "__main__":
    columns = {}
    for dataset in map(Path, sys.argv[1:]):
        scores = score_variants(dataset, Settings(), VARIANTS)
        columns[dataset.name] = {name: score.iou for name, score in scores.items()}
    print_table(columns)
