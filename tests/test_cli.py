import csv
import json
import os
import shutil
import socket
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from napari_coseg import cosegment
from napari_coseg.models import catalog


def table(out):
    with (out / "images.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def one_line(errors):
    (line,) = errors.strip().splitlines()
    return line


def test_run_writes_what_python_returns(coseg, folder, tmp_path):
    out = tmp_path / "out"
    assert coseg("run", folder, "-o", out)[0] == 0
    for row, mask in zip(table(out), cosegment(folder).masks, strict=True):
        np.testing.assert_array_equal(Image.open(out / row["mask"]), mask * np.uint8(255))
        assert (out / row["input"]).is_file()
        assert (int(row["area"]), row["absent"]) == (mask.sum(), "false")
    assert Image.open(out / "overview.jpg").width > 300
    assert {p.name for p in out.iterdir()} == {
        ".napari-coseg",
        ".resume",
        "masks",
        "images.csv",
        "overview.jpg",
        "settings.json",
        "run.coseg",
    }


def test_the_settings_file_reproduces_a_run(coseg, folder, tmp_path):
    one, two, plain = tmp_path / "one", tmp_path / "two", tmp_path / "plain"
    coseg("run", folder, "-o", one, "--method", "mvsgc", "--set", "superpixels.size=40")
    coseg("run", folder, "-o", two, "--settings", one / "settings.json")
    coseg("run", folder, "-o", plain)
    first, second, third = ((out / "masks/a1.png").read_bytes() for out in (one, two, plain))
    assert first == second != third


def test_a_rerun_replaces_its_own_masks_but_not_edited_ones(coseg, folder, tmp_path):
    masks = tmp_path / "masks"
    coseg("run", folder, "-o", tmp_path)
    with Image.open(masks / "a1.png") as image:
        image.paste(255, (0, 0, 9, 9))
        image.save(masks / "a1.png")
    edited, untouched = (masks / "a1.png").read_bytes(), (masks / "a2.png").read_bytes()
    status, output, _ = coseg("run", folder, "-o", tmp_path, "--refine", "none")
    assert status == 0
    assert "Kept" in output
    assert (masks / "a1.png").read_bytes() == edited
    assert (masks / "a2.png").read_bytes() != untouched
    assert int(table(tmp_path)[0]["area"]) == np.count_nonzero(Image.open(masks / "a1.png"))


def test_inputs_are_never_overwritten(coseg, folder, tmp_path):
    inputs = folder.rename(tmp_path / "masks")
    before = (inputs / "a1.png").read_bytes()
    status, _, errors = coseg("run", inputs, "-o", tmp_path)
    assert (status, (inputs / "a1.png").read_bytes()) == (2, before)
    assert "would be overwritten" in one_line(errors)


@pytest.mark.parametrize("name", ["settings.json", "images.csv", "overview.jpg"])
def test_other_programs_files_are_never_overwritten(coseg, folder, tmp_path, name):
    (tmp_path / name).write_text("mine")
    status, _, errors = coseg("run", folder, "-o", tmp_path)
    assert (status, (tmp_path / name).read_text()) == (2, "mine")
    assert name in one_line(errors)


def test_results_beside_the_photos_do_not_join_the_group(coseg, folder):
    assert [coseg("run", folder, "-o", folder)[0] for _ in range(2)] == [0, 0]
    assert len(table(folder)) == 3


def test_a_file_that_is_no_image_is_named_and_the_rest_written(coseg, folder, tmp_path):
    (folder / "[red]notes.jpg").write_text("hello")
    status, _, errors = coseg("run", folder, "-o", tmp_path / "out")
    assert status == 1
    assert "[red]notes.jpg: it is not an image" in one_line(errors)
    assert len(list((tmp_path / "out/masks").iterdir())) == 3


def test_names_stay_text_and_shared_stems_stay_apart(coseg, folder):
    (folder / "a1.png").rename(folder / "=1+1.png")
    Image.open(folder / "a2.png").save(folder / "a2.JPG")
    coseg("run", folder, "-o", folder)
    assert {row["input"][0] for row in table(folder)} == {"."}
    names = {path.name for path in (folder / "masks").iterdir()}
    assert names == {"=1+1.png", "a2.png.png", "a2.JPG.png", "a10.png"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["empty", "-o", "out"], "no images in the folder"),
        (["missing", "-o", "out"], "No such file"),
        (["photos", "-o", "photos/a1.png/out"], "is a file, not a folder"),
        (["photos", "-o", "out", "--set", "mvsgc.gamma=1"], "mvsgc.gamma"),
        (["photos", "-o", "out", "--set", "gamma"], "STAGE.FIELD=VALUE"),
        (["photos", "-o", "out", "--preset", "nope"], "no preset"),
        (["photos", "-o", "out", "--depth", "empty"], "named after an image"),
    ],
)
def test_bad_input_gets_one_line(coseg, folder, monkeypatch, arguments, message):
    monkeypatch.chdir(folder.parent)
    (folder.parent / "empty").mkdir()
    status, _, errors = coseg("run", *arguments)
    assert status == 2
    assert message in one_line(errors)
    assert not (folder.parent / "out").exists()


def test_a_model_that_cannot_be_downloaded_gets_one_line(folder, tmp_path):
    with socket.socket() as closed:  # Ours, and not listening.
        closed.bind(("127.0.0.1", 0))
        hub = {
            "HF_ENDPOINT": f"http://127.0.0.1:{closed.getsockname()[1]}",
            "HF_HOME": str(tmp_path),
        }
        done = subprocess.run(
            [sys.executable, "-m", "napari_coseg", "run", folder, "-o", tmp_path / "out"],
            env={**os.environ, **hub, "HF_HUB_CACHE": str(tmp_path), "COSEG_MODELS": ""},
            capture_output=True,
            text=True,
        )
    assert done.returncode == 2
    assert "Could not download the model dinov2-small" in one_line(done.stderr)


def test_models_can_be_used_from_a_folder(coseg, folder, tmp_path, monkeypatch):
    models = tmp_path / "models"
    assert coseg("models", "download", "--to", models)[0] == 0
    monkeypatch.setenv("COSEG_MODELS", str(models))
    assert catalog.fetch("dinov2-small") == models / "dinov2-small.safetensors"
    listing = coseg("models")[1]
    assert (listing.count("ready"), "saliency-head" in listing) == (2, True)
    status, _, errors = coseg(
        "run", folder, "-o", tmp_path / "out", "--method=mvsgc", "--backbone=vgg16"
    )
    assert status == 2
    assert "has no vgg16.safetensors" in one_line(errors)


def test_a_damaged_model_is_named(coseg, folder, tmp_path, monkeypatch):
    shutil.copy(catalog.fetch("dinov2-small"), tmp_path / "dinov2-small.safetensors")
    (tmp_path / "resnet50.safetensors").write_text("not weights")
    monkeypatch.setenv("COSEG_MODELS", str(tmp_path))
    status, _, errors = coseg(
        "run", folder, "-o", tmp_path / "out", "--method=mvsgc", "--backbone=resnet50"
    )
    assert status == 2
    assert "resnet50.safetensors is damaged" in one_line(errors)


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems always have a display")
def test_demo_without_a_display_writes_its_results(coseg, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("DISPLAY", raising=False)
    monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)
    assert coseg("demo")[0] == 0
    assert [row["absent"] for row in table(tmp_path / "coseg-demo")] == ["false"] * 6


@pytest.mark.parametrize(
    "layout", [("{}/images", "{}/masks"), ("images/{}", "ground_truth/{}")], ids=["ours", "icoseg"]
)
def test_evaluate_averages_in_groups_and_then_over_them(coseg, discs, tmp_path, layout):
    for group, count, right in [("good", 3, True), ("bad", 1, False)]:
        images, masks = (tmp_path / "set" / part.format(group) for part in layout)
        images.mkdir(parents=True)
        masks.mkdir(parents=True)
        for index in range(count):
            Image.fromarray(discs[0][index]).save(images / f"{index}.png")
            Image.fromarray(np.uint8(discs[1][index] == right)).save(masks / f"{index}.png")
    status, output, _ = coseg("evaluate", tmp_path / "set", "--json", tmp_path / "scores.json")
    scores = json.loads((tmp_path / "scores.json").read_text())
    good, bad = scores["groups"]["good"]["iou"], scores["groups"]["bad"]["iou"]
    assert (status, scores["mean"]["images"]) == (0, 4)
    assert bad < 5 < 90 < good
    assert scores["mean"]["iou"] == pytest.approx((good + bad) / 2)
    assert f"{good:.1f}" in output
