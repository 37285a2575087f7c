import csv

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from skimage import data

from napari_coseg import cosegment, stages
from napari_coseg.arrays import resize
from napari_coseg.evaluation.scores import iou
from napari_coseg.models.sizes import EMBEDDING
from napari_coseg.stages.saliency import Summary
from napari_coseg.stages.strangers import Verdict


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


def test_a_minority_that_shares_another_object_keeps_it(with_stranger):
    cat = with_stranger[-1]
    cats = [cat, cat[:, ::-1].copy(), cat[20:, 30:].copy()]
    motorcycles = [*with_stranger[:-1], *(one[:, ::-1].copy() for one in with_stranger[:-1])]
    result = cosegment(motorcycles + cats)
    assert not any(result.strangers) and all(mask.mean() > 0.1 for mask in result.masks[-3:])


def test_a_suspect_keeps_its_mask_and_is_the_least_confident(coseg, stranger_folder, tmp_path):
    result = cosegment(stranger_folder, set={"masks.empty_strangers": False})
    assert result.suspects == [False] * 6 + [True] and result.masks[-1].any()
    assert result.confidences[-1] < 0.2 < min(result.confidences[:-1])
    out = tmp_path / "out"
    output = coseg("run", stranger_folder, "-o", out, "--set", "masks.empty_strangers=false")[1]
    rows = list(csv.DictReader((out / "images.csv").read_text().splitlines()))
    assert [row["note"][:7] for row in rows] == [""] * 6 + ["suspect"]
    assert "may lack" in output


@given(st.lists(st.integers(0, 5), min_size=1, max_size=24), st.floats(0, 1))
def test_nothing_is_emptied_unless_most_of_a_group_agrees(kinds, strangeness):
    objects, ones = np.eye(EMBEDDING)[kinds], np.ones((1, len(kinds), 1))
    group = Summary(objects[None, :, None], ones, ones)
    verdict = stages.strangers.verdict(strangeness, group, objects[1:] @ objects[0])
    is_divided = len(kinds) < 4 or 2 * np.bincount(kinds).max() <= len(kinds)
    if is_divided or strangeness < 0.5 or kinds.count(kinds[0]) >= max(2, len(kinds) / 8):
        assert verdict is not Verdict.STRANGER


@given(st.integers(1, 60), st.integers(1, 60), st.integers(0, 99))
def test_the_second_look_takes_in_the_whole_object(height, width, seed):
    probability = np.random.default_rng(seed).random((height, width), np.float32) ** 400
    if window := stages.second_look.window(probability):
        probability[window] = 0
    assert probability.max() <= 0.3


@pytest.mark.parametrize("preset", ["fast", "best"])
def test_the_presets_find_the_object(discs, preset):
    assert min(map(iou, cosegment(discs[0], preset=preset).masks, discs[1])) > 90
