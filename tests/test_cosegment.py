from dataclasses import replace

import numpy as np
import pytest
from skimage import data

from napari_coseg import CosegError, Settings, cosegment
from napari_coseg.api import prepare
from napari_coseg.arrays import Packed, resize
from napari_coseg.document.annotations import Overrides
from napari_coseg.evaluation.scores import iou
from napari_coseg.pipeline import clustering
from napari_coseg.pipeline.memo import Memo

NO_DOWNLOAD = {"saliency.prior": "classical", "views.use": "sift,texton,lab"}


def test_finds_the_motorcycle(photos):
    result = cosegment(photos)
    for photo, mask, probability in zip(photos, result.masks, result.probabilities, strict=True):
        assert mask.shape == photo.shape[:2]
        assert mask.dtype == bool
        np.testing.assert_array_equal(mask, probability > 0.5)
    tank, engine, floor, shelf = result.masks[0][[80, 125, 190, 15], [165, 155, 40, 230]]
    assert (tank, engine, floor, shelf) == (True, True, False, False)
    assert all(0.7 < confidence <= 1 for confidence in result.confidences)


def test_the_group_drops_what_only_one_image_has(photos):
    cat = resize(data.chelsea()[:, 60:400], (200, 226))
    both = np.hstack([photos[0], cat])
    alone = cosegment([both, cat, cat[:, ::-1], cat[20:]]).masks[0]
    among_motorcycles = cosegment([both, *photos[1:], photos[0][:, ::-1]]).masks[0]
    assert alone[:, 296:].mean() > 0.5 > 0.05 > alone[:, :296].mean()
    assert among_motorcycles[:, :296].mean() > 0.2 > 0.05 > among_motorcycles[:, 296:].mean()


def test_order_and_kind_of_input_do_not_matter(photos, folder):
    from_folder, backwards = cosegment(folder), cosegment(photos[::-1], no_cache=True)
    assert from_folder.names == ["a1.png", "a2.png", "a10.png"]
    for one, other in zip(from_folder.probabilities, backwards.probabilities[::-1], strict=True):
        np.testing.assert_array_equal(one, other)


def test_a_group_of_one_works(photos):
    assert iou(cosegment(photos[:1]).masks[0], cosegment(photos).masks[0]) > 70


def test_a_large_image_gets_a_mask_of_its_own_size(discs):
    images, truths = discs
    mask = cosegment([resize(images[0], (1200, 1600)), *images[1:]]).masks[0]
    assert iou(mask, resize(truths[0], (1200, 1600), labels=True)) > 94


@pytest.mark.parametrize("prior", ["learned", "classical"])
@pytest.mark.parametrize("thresholds", ["fixed", "adaptive"])
def test_flat_or_merely_noisy_images_give_empty_masks(prior, thresholds):
    stack = np.stack([np.full((50, 70), level, np.uint8) for level in (0, 128, 255)])
    stack[1] += np.random.default_rng(0).integers(0, 60, (50, 70), np.uint8)
    values = {"saliency.prior": prior, "side.thresholds": thresholds, "masks.method": "mvsgc"}
    result = cosegment(stack, set=values)
    assert not np.any(list(result.masks))
    assert np.isfinite(result.confidences).all()


@pytest.mark.parametrize("shape", [(1, 1), (2, 300), (300, 5), (17, 33)])
@pytest.mark.parametrize("values", [{}, NO_DOWNLOAD])
def test_odd_shapes_work(shape, values):
    image = np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)
    assert cosegment([image], set=values).masks[0].shape == shape


def test_a_broken_file_costs_no_other_mask(folder):
    whole = cosegment(folder)
    (folder / "a3.png").write_bytes((folder / "a1.png").read_bytes()[:5000])
    with pytest.warns(UserWarning, match="a3.png"):
        result = cosegment(folder)
    assert list(result.failures) == [2]
    assert result.masks[2] is None
    np.testing.assert_array_equal(result.masks[3], whole.masks[2])


@pytest.mark.parametrize(
    ("images", "message"),
    [
        ([], "no images"),
        (np.zeros((40, 50, 3)), "Put a single image in a list"),
        ([np.zeros((3, 40, 50))], "Image 0 has shape"),
        ("no/such/file.jpg", "No such file"),
    ],
)
def test_bad_input_names_its_cause(images, message):
    with pytest.raises(CosegError, match=message):
        cosegment(images)


@pytest.mark.parametrize("refine", ["none", "crf", "edges"])
def test_classical_saliency_needs_no_download(discs, no_models, refine):
    images, truths = discs
    result = cosegment(images, method="mvsgc", refine=refine, set=NO_DOWNLOAD)
    assert min(map(iou, result.masks, truths)) > 90


def test_the_published_preset(discs):
    images, truths = discs
    result = cosegment(images, preset="tao2019", backbone="resnet18")
    assert min(map(iou, result.masks, truths)) > 90


def test_the_backbone_runs_once_an_image_and_the_cache_saves_even_that(
    photos, backbone_runs, monkeypatch, tmp_path
):
    monkeypatch.setenv("COSEG_CACHE", str(tmp_path))
    cosegment(photos, no_cache=True)
    assert (len(backbone_runs), list(tmp_path.iterdir())) == (3, [])
    cosegment(photos)
    cosegment(photos, set={"mvsgc.lam": 3})
    assert len(backbone_runs) == 6


def test_lambda_changes_the_masks_and_gamma_the_weights(photos, backbone_runs):
    base = prepare(photos, Settings().changed({"masks.method": "mvsgc"}), no_cache=True)
    free = replace(base, settings=base.settings.changed({"mvsgc.lam": 0}))
    sharp = replace(base, settings=base.settings.changed({"mvsgc.gamma": 1.05}))
    assert iou(base.coarse(0) > 0.5, free.coarse(0) > 0.5) < 98
    assert base.clustering().weights.max() < 0.55 < 0.8 < sharp.clustering().weights.max()
    assert free.saliency(0) is base.saliency(0)
    assert len(backbone_runs) == 3


def test_a_group_beyond_the_sample_and_the_memory_gets_the_same_masks(discs, monkeypatch):
    monkeypatch.setattr(clustering, "EXACT_SUPERPIXELS", 400)
    roomy = prepare(discs[0], Settings().changed({"masks.method": "mvsgc"}))
    cramped = replace(roomy, memo=Memo(megabytes=1))
    assert len(clustering.points(roomy)[1]) < 800
    for index, truth in enumerate(discs[1]):
        np.testing.assert_array_equal(roomy.refined(index), cramped.refined(index))
        assert iou(roomy.refined(index) >= 128, truth) > 90


def with_prior(images, level):
    prior = Packed.of(np.full((120, 160), level, np.uint8))
    pipeline = prepare(images, Settings().changed({"side.thresholds": "adaptive"}))
    return replace(pipeline, overrides=Overrides(saliency=dict.fromkeys(range(len(images)), prior)))


def test_an_object_may_fill_the_frame(discs):
    assert (with_prior(discs[0], 255).refined(0) >= 128).all()


def test_a_prior_without_foreground_is_refused(discs):
    with pytest.raises(CosegError, match="prior has no foreground"):
        with_prior(discs[0], 0).refined(0)


def test_depth_of_either_polarity_drops_the_far_twin(discs):
    images, truths = discs
    y, x = np.indices((120, 160))
    far_twin = np.hypot(y - 60, x - 22) < 9
    twins = [np.where(far_twin[..., None], np.uint8([210, 50, 40]), image) for image in images]
    millimetres = [np.where(truth, 700, np.linspace(4000, 3000, 160)) for truth in truths]
    still = {"saliency.use_motion": False}  # The twin stands in one place.
    assert cosegment(twins, set=still).masks[3][far_twin].mean() > 0.8
    for depth in (np.uint16(millimetres), 1 / np.array(millimetres)):
        mask = cosegment(twins, depth=depth, set=still).masks[3]
        assert not mask[far_twin].any()
        assert iou(mask, truths[3]) > 90


def test_depth_of_the_wrong_size_is_refused(photos):
    with pytest.raises(CosegError, match=r"depth map of 1 has shape \(5, 5\)"):
        cosegment(photos, depth={1: np.ones((5, 5))})
