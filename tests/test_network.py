import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from napari_coseg import cosegment, stages
from napari_coseg.evaluation.scores import iou
from napari_coseg.models.fusion_vgg import FusionVGG


def layers(module):
    """Each convolution as (outputs, kernel, dilation, padding)."""
    kinds = nn.Conv2d | nn.ConvTranspose2d
    found = [layer for layer in module.modules() if isinstance(layer, kinds)]
    return [(x.out_channels, x.kernel_size[0], x.dilation[0], x.padding[0]) for x in found]


def test_the_layers_are_those_of_tables_1_to_3():
    with torch.device("meta"):
        network = FusionVGG()
    plain = [(outputs, 3, 1, 1) for outputs in (64, 64, 128, 128, *[256] * 7)]
    assert layers(network.vgg) == [*plain, (256, 3, 2, 2), (256, 3, 5, 5)]
    pools = [(x.kernel_size, x.stride, x.padding) for x in (stage[0] for stage in network.vgg[1:])]
    assert pools == [(2, 2, 0), (2, 2, 0), (3, 1, 1), (3, 1, 1)]
    for scale, dilation in zip(network.scales, (2, 4, 8, 16), strict=True):
        fusion = [(256, 1, 1, 0)] * 3 + [(256, 3, 1, 1), (256, 2, 1, 0)]
        assert layers(scale) == [(64, 3, dilation, dilation)] * 5 + fusion
    ending = [(128, 3, 1, 1), (128, 2, 1, 0), (64, 3, 1, 1), (32, 3, 1, 1), (2, 3, 1, 1)]
    assert layers(network.predict) == ending


@pytest.mark.parametrize("count", [1, 2, 4])
def test_the_published_preset_needs_no_download_and_no_order(discs, no_models, count):
    images, truths = (part[:count] for part in discs)
    masks = list(cosegment(images, preset="li2019").masks)
    assert min(map(iou, masks, truths)) > 90
    np.testing.assert_array_equal(masks, cosegment(images[::-1], preset="li2019").masks[::-1])


def test_the_network_can_be_the_prior_of_mvsgc(photos, no_models):
    values = {"saliency.prior": "network", "saliency.model": "fusion-vgg", "views.use": "lab"}
    clustered = cosegment(photos, method="mvsgc", set=values).masks[0]
    assert 70 < iou(clustered, cosegment(photos, method="network", set=values).masks[0]) < 100


@given(st.integers(1, 40), st.integers(2, 40), st.integers(0, 99))
def test_grabcut_takes_any_mask_that_has_both_sides(height, width, seed):
    rng = np.random.default_rng(seed)
    image = rng.integers(0, rng.choice([1, 256]), (height, width, 3), np.uint8)
    probability = rng.random((height, width), np.float32) ** 8
    probability[0, :2] = 0, 1
    assert set(np.unique(stages.grabcut.cut(image, probability))) <= {0, 1}


def test_partners_are_chosen_by_colour(discs):
    (image, other, *_), (truth, other_truth, *_) = discs
    own, like = map(stages.grabcut.palette, (image, other), (truth * 1.0, other_truth * 1.0))
    assert stages.grabcut.choose_partners(own, [255 - like] * 4 + [like])[0] is like
