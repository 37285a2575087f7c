import numpy as np
import pytest
import torch

from napari_coseg.models.edge_net import EdgeNet
from napari_coseg.models.loading import load
from napari_coseg.models.saliency_head import SaliencyHead
from napari_coseg.models.stroke_head import StrokeHead
from napari_coseg.training import mistakes
from napari_coseg.training.__main__ import main


@pytest.mark.parametrize(
    ("recipe", "networks"),
    [
        ("default", {"saliency-head": SaliencyHead, "edge-net": EdgeNet}),
        ("strokes", {"stroke-head": StrokeHead}),
    ],
)
def test_a_recipe_writes_weights_that_load(tmp_path, dataset, recipe, networks):
    main(recipe, [dataset], tmp_path / "out", steps=2, images=4)
    for name, build in networks.items():
        network = load(build, tmp_path / "out" / f"{name}.safetensors")
        assert all(parameter.isfinite().all() for parameter in network.parameters())


@pytest.mark.parametrize("seed", range(5))
def test_made_up_strokes_tell_the_truth(discs, seed):
    torch.manual_seed(seed)
    wanted = torch.from_numpy(np.float32(discs[1])).expand(8, -1, -1, -1)
    strokes, _ = mistakes.draw_strokes(wanted.roll(25, 3), wanted)
    background, foreground = strokes.unbind(2)
    assert background.any() and foreground.any()
    assert not (background * wanted).any() and not (foreground * (1 - wanted)).any()
