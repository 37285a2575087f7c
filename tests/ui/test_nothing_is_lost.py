"""Whatever the user does in the viewer, no work is lost, and nothing stale or hidden is shown."""

import csv
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image
from qtpy.QtCore import Qt

from napari_coseg import CosegError
from napari_coseg.io.projects import open_project

CONTROL = Qt.KeyboardModifier.ControlModifier


def stroke(user, widget, place):
    user.click(widget.buttons["Object"])
    user.layer("strokes").paint(place, 2)
    user.wait()


def test_unsaved_work_is_offered_to_its_own_images_only(new_user, discs, tmp_path):
    for name, images in (("a", discs[0][:2]), ("b", discs[0][2:])):
        tifffile.imwrite(tmp_path / f"{name}.tif", images, photometric="rgb")

    def opened(name):
        user = new_user()
        user.open(tmp_path / name)
        return user, user.widget("Correct")

    stroke(*opened("a.tif"), (0, 5, 5))
    assert not opened("b.tif")[1].restore_button.native.isVisible()
    (tmp_path / "a.tif").rename(tmp_path / "renamed.tif")
    user, widget = opened("renamed.tif")
    user.click(widget.restore_button)
    assert user.shown("strokes")[0, 5, 5] == 2


def test_discarding_keeps_the_work_on_other_images(user, new_user, widget, folder):
    for index in (0, 1):
        stroke(user, widget, (index, 5, 5))
    other = new_user()
    other.viewer.open(str(folder / "a1.png"), plugin="napari-coseg")
    other.widget("Correct").saver.discard()
    other.wait()
    (left,) = Path(os.environ["COSEG_RECOVERY"]).iterdir()
    assert list(open_project(left, user.session.workspace.group).work.annotations) == [1]


def test_deleting_our_layers_loses_nothing(user, widget):
    for index in (0, 1):
        user.layer("refine").paint((index, 5, 5), 1)
    stroke(user, widget, (2, 170, 20))
    masks, strokes = user.shown(), user.shown("strokes")
    del user.viewer.layers[1:]
    user.click(widget.buttons["Run"])
    user.click(widget.buttons["Object"])
    np.testing.assert_array_equal(user.shown(), masks)
    np.testing.assert_array_equal(user.shown("strokes"), strokes)
    (recovery,) = Path(os.environ["COSEG_RECOVERY"]).iterdir()
    assert len(open_project(recovery).work.annotations) == 3


def test_an_imported_mask_outlasts_unlock_and_absent(user, coseg, folder, tmp_path):
    (tmp_path / "done").mkdir()
    Image.fromarray(mask := np.indices((200, 296))[1] < 40).save(tmp_path / "done/a1.png")
    coseg("run", folder, "-o", tmp_path / "out", "--masks", tmp_path / "done")
    widget = user.widget("Correct")
    widget.saver.open(tmp_path / "out")
    user.wait()
    assert user.session.state("refine") == "up to date"
    for button in ("Absent", "Absent", "Accept", "Run"):
        user.click(widget.buttons[button])
    assert widget.buttons["Accept"].text == "Accept"
    np.testing.assert_array_equal(user.shown()[0, :200], mask)


@pytest.mark.parametrize("active", ["strokes", "images"])
def test_ctrl_z_takes_back_the_last_action_of_any_kind_in_sight(user, widget, active):
    workspace = user.session.workspace
    stroke(user, widget, (0, 190, 20))
    workspace.go_to(1)
    user.click(widget.buttons["Accept"])
    if active == "images":
        user.viewer.layers.selection.active = workspace.source
    user.press(Qt.Key.Key_Z, CONTROL)
    assert (widget.buttons["Accept"].text, user.shown("strokes").any()) == ("Accept", True)
    user.press(Qt.Key.Key_Z, CONTROL)
    assert (workspace.shown, user.shown("strokes").any()) == (0, False)
    user.click(widget.buttons["Redo"])
    assert user.shown()[0, 190, 20]


def test_two_viewers_cannot_save_over_each_other(user, new_user, widget, tmp_path, answer):
    answer(path := tmp_path / "work.coseg")
    user.click(widget.buttons["Save…"])
    other = new_user()
    theirs = other.widget("Correct")
    other.click(theirs.buttons["Project…"])
    for each, panel, index in ((user, widget, 0), (other, theirs, 1)):
        stroke(each, panel, (index, 5, 5))
        each.click(panel.buttons["Save…"])
    assert theirs.status.value.startswith("Not saved.")
    assert list(open_project(path).work.annotations) == [0]


def test_the_saved_table_is_of_the_masks_as_they_are(user, nuclei, tmp_path, answer):
    user.viewer.add_image(nuclei(0)[0])
    user.click(user.widget("Co-segment").run_button)
    user.click(user.widget("Objects").buttons["Find objects"])
    user.layer("refine").data[:, 100:] = 0
    user.wait()
    assert not user.shown("instances")[:, 100:].any()
    user.export("table", tmp_path / "table.csv", answer)
    rows = csv.DictReader((tmp_path / "table.csv").read_text().splitlines())
    assert sum(float(row["area_px2"]) for row in rows) == user.shown().sum()


def test_the_status_names_a_model_that_was_chosen_for_other_images(user, widget, discs):
    user.session.change({"saliency.model": "fusion-vgg", "masks.method": "network"})
    user.session.choose(user.viewer.add_image(np.stack(discs[0])))
    user.click(widget.buttons["Run"])
    assert "by the model fusion-vgg" in widget.status.value


def test_an_own_prior_comes_back_as_it_was(user, new_user, folder, tmp_path):
    user.open(folder)
    prior = np.linspace(0.4, 0.6, 296) * np.ones((3, 235, 1))
    user.session.stand_in("saliency", own := user.viewer.add_image(prior))
    user.click(user.widget("Saliency").run_button)
    user.viewer.layers.remove(own)
    user.widget("Correct").saver.save(tmp_path / "work.coseg")
    user.wait()
    again = new_user()
    again.widget("Correct").saver.open(tmp_path / "work.coseg")
    again.click(again.widget("Saliency").run_button)
    assert again.shown("saliency")[0, 0, 0] == round(0.4 * 255)
    np.testing.assert_array_equal(again.shown("saliency"), user.shown("saliency"))


@pytest.mark.parametrize("seed", ["1", "2"])
def test_napari_keeps_its_own_writer_for_a_name_without_extension(tmp_path, seed):
    code = (
        "import napari, npe2, numpy; npe2.PluginManager.instance().discover();"
        "napari.layers.Labels(numpy.eye(3, dtype=int)).save('a')"
    )
    environment = {**os.environ, "PYTHONHASHSEED": seed}
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=environment, check=True)
    assert [path.name for path in tmp_path.iterdir()] == ["a.tif"]


def test_other_labels_layers_keep_every_label(user, tmp_path):
    layer = user.viewer.add_labels(labels := np.array([[[0, 1], [2, 300]]] * 2))
    layer.save(str(tmp_path / "a.masks.tif"), plugin="napari-coseg")
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "a.masks.tif"), labels)
    with pytest.raises(CosegError, match="would be merged"):
        layer.save(str(tmp_path / "a.masks"), plugin="napari-coseg")


def test_high_labels_are_never_changed(user, widget):
    user.layer("refine").paint((0, 5, 5), 255)
    user.click(widget.buttons["Run"])
    assert user.session.workspace.project().labelled().masks[0]()[5, 5] == 255
    layer, wide = user.layer("refine"), np.full(user.shown().shape, 300)
    layer.data = wide
    user.wait()
    assert (layer.data is wide, "now yours" in widget.status.value) == (True, True)
