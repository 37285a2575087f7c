import shutil

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from napari_coseg import registry
from napari_coseg.models import catalog
from napari_coseg.models.network_files import read_model
from napari_coseg.training.data import further_objects, head_batches, mistakes
from napari_coseg.training.data.field_scenes import FieldScenes
from napari_coseg.training.data.field_targets import geometry
from napari_coseg.training.recipes import click_net, router, stroke_head


def test_every_shipped_network_has_a_recipe():
    assert {path.stem for path in catalog.SHIPPED.glob("*.safetensors")} == set(registry.RECIPES)


@pytest.mark.parametrize("name", sorted(registry.RECIPES.keys() - set(catalog.NETWORKS)))
def test_one_trainer_gives_each_network_a_score_and_a_card(
    coseg, tmp_path, dataset, monkeypatch, name
):
    monkeypatch.setattr(head_batches, "IMAGES_A_STEP", 4)
    monkeypatch.setattr(head_batches, "SCORED_BATCHES", 1)
    monkeypatch.setattr(stroke_head, "IMAGES_A_STEP", 6)
    monkeypatch.setattr(further_objects, "POINTS_A_SIDE", 1)
    monkeypatch.setattr(router, "SCENES", 2)
    monkeypatch.setattr(click_net, "FIELD_SCENES", 1)
    sets = [shutil.copytree(dataset, tmp_path / copy) for copy in ("a", "b", "c", "held")]
    out = tmp_path / "model.safetensors"
    options = "--model", name, "--from-scratch", "--steps=1", "--hold-out=held"
    status, output, _ = coseg("train", *sets, "-o", out, *options)
    assert (status, "held-out" in output) == (0, True)
    stored, shipped = read_model(out), read_model(catalog.SHIPPED / catalog.file_name(name))
    assert (stored.recipe, stored.card["groups"]) == (name, ["a", "b", "c"])
    assert {k: x.shape for k, x in stored.weights.items()} == {
        k: x.shape for k, x in shipped.weights.items()
    }


@given(st.integers(0, 10**6))
@settings(max_examples=25)
def test_a_generated_scene_is_finite_and_depends_only_on_its_seed(seed):
    first, again = (FieldScenes([]).for_training(np.random.default_rng(seed)) for _ in range(2))
    assert np.isfinite(first.maps).all() and first.width > 0
    np.testing.assert_array_equal(first.maps, again.maps)


@given(st.integers(5, 30), st.integers(5, 30))
def test_touching_objects_each_have_their_own_depth_and_width(left, right):
    labels = np.zeros((100, 70), np.int32)
    labels[5:95, 3 : 3 + left], labels[5:95, 3 + left : 3 + left + right] = 1, 2
    found = geometry(labels)
    np.testing.assert_allclose(found.width[50, [3, 3 + left]], [left, right], atol=1)
    assert found.depth[labels == 1].max() == found.depth[labels == 2].max() == 1
    assert found.seams[50, 2 + left] and found.depth[50, 2 + left] < 0.3


@pytest.mark.parametrize("seed", range(5))
def test_made_up_strokes_tell_the_truth(discs, seed):
    torch.manual_seed(seed)
    wanted = torch.from_numpy(np.float32(discs[1])).expand(8, -1, -1, -1)
    strokes, _ = mistakes.draw_strokes(wanted.roll(25, 3), wanted)
    background, foreground = strokes.unbind(2)
    assert background.any() and foreground.any()
    assert not (background * wanted).any() and not (foreground * (1 - wanted)).any()
