"""The two jobs of the manual, from files to export, by real clicks on a laptop's screen."""

import csv
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile
import yaml
from napari.utils.shortcuts import default_shortcuts
from PIL import Image
from qtpy.QtCore import QPoint, QRect, Qt
from qtpy.QtGui import QColor, QShortcut
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QAbstractButton, QColorDialog, QFileDialog, QInputDialog
from scipy import ndimage

from napari_coseg import CosegError, cosegment
from napari_coseg.evaluation.scores import iou
from napari_coseg.ui.object_tools import tools_of

SCREEN = 1366, 768


def check_fits(user, widget, name):
    """Every button shows whole, inside a window that fits the screen."""
    user.qtbot.wait(150)
    window = user.viewer.window._qt_window
    if os.environ.get("COSEG_SCREENSHOTS"):
        user.viewer.screenshot(
            Path(os.environ["COSEG_SCREENSHOTS"], f"{name}.png"), canvas_only=False, flash=False
        )
    assert window.width() <= SCREEN[0] and window.height() <= SCREEN[1]
    for button in widget.native.findChildren(QAbstractButton):
        if button.isVisible() and button.text():
            place = QRect(button.mapTo(widget.native, QPoint()), button.size())
            assert widget.native.rect().contains(place), button.text()
            assert button.width() > button.fontMetrics().horizontalAdvance(button.text()), (
                button.text()
            )


def test_from_cells_to_a_table(user, nuclei, tmp_path, answer):
    (folder := tmp_path / "cells").mkdir()
    truths = []
    for seed in range(3):
        dna, labels = nuclei(seed)
        channels = np.uint16([dna, 100 * labels])
        tifffile.imwrite(
            folder / f"well_B0{seed}.tif",
            channels,
            imagej=True,
            resolution=(2, 2),
            metadata={"axes": "CYX", "unit": "um"},
        )
        truths.append(labels)
    centres = ndimage.center_of_mass(truths[0] > 0, truths[0], range(1, 15))
    widget = user.widget("Mask")
    check_fits(user, widget, "empty")
    answer(folder)
    user.click(widget.buttons["Open folder…"])
    assert (user.viewer.layers[0].dtype, list(user.viewer.layers[0].scale)) == (
        np.uint16,
        [1, 0.5, 0.5],
    )
    user.click(widget.buttons["Run"])
    assert user.layer("refine").contour
    check_fits(user, widget, "cells masked")

    user.click(user.widget("Objects").buttons["Find objects"])
    before = user.shown("instances")[0]

    def use(tool, *points):
        user.click(widget.buttons[tool])
        assert widget.buttons[tool].native.isChecked()
        for point in points:
            user.drag(*point)
        return user.shown("instances")[0]

    def at(labels, centre):
        return labels[round(centre[0]), round(centre[1])]

    world = 0.5 * np.array(centres)
    assert not at(use("Delete", [world[0]]), centres[0])
    y, x = world[1]
    after = use("Cut", [(y - 7, x), (y, x), (y + 7, x)])
    assert len(set(after[truths[0] == 2]) - {0}) == 2
    after = use("Join", [(y, x - 2)], [(y, x + 2)])
    assert len(set(after[truths[0] == 2]) - {0}) == 1
    after = use("Add", [world[0]])
    assert iou(after == at(after, centres[0]), truths[0] == 1) > 70
    assert [at(after, centre) for centre in centres[2:]] == [at(before, c) for c in centres[2:]]
    use("Select", [world[5]])
    table = widget.objects.table
    assert table.selectedIndexes()[0].data() == str(at(after, centres[5]))
    check_fits(user, widget, "cells objects")
    last = table.model().index(table.model().rowCount() - 1, 0)
    table.scrollTo(last)
    QTest.mouseClick(
        table.viewport(), Qt.MouseButton.LeftButton, pos=table.visualRect(last).center()
    )
    assert user.session.workspace.shown == 2

    user.click(user.widget("Mask").buttons["Run"])
    np.testing.assert_array_equal(user.shown("instances")[0], after)
    user.export("table", tmp_path / "cells.csv", answer)
    check_fits(user, widget, "export")
    rows = list(csv.DictReader((tmp_path / "cells.csv").read_text().splitlines()))
    assert (len(rows), rows[-1]["image"]) == (42, "well_B02.tif")
    assert {float(row["max_c1"]) for row in rows} == set(range(100, 1500, 100))
    assert all(30 < float(row["area_um2"]) < 70 for row in rows)


def test_from_photos_to_a_training_set(user, pairs, tmp_path, answer, monkeypatch):
    images, reds, whites = pairs
    (folder := tmp_path / "balls").mkdir()
    for index, image in enumerate(images):
        Image.fromarray(image).save(folder / f"a_rather_long_file_name_{index}.png")
    user.viewer.theme = "light"
    widget = user.widget("Mask")
    answer(folder)
    user.click(widget.buttons["Open folder…"])
    user.click(widget.buttons["Run"])
    widget.mask.more.value = True
    check_fits(user, widget, "photos options")

    user.widget("Correct")
    for button, name in (("Rename…", "red"), ("New class…", "white")):
        monkeypatch.setattr(QInputDialog, "getText", lambda *_, name=name, **__: (name, True))
        user.click(widget.buttons[button])
    monkeypatch.setattr(QColorDialog, "getColor", lambda *_: QColor("#0000ff"))
    user.click(widget.buttons["Colour…"])
    assert widget.buttons["Object"].native.isChecked()
    user.drag((80, 155), (80, 170), (80, 185))
    assert "changed 4 images" in widget.status.value
    assert user.states() == ["stroked", "changed", "changed", "changed"]
    assert list(user.layer("refine").get_color(3)) == [0, 0, 1, 1]
    user.press(Qt.Key.Key_K)
    assert (user.states()[0], user.session.workspace.shown) == ("accepted", 1)
    check_fits(user, widget, "photos corrected")
    widget.gallery.view.selectAll()
    QTest.mouseClick(widget.gallery.accept_button, Qt.MouseButton.LeftButton)
    user.wait()
    assert user.states() == ["accepted"] * 4

    user.export("yolo", tmp_path / "yolo", answer)
    about = tmp_path / "yolo/data.yaml"
    assert yaml.safe_load(about.read_text())["names"] == {0: "red", 1: "white"}
    for classes, red, white in zip(
        cosegment(folder, masks=about).classes, reds, whites, strict=True
    ):
        assert min(iou(classes == 2, red), iou(classes == 3, white)) > 85


def test_no_key_is_one_of_naparis(user):
    ours = {key.key().toString() for key in user.widget("Mask").native.findChildren(QShortcut)}
    assert len(ours) == 8
    assert not ours & {str(key) for keys in default_shortcuts.values() for key in keys}


def test_a_box_adds_its_object_and_can_be_undone(user, pairs):
    images, reds, _ = pairs
    user.viewer.add_image(images[0])
    user.session.change({"masks.threshold": 0.98, "strokes.teach_group": False})
    widget = user.widget("Correct")
    user.session.stand_in("coarse", user.viewer.add_labels(np.uint8(reds[0][::-1, ::-1])))
    user.click(widget.buttons["Run"])
    user.click(widget.buttons["Box"])
    user.drag((42, 27), (80, 60), (118, 103))
    (box,) = user.session.workspace.work.of(0).boxes
    assert (box.number, box.teaches) == (2, False)
    assert iou(user.shown()[:, :120] > 0, reds[0][:, :120]) > 90
    user.click(widget.buttons["Undo"])
    assert not user.shown()[:, :120].any()
    assert user.session.workspace.boxes.layer.data == []


def test_images_can_be_removed_and_added_with_their_work(user, widget, folder, monkeypatch):
    user.click(widget.buttons["Accept"])
    user.click(widget.buttons["Remove image"])
    assert [member.name for member in user.session.workspace.group] == ["a2.png", "a10.png"]
    monkeypatch.setattr(QFileDialog, "getOpenFileNames", lambda *_: ([str(folder / "a1.png")], ""))
    user.click(widget.buttons["Add images…"])
    assert user.states() == ["", "", "accepted"]
    assert len(user.viewer.layers) == 2


def test_a_project_opens_from_naparis_menu_and_a_later_folder_is_followed(
    user, new_user, widget, stranger_folder, tmp_path
):
    user.click(widget.buttons["Accept"])
    widget.saver.save(tmp_path / "work.coseg")
    user.wait()
    again = new_user()
    again.viewer.open(str(tmp_path / "work.coseg"), plugin="napari-coseg")
    again.wait()
    assert again.states() == ["accepted", "", ""]
    layer = again.open(stranger_folder)
    assert again.session.workspace.source is layer


def test_imported_objects_keep_their_classes_and_a_bad_file_changes_nothing(
    user, widget, folder, tmp_path, answer
):
    classes = np.zeros((200, 296), np.uint8)
    classes[20:60, 20:60], classes[20:60, 200:260], classes[120:160, 20:60] = 2, 3, 2
    cosegment([folder / "a1.png"], masks=[classes]).export(tmp_path / "a.json", "coco")
    (tmp_path / "bad.json").write_text((tmp_path / "a.json").read_text().replace("296", "300"))
    answer(tmp_path / "bad.json")
    user.click(widget.buttons["Import masks…"])
    assert "of 300 x 200 pixels" in widget.status.value
    assert not user.session.workspace.work.annotations
    answer(tmp_path / "a.json")
    user.click(widget.buttons["Import masks…"])
    np.testing.assert_array_equal(user.shown()[0, :200], classes - (classes == 2))


def test_what_was_taught_applies_to_more_folders(user, widget, folder, tmp_path, monkeypatch):
    user.click(widget.buttons["Object"])
    user.drag((185, 30), (185, 60), (190, 110))
    (tmp_path / "more/second").mkdir(parents=True)
    Image.open(folder / "a1.png").transpose(Image.Transpose.FLIP_LEFT_RIGHT).save(
        tmp_path / "more/second/b.png"
    )
    answers = iter([tmp_path / "more", tmp_path / "out"])
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(next(answers)))
    user.click(user.widget("Export").buttons["Apply to more folders…"])
    assert np.asarray(Image.open(tmp_path / "out/second/masks/b.png"))[185, -45]


@pytest.fixture
def cells(user, nuclei):
    """Two images of nuclei with their objects found, and the centres of the first one's."""
    (first, labels), (second, _) = nuclei(0), nuclei(1)
    user.viewer.add_image(np.stack([first, second]))
    user.viewer.dims.set_current_step(0, 0)
    widget = user.widget("Objects")
    user.click(widget.buttons["Find objects"])
    centres = ndimage.center_of_mass(labels > 0, labels, range(1, 15))
    return widget, [(round(y), round(x)) for y, x in centres]


def test_a_number_is_not_carried_to_another_image_and_each_stroke_paints_a_new_object(user, cells):
    widget, centres = cells
    user.click(widget.buttons["Join"])
    user.drag(centres[0])
    user.viewer.dims.set_current_step(0, 1)
    before = user.shown("instances")[1]
    user.drag(tuple(np.argwhere(ndimage.binary_erosion(before == before.max(), iterations=3))[0]))
    np.testing.assert_array_equal(user.shown("instances")[1], before)
    user.click(widget.buttons["Paint"])
    user.drag((20, 185), (25, 185))
    user.drag((90, 185), (95, 185))
    assert user.shown("instances")[1, [22, 92], 185].tolist() == [15, 16]
    assert user.shown()[1, 22, 185]


def test_a_deleted_object_comes_back_by_a_click_and_an_undone_edit_stays_undone(user, cells):
    _, centres = cells
    before, tools = user.shown("instances")[0], tools_of(user.session)
    tools.use("Delete", [centres[0]])
    user.session.undo()
    with pytest.raises(CosegError, match="being made"):
        tools.use("Delete", [centres[1]])
    user.wait()
    tools.use("Delete", [centres[1]])
    user.click(user.widget("Correct").buttons["Object"])
    user.drag(centres[1])
    assert iou(user.shown("instances")[0] == before[centres[1]], before == before[centres[1]]) > 80


def test_removing_an_image_removes_it_from_every_channel(user, tmp_path):
    for number in range(3):
        planes = np.full((2, 20, 30), number, np.uint16)
        tifffile.imwrite(tmp_path / f"{number}.tif", planes, imagej=True, metadata={"axes": "CYX"})
    user.viewer.open(str(tmp_path), plugin="napari-coseg")
    user.viewer.dims.set_current_step(0, 1)
    user.click(user.widget("Mask").buttons["Remove image"])
    assert [layer.data[:, 0, 0].tolist() for layer in user.viewer.layers] == [[0, 2], [0, 2]]


def test_a_classifier_can_be_the_first_thing_that_a_new_window_trains():
    """torch's optimisers load Triton, which crashes beside OpenGL unless it is kept apart."""
    script = (
        "import napari, numpy as np\n"
        "from napari_coseg import cosegment\n"
        "images = np.random.default_rng(0).random((2, 64, 64))\n"
        "napari.Viewer().add_image(images)\n"
        "cosegment(images, masks={0: images[0] > 0.5}, set={'saliency.prior': 'field'})"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
