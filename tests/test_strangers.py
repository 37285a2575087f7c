import csv

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from skimage import data

from napari_coseg import cosegment, stages
from napari_coseg.arrays import resize
from napari_coseg.evaluation.scores import iou
from napari_coseg.models.commonness import Summary
from napari_coseg.models.sizes import EMBEDDING


def test_a_stranger_is_emptied_and_spoils_nothing(with_stranger):
    result, members = cosegment(with_stranger), cosegment(with_stranger[:-1])
    assert result.strangers == [False] * 6 + [True]
    assert not result.masks[-1].any() and not result.mixed
    assert min(map(iou, result.masks, members.masks)) > 90
    assert cosegment(with_stranger, set={"masks.empty_strangers": False}).masks[-1].mean() > 0.1


@pytest.mark.parametrize("members", [1, 2])
def test_a_small_group_has_no_strangers(with_stranger, members):
    assert all(mask.any() for mask in cosegment(with_stranger[-1 - members :]).masks)


@pytest.mark.parametrize(("number", "restored"), [(1, False), (2, True)])
def test_only_an_object_stroke_restores_a_stranger(with_stranger, number, restored):
    strokes = np.zeros(with_stranger[-1].shape[:2], np.uint8)
    strokes[100:103, 100:120] = number
    assert (cosegment(with_stranger, {6: strokes}).masks[-1].mean() > 0.1) == restored


def test_the_table_flags_a_stranger(coseg, stranger_folder, tmp_path):
    status, output, _ = coseg("run", stranger_folder, "-o", tmp_path / "out")
    rows = list(csv.DictReader((tmp_path / "out" / "images.csv").read_text().splitlines()))
    assert [row["absent"] for row in rows] == ["false"] * 6 + ["true"]
    assert (status, rows[-1]["note"][:8], "1 seemed to lack" in output) == (0, "stranger", True)


def test_unrelated_images_keep_their_objects_and_the_run_says_so(coseg, with_stranger, tmp_path):
    others = [resize(image(), (200, 260)) for image in (data.coffee, data.astronaut, data.rocket)]
    for number, image in enumerate([*with_stranger[-2:], *others]):
        Image.fromarray(image).save(tmp_path / f"{number}.png")
    output = coseg("run", tmp_path, "-o", tmp_path / "out")[1]
    assert "each keeps its own" in output and "empty" not in output


@given(st.lists(st.integers(0, 5), min_size=1, max_size=24))
def test_no_kind_that_makes_up_a_third_of_a_group_is_strange(kinds):
    objects = torch.eye(EMBEDDING)[kinds]
    ones = torch.ones(1, len(kinds), 1)
    similarity = stages.strangers.of_group(Summary(objects[None, :, None], ones, ones))
    for place, kind in enumerate(kinds):
        others = np.delete(np.equal(kinds, kind), place).astype(float)
        if len(kinds) < 4 or others.mean() >= 1 / 3:
            assert not similarity.is_stranger(np.quantile(others, 0.75) if len(others) else 0)


def panning(follows, crowd=False):
    """Frames in which one block drives through a scene and others stand in it."""
    rng = np.random.default_rng(0)
    scene = resize(rng.integers(0, 255, (30, 70, 3), np.uint8), (150, 350))
    frames, seen = [], []
    for n in range(6):
        camera = 6 * n * follows
        frame, kinds = scene[:, camera : camera + 200].copy(), np.zeros((150, 200), int)
        driver = np.s_[20:70, 20 + 6 * n - camera : 70 + 6 * n - camera]
        frame[driver], kinds[driver] = scene[90:140, 290:340], 1
        kinds[90:130, 140 - camera : 180 - camera] = 2
        for left in range(35, 130, 25) if crowd else ():
            kinds[110:125, left - camera : left + 12 - camera] = 2
        frames.append(frame)
        seen.append((np.float32(kinds > 0), np.eye(3, dtype=np.float32)[kinds[5::10, 5::10]]))
    return frames, seen


def test_what_stands_still_is_dropped_only_if_the_camera_follows():
    frames, seen = panning(follows=True)
    gate = stages.motion.gate(seen[0][1], stages.motion.learn(frames, seen.__getitem__), (150, 200))
    assert gate[45, 45] > 0.99 and gate[110, 160] < 0.01
    for frames, seen in (panning(follows=False), panning(follows=True, crowd=True)):
        assert stages.motion.learn(frames, seen.__getitem__) is None


@given(st.integers(1, 60), st.integers(1, 60), st.integers(0, 99))
def test_the_second_look_takes_in_the_whole_object(height, width, seed):
    probability = np.random.default_rng(seed).random((height, width), np.float32) ** 400
    if window := stages.second_look.window(probability):
        probability[window] = 0
    assert probability.max() <= 0.3


@pytest.mark.parametrize("preset", ["fast", "best"])
def test_the_presets_find_the_object(discs, preset):
    assert min(map(iou, cosegment(discs[0], preset=preset).masks, discs[1])) > 90
