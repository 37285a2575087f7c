import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import binary_dilation

from napari_coseg import CosegError, registry, stages
from napari_coseg.arrays import resize
from napari_coseg.document.labels import BACKGROUND, OBJECT, UNMARKED
from napari_coseg.evaluation.scores import iou
from napari_coseg.settings import Refine
from napari_coseg.stages.side_information import label, overrule

COLUMNS = np.tile(np.arange(10), (10, 1))


@given(st.integers(1, 60), st.integers(1, 60), st.integers(1, 500), st.integers(0, 99))
def test_superpixels_are_numbered_without_gaps(height, width, count, seed):
    image = np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)
    labels = stages.superpixels.segment(image, count=count)
    assert labels.shape == (height, width)
    np.testing.assert_array_equal(np.unique(labels), np.arange(labels.max() + 1))


def test_superpixels_follow_edges(discs):
    (image, *_), (truth, *_) = discs
    labels = stages.superpixels.segment(image, count=100)
    assert iou(stages.superpixels.means(truth.astype(np.float32), labels)[labels] > 0.5, truth) > 97


def test_fixed_thresholds_leave_the_middle_missing():
    side = label(COLUMNS.astype(np.float32) / 9, COLUMNS, thresholds=(0.3, 0.6))
    assert side.tolist() == [BACKGROUND] * 3 + [UNMARKED] * 3 + [OBJECT] * 4


def test_adaptive_thresholds_are_mean_and_mean_plus_deviation():
    side = label(COLUMNS.astype(np.float32) / 9, COLUMNS, thresholds=None)  # 0.5 and 0.82
    assert side.tolist() == [BACKGROUND] * 5 + [UNMARKED] * 3 + [OBJECT] * 2


def test_adaptive_thresholds_label_an_object_that_fills_most_of_the_image():
    side = label((COLUMNS > 1).astype(np.float32), COLUMNS, thresholds=None)
    assert side.tolist() == [BACKGROUND] * 2 + [OBJECT] * 8


@pytest.mark.parametrize(("level", "expected"), [(0.02, BACKGROUND), (0.97, OBJECT)])
def test_adaptive_thresholds_do_not_label_noise(level, expected):
    noise = np.random.default_rng(0).normal(level, 0.005, (10, 10)).astype(np.float32)
    assert (label(noise, COLUMNS, thresholds=None) == expected).all()


def test_one_painted_pixel_relabels_its_superpixel():
    paint = np.zeros((100, 100), np.uint8)
    paint[5, 35], paint[99, 99] = OBJECT + 1, UNMARKED + 1
    side = overrule(np.ones(10, np.uint8), COLUMNS, paint)
    assert side.tolist() == [1, 1, 1, 2, 1, 1, 1, 1, 1, 0]


@pytest.mark.parametrize("view", registry.VIEWS)
def test_bags_of_words_have_unit_rows(photos, view):
    descriptors = [registry.resolve(registry.VIEWS[view])(photo) for photo in photos]
    words = stages.views.vocabulary([stages.views.sample(d) for d in descriptors], words=300)
    labels = stages.superpixels.segment(photos[0], count=50)
    bags = stages.views.bag_of_words(descriptors[0], words, labels)
    assert 250 < len(words) <= 300
    assert bags.shape == (labels.max() + 1, len(words))
    np.testing.assert_allclose(np.linalg.norm(bags, axis=1), 1, rtol=1e-5)


def test_max_pool_takes_the_maximum_over_a_superpixel():
    features = np.array([[[1, 0], [0, 1], [0, 3]]], np.float16)
    pooled = stages.views.max_pool(features, np.array([[0, 0, 0, 0, 1, 1]]))
    np.testing.assert_allclose(pooled, [[0.5**0.5, 0.5**0.5], [0, 1]], rtol=1e-6)


@pytest.mark.parametrize(
    ("backbone", "layers"), [("dinov2-small", (4, 384)), ("resnet18", (1, 512))]
)
def test_features_keep_the_aspect(photos, backbone, layers):
    features = stages.features.extract(photos[0], backbone=backbone, patches=96)
    assert features.shape == (8, 12, *layers)
    assert features.std(dtype=float) > 0.01


def test_classical_saliency_finds_a_contrasting_object(discs):
    (image, *_), (truth, *_) = discs
    assert iou(stages.classical_saliency.detect(image) > 0.5, truth) > 90


@pytest.mark.parametrize("method", ["edges", "crf", "grabcut"])
def test_refiners_move_a_mask_onto_the_edge(discs, method):
    (image, *_), (truth, *_) = discs
    blurry = resize(resize(np.roll(truth, 4, 1).astype(np.float32), (12, 16)), (120, 160))
    refined = stages.refinement.refine(image, blurry, Refine(method=method))
    assert iou(blurry > 0.5, truth) < 88 < 95 < iou(refined > 0.5, truth)


def test_crf_without_its_extra_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "pydensecrf.densecrf", None)
    with pytest.raises(CosegError, match="pip install pydensecrf2"):
        stages.refinement.require("crf")


def test_enlarging_recovers_detail_that_only_the_full_image_has():
    y, x = np.mgrid[:400, :500]
    truth = x > 250 + 0.3 * y + 3 * np.sin(y / 1.5)
    full = np.where(truth[..., None], (220, 60, 40), (40, 90, 160)).astype(np.uint8)
    probability = resize(truth.astype(np.float32), (100, 125))
    sharp = stages.enlargement.enlarge(probability, full) >= 0.5
    plain = resize(probability, truth.shape) >= 0.5
    assert (sharp != truth).sum() < 0.5 * (plain != truth).sum()


@given(st.integers(1, 40), st.integers(1, 40), st.floats(1.3, 4), st.integers(0, 99))
def test_enlarging_moves_an_outline_only_a_little(height, width, growth, seed):
    rng = np.random.default_rng(seed)
    probability = np.float32(resize(rng.random((3, 3)), (height, width)) > 0.5)
    image = rng.integers(0, 255, (round(growth * height), round(growth * width), 3), np.uint8)
    plain = resize(probability, image.shape[:2]) > 0.5
    enlarged = stages.enlargement.enlarge(probability, image) > 0.5
    reach = np.ones((19, 19), bool)
    assert not (enlarged & ~binary_dilation(plain, reach)).any()
    assert not (~enlarged & ~binary_dilation(~plain, reach)).any()


@pytest.mark.parametrize("large_is_near", [False, True])
@pytest.mark.parametrize("hole", [0, np.nan])
def test_depth_suppresses_what_is_far_and_spares_holes(large_is_near, hole):
    millimetres = np.tile(np.linspace(3000, 4000, 60), (40, 1))
    millimetres[10:30, 5:25] = 800
    prior = np.zeros((40, 60), np.float32)
    prior[10:30, 5:25], prior[15:20, 50:55] = 1, 0.8
    depth = 1e6 / millimetres if large_is_near else millimetres
    depth[12:14, 8:10] = hole
    assert (stages.depth.lead(depth, prior) > 0) == large_is_near
    factor = stages.depth.depth_saliency(depth, prior, large_is_near=large_is_near)
    assert factor[10:30, 5:25].min() > 0.9
    assert factor[15:20, 50:55].max() < 0.1
