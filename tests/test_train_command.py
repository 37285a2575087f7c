import pickle

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from safetensors.torch import save_file

from napari_coseg import CosegError, cosegment
from napari_coseg.evaluation.scores import iou
from napari_coseg.models import catalog
from napari_coseg.models.network_files import network, read_model
from napari_coseg.training import trainer
from napari_coseg.training.data.examples import find_examples, split
from napari_coseg.training.loop import Loop
from napari_coseg.training.recipe import Choices

pytestmark = pytest.mark.usefixtures("few_scenes")


def weights(path):
    return torch.cat(
        [p.flatten() for p in network(catalog.network_file(str(path))).fusion.parameters()]
    )


def stopped_at(checkpoint, dataset, out, choices):
    for history in trainer.train(find_examples([dataset]), out, choices):
        if len(history) > checkpoint:
            return


def test_a_tuned_model_learns_and_is_found_by_name(coseg, dataset, discs):
    status, output, _ = coseg("train", dataset, "--steps", 60, "--rate", 3)
    assert (status, "held-out IoU" in output, "discs" in coseg("models")[1]) == (0, True, True)
    path = catalog.trained_folder() / "discs.safetensors"
    assert Image.open(path.with_suffix(".training.png")).width > 100
    history = read_model(path).card["history"]
    assert history[0][2] < 40 and history[-1][2] > 80
    for model in ("discs", path):
        assert iou(cosegment(discs[0], model=model).masks[0], ~discs[1][0]) > 80
    assert "exists" in coseg("train", dataset)[2]


@pytest.mark.parametrize(
    "options", [["--from-scratch"], ["--from-scratch", "--alone"], ["--model", "fusion-vgg"]]
)
def test_each_kind_of_training_gives_a_model(coseg, dataset, tmp_path, options):
    out = tmp_path / "model.safetensors"
    assert coseg("train", dataset, "-o", out, "--steps=1", "--held-out=0", *options)[0] == 0
    assert coseg("run", dataset / "images", "-o", tmp_path / "out", "--model", out)[0] == 0


def test_a_resumed_training_ends_as_an_unbroken_one(dataset, tmp_path):
    choices = Choices(steps=6, held_out=0, seed=3)
    whole, broken = tmp_path / "whole.safetensors", tmp_path / "broken.safetensors"
    stopped_at(99, dataset, whole, choices)
    stopped_at(3, dataset, broken, choices)
    assert not torch.equal(weights(whole), weights(broken))
    with pytest.raises(CosegError, match="other images or options"):
        stopped_at(99, dataset, broken, Choices(steps=6, held_out=0, seed=4))
    stopped_at(99, dataset, broken, choices)
    assert torch.equal(weights(whole), weights(broken))


def test_a_diverging_loss_leaves_the_last_good_checkpoint(coseg, dataset, tmp_path):
    out = tmp_path / "model.safetensors"
    stopped_at(1, dataset, out, Choices(steps=10))
    before = out.read_bytes()
    status, _, errors = coseg("train", dataset, "-o", out, "--steps=10", "--rate=1e9")
    assert (status, "diverged" in errors, "keeps step 1" in errors) == (2, True, True)
    assert out.read_bytes() == before


def test_a_loss_that_is_no_number_changes_no_weight():
    layer = torch.nn.Linear(1, 1)
    loop, before = Loop({"n": layer}, [{"params": layer.parameters()}], 5), layer.bias.item()
    with pytest.raises(CosegError, match="diverged"):
        loop.step({"loss": layer.bias.sum() * torch.nan})
    assert layer.bias.item() == before


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.unlink(), "no mask for 2.png"),
        (lambda path: Image.new("L", (9, 8)).save(path), "has shape (8, 9)"),
        (lambda path: path.write_text("text"), "Cannot read"),
    ],
)
def test_a_bad_mask_is_named(coseg, dataset, spoil, message):
    spoil(dataset / "masks" / "2.png")
    status, _, errors = coseg("train", dataset)
    assert (status, message in errors, catalog.network_names()[2:]) == (2, True, [])


class Trap:
    def __reduce__(self):
        return pytest.fail, ("Loading weights ran code",)


@pytest.mark.parametrize("kind", ["cut", "flipped", "foreign", "pickle", "missing"])
def test_a_bad_model_file_is_named(discs, tmp_path, kind):
    path, good = tmp_path / "model.safetensors", catalog.network_path("fusion-dino").read_bytes()
    if kind == "foreign":
        save_file({"weight": torch.ones(3)}, path)
    elif kind != "missing":
        flipped = good[:-100] + bytes([good[-100] ^ 1]) + good[-99:]
        path.write_bytes(
            {"cut": good[:-9], "flipped": flipped, "pickle": pickle.dumps(Trap())}[kind]
        )
    with pytest.raises(CosegError, match=r"model\.safetensors"):
        cosegment(discs[0], model=path)


@given(st.integers(1, 300), st.floats(0, 0.5), st.integers(0, 9))
def test_a_split_loses_no_example_and_leaves_some_to_learn_from(count, share, seed):
    taught, held = split(range(count), share, seed)
    assert taught and sorted(taught + held) == list(range(count))
    assert held or share == 0 or count < 4


@pytest.mark.parametrize("count", [1, 2, 4])
def test_fusion_dino_takes_any_number_of_images_in_any_order(discs, count):
    images, truths = (part[:count] for part in discs)
    masks = list(cosegment(images, model="fusion-dino", no_cache=True).masks)
    assert min(map(iou, masks, truths)) > 90
    backwards = cosegment(images[::-1], method="network", no_cache=True).masks
    np.testing.assert_array_equal(masks, backwards[::-1])
