from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional as F

from napari_coseg.training.data import head_scenes
from napari_coseg.training.data.bank import SIDE, Bank, boxes_of
from napari_coseg.training.data.further_objects import FurtherObjects
from napari_coseg.training.data.head_scenes import HeadScenes
from napari_coseg.training.data.layers import Placer, Scene
from napari_coseg.training.data.rendering import Renderer
from napari_coseg.training.data.sequences import Sequences

COUNT, SHAPE = 8, (45, 60)


@pytest.fixture(scope="module")
def bank():
    """Blue photos of a red subject each. All have a green further object, and no two a subject."""
    pixels = torch.zeros(COUNT, 4, SIDE, SIDE, dtype=torch.uint8)
    pixels[:, 2] = 255
    pixels[:, :, 100:350, 200:400] = torch.tensor([255, 0, 0, 255])[:, None, None]
    pixels[:, :, 180:280, 60:150] = torch.tensor([0, 255, 0, 0])[:, None, None]
    boxes, classes = boxes_of(pixels[:, 3] > 0).numpy(), np.arange(COUNT)
    embeddings = np.eye(COUNT, COUNT + 1, dtype=np.float32)
    return Bank(pixels, np.ones(COUNT), SIDE**2, boxes, classes, 0 * classes, embeddings, None)


@pytest.fixture(scope="module")
def further(bank):
    masks, kind = bank.pixels[:, 1] > 0, np.eye(COUNT + 1, dtype=np.float32)[[-1] * COUNT]
    bit = np.ones(COUNT, int)
    return FurtherObjects(masks.byte(), np.arange(COUNT), bit, boxes_of(masks).numpy(), kind)


@given(st.integers(0, 10**6))
@settings(max_examples=15)
def test_a_batch_depends_only_on_its_seed_and_what_is_common_is_salient(bank, further, seed):
    first, again = (HeadScenes(bank, further, seed).batch(1, 4, SHAPE) for _ in range(2))
    assert all(map(torch.equal, first, again))
    assert all(0 <= part.min() <= part.max() <= 1 + 1e-5 for part in first)
    assert (first.salient >= 0.59 * first.common).all()
    assert not first.common[first.member == 0].any()


def test_a_cluttered_group_shares_the_further_object_and_not_the_subjects(
    bank, further, monkeypatch
):
    monkeypatch.setattr(head_scenes, "SEQUENCES", 0)
    monkeypatch.setattr(head_scenes, "CLUTTER", 1)
    batch = HeadScenes(bank, further, 0).batch(1, 6, SHAPE)
    colour = (batch.images * batch.common).sum((0, 2, 3))
    assert batch.common.flatten(1).any(1).all() and colour[1] > 2 * colour[0]


@given(st.integers(0, 10**6), st.floats(-0.4, 0.4), st.floats(-0.4, 0.4))
@settings(max_examples=15)
def test_a_pasted_object_lands_where_it_is_laid(bank, seed, x, y):
    rng = np.random.default_rng(seed)
    placer = Placer(bank, rng, SHAPE[1] / SHAPE[0])
    layers = [
        replace(placer.crop(0, False), erased=True),
        placer.paste(1, 0.3, True, np.array([x, y])),
    ]
    batch = Renderer(bank, rng, SHAPE).render([Scene(layers)])
    places = F.affine_grid(torch.eye(2, 3)[None], [1, 1, *SHAPE], align_corners=True)[0]
    np.testing.assert_allclose(places[batch.common[0, 0] > 0.5].mean(0), (x, y), atol=0.05)
    assert torch.equal(batch.common, batch.salient)


@given(st.integers(0, 10**6), st.integers(3, 12))
def test_a_sequence_has_its_frames_and_no_shadow_first(bank, seed, size):
    placer = Placer(bank, np.random.default_rng(seed), 4 / 3)
    frames = Sequences(placer, size, lambda source: np.array([source])).frames()
    assert len(frames) == size and not any(frame.layers[0].shadow for frame in frames)
    assert all(np.isfinite(layer.warp).all() for frame in frames for layer in frame.layers)
