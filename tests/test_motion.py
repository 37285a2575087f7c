import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from skimage import data
from torch.nn import functional as F

from napari_coseg import cosegment
from napari_coseg.arrays import resize
from napari_coseg.evaluation.scores import iou
from napari_coseg.models import change
from napari_coseg.models.sizes import DETAIL, KEY

PLACES = [(15, 10), (130, 40), (60, 80), (140, 130), (20, 170), (120, 200), (70, 230), (10, 90)]


def frames(pan):
    """A horse that moves through a scene in which a far more salient cup stands."""
    scene = resize(data.coffee(), (240, 320 + 8 * pan))
    horse = resize(~data.horse(), (82, 90), labels=True)
    fur = resize(data.chelsea(), (82, 90)) // 2 + np.uint8([0, 40, 110])
    images, truths = [], []
    for number, (top, left) in enumerate(PLACES):
        image = scene[:, number * pan : number * pan + 320].copy()
        truth = np.zeros((240, 320), bool)
        truth[top : top + 82, left : left + 90] = horse
        image[truth] = fur[horse]
        images.append(image)
        truths.append(truth)
    return images, truths


@pytest.mark.parametrize("pan", [0, 8])
def test_what_moves_is_masked_and_what_stands_is_not(pan):
    images, truths = frames(pan)
    assert np.mean(list(map(iou, cosegment(images).masks, truths))) > 70


def test_the_order_of_the_frames_does_not_matter():
    images, _ = frames(0)
    forwards, backwards = cosegment(images).masks, cosegment(images[::-1]).masks
    assert all(map(np.array_equal, forwards, list(backwards)[::-1]))


def test_where_only_the_camera_moves_the_subject_stays(photos):
    views = [photos[0][n : n + 180, 3 * n : 3 * n + 250].copy() for n in range(0, 15, 3)]
    alone = cosegment(views, set={"saliency.use_group": False}).masks
    assert min(map(iou, cosegment(views).masks, alone)) > 80


def sketch(keys):
    colours = F.interpolate(keys[..., :3].movedim(3, 1).sigmoid(), scale_factor=DETAIL)
    return change.Sketch(colours, F.normalize(keys, dim=-1))


@given(st.integers(-3, 3), st.integers(-3, 3), st.integers(0, 99))
def test_after_any_pan_only_what_has_moved_misfits(down, across, seed):
    generator = torch.Generator().manual_seed(seed)
    scene = torch.randn(1, 20, 24, KEY, generator=generator)
    own = scene[:, 3:17, 3:21].clone()
    other = scene[:, 3 + down : 17 + down, 3 + across : 21 + across]
    own[:, 6:8, 8:10] = torch.randn(2, 2, KEY, generator=generator)
    others = change.Sketch(*(part[:, None] for part in sketch(other)))
    found = change.measure(sketch(own), torch.zeros(1, 14 * 18), others, torch.ones(1, 1))
    is_changed = found.coarse[0, 3] < 0.5  # The similarity once the pan is undone.
    assert is_changed[6:8, 8:10].all() and is_changed[3:-3, 3:-3].sum() == 4


def test_an_image_without_usable_frames_has_no_measures():
    own = sketch(torch.randn(1, 5, 6, KEY))
    others = change.Sketch(*(part[:, None] for part in own))
    found = change.measure(own, torch.zeros(1, 30), others, torch.zeros(1, 1))
    assert not found.fine.any() and not found.coarse.any()
