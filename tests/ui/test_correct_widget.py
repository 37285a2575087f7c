import os
import threading
from pathlib import Path

import numpy as np
from PIL import Image
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QInputDialog

from napari_coseg import cosegment
from napari_coseg.batch.exporting import export_project
from napari_coseg.io.runs import open_results
from napari_coseg.pipeline import refinement

FLOOR = (185, 30), (185, 60), (190, 110)


def test_paint_save_reopen_and_export(user, new_user, widget, folder, tmp_path, answer):
    before = user.shown()
    user.click(widget.buttons["Object"])
    user.drag(*FLOOR)
    strokes, masks = user.shown("strokes"), user.shown()
    assert set(strokes[0, 185, 30:60]) == {2}
    assert masks[strokes == 2].all()
    assert masks[2].sum() > 1.2 * before[2].sum()
    from_python = cosegment(folder, {0: strokes[0, :200]}).masks[2]
    np.testing.assert_array_equal(masks[2, :180, :268], from_python)

    user.layer("refine").paint((1, 5, 5), 1)
    user.viewer.dims.set_current_step(0, 2)
    user.click(widget.buttons["Accept"])
    masks = user.shown()
    answer(tmp_path / "work.coseg")
    user.click(widget.buttons["Save…"])
    assert not list(Path(os.environ["COSEG_RECOVERY"]).iterdir())

    again = new_user()
    widget = again.widget("Correct")
    again.click(widget.buttons["Project…"])
    np.testing.assert_array_equal(again.shown(), masks)
    np.testing.assert_array_equal(again.shown("strokes"), strokes)
    assert again.states() == [
        "stroked",
        "edited",
        "accepted",
    ]
    again.click(again.widget("Co-segment").run_button)
    np.testing.assert_array_equal(again.shown(), masks)
    again.export("png", tmp_path / "exported", answer)
    np.testing.assert_array_equal(Image.open(tmp_path / "exported/a2.png"), 255 * masks[1, :, :205])


def test_undo_and_redo_take_effect_everywhere(user, widget, backbone_runs):
    before = user.shown()
    user.press(Qt.Key.Key_Q)
    user.drag(*FLOOR)
    after = user.shown()
    assert (after[1:] != before[1:]).any()
    for action, expected in [
        (user.layer("strokes").undo, before),
        (user.layer("strokes").redo, after),
    ]:
        action()
        user.wait()
        np.testing.assert_array_equal(user.shown(), expected)
    assert backbone_runs == []


def test_painting_fast_queues_no_stale_work(user, widget, monkeypatch):
    calls, refined, painted = [], refinement.refined, threading.Event()

    def slow(*arguments):
        calls.append(arguments)
        painted.wait(60)
        return refined(*arguments)

    monkeypatch.setattr(refinement, "refined", slow)
    user.click(widget.buttons["Object"])
    for column in range(10, 200, 10):
        user.layer("strokes").paint((0, 190, column), 2)
        user.qtbot.wait(5)
    user.qtbot.wait(100)
    painted.set()
    user.wait()
    assert len(calls) <= 2 + 3  # The stroked image twice, then the group once.
    assert user.shown()[user.shown("strokes") == 2].all()


def test_an_accepted_mask_is_locked_until_it_is_unlocked(user, widget):
    before = user.shown()[0]
    user.press(Qt.Key.Key_K, Qt.KeyboardModifier.ShiftModifier)
    user.click(widget.buttons["Object"])
    user.drag(*FLOOR)
    np.testing.assert_array_equal(user.shown()[0], before)
    assert "locked" in widget.status.value
    user.click(widget.buttons["Accept"])
    assert user.shown()[0, 185, 40]


def test_absent_empties_a_mask_and_can_be_taken_back(user, widget):
    user.layer("refine").paint((0, 5, 5), 1)
    before = user.shown()
    user.click(widget.buttons["Absent"])
    assert not user.shown()[0].any()
    user.click(widget.buttons["Absent"])
    np.testing.assert_array_equal(user.shown(), before)


def test_next_doubtful_goes_by_rising_confidence_and_a_thumbnail_leads_to_its_image(user, widget):
    workspace, visited = user.session.workspace, []
    for _ in range(3):
        user.press(Qt.Key.Key_N)
        visited.append(workspace.shown)
    assert visited == sorted(range(3), key=lambda index: workspace.results[index].confidence)
    view = widget.gallery.view
    card = view.visualRect(widget.gallery.images.index(visited[0]))
    QTest.mouseClick(view.viewport(), Qt.MouseButton.LeftButton, pos=card.center())
    assert workspace.shown == visited[0]


def test_the_uncertainty_layer_leaves_the_brush_in_hand(user, widget):
    user.click(widget.buttons["Object"])
    user.click(widget.buttons["Uncertainty"])
    assert user.viewer.layers.selection.active is user.layer("strokes")
    assert user.layer("strokes").mode == "paint"
    assert 0 < user.shown("uncertainty").mean() < 60


def test_a_named_class_reaches_the_masks_and_the_writers(user, widget, tmp_path, monkeypatch):
    monkeypatch.setattr(QInputDialog, "getText", lambda *_: ("<b>floor</b>", True))
    user.click(widget.buttons["New class…"])
    user.drag(*FLOOR)
    assert set(np.unique(user.shown()[2])) == {0, 1, 3}
    for name in ("a.coco.json", "a.masks", "a.masks.tif", "a.cutouts"):
        assert user.layer("refine").save(str(tmp_path / name), plugin="napari-coseg")
    assert "<b>floor</b>" in (tmp_path / "a.coco.json").read_text()
    classes = np.asarray(Image.open(tmp_path / "a.masks/classes/a10.png"))
    np.testing.assert_array_equal(classes == 3, user.shown()[2, :180, :268] == 3)


def test_unsaved_work_is_offered_back(user, new_user, widget, folder):
    user.click(widget.buttons["Object"])
    user.drag(*FLOOR)
    user.layer("refine").paint((1, 5, 5), 1)
    user.wait()
    assert not widget.restore_button.native.isVisible()
    again = new_user()
    again.open(folder)
    main = again.widget("Co-segment")
    assert main.restore_button.native.isVisible()
    again.click(main.restore_button)
    np.testing.assert_array_equal(again.shown(), user.shown())
    assert len(list(Path(os.environ["COSEG_RECOVERY"]).iterdir())) == 1


def test_a_run_of_the_command_line_opens_for_correction(user, coseg, folder, tmp_path, monkeypatch):
    coseg("run", folder, "-o", tmp_path / "out")
    monkeypatch.setattr("napari.Viewer", lambda: user.viewer)
    monkeypatch.setattr("napari.run", lambda: None)
    assert coseg("view", tmp_path / "out")[0] == 0
    written = np.asarray(Image.open(tmp_path / "out/masks/a1.png"))
    np.testing.assert_array_equal(user.shown()[0, :200], written > 0)
    widget = user.widget("Correct")
    user.click(widget.buttons["Object"])
    user.drag(*FLOOR)
    widget.saver.save(widget.saver.path)
    user.wait()
    assert open_results(tmp_path / "out").labelled().masks[0]()[185, 40]


def test_what_was_learned_applies_to_another_layer(user, widget, photos, tmp_path, answer):
    user.click(widget.buttons["Object"])
    user.drag(*FLOOR)
    user.export("learned", tmp_path / "learned.safetensors", answer)
    user.session.choose(user.viewer.add_image(photos[0][:, ::-1]))
    user.click(widget.buttons["Apply learned…"])
    assert user.shown()[185, -45]


def test_own_layers_and_images_in_memory_survive_a_project(user, new_user, discs, tmp_path, answer):
    users = user, new_user()
    for each in users:
        each.viewer.add_image(np.stack(discs[0]))
    widgets = [each.widget("Correct") for each in users]
    user.session.stand_in("coarse", user.viewer.add_labels(np.uint8(~np.stack(discs[1]))))
    user.click(user.widget("Co-segment").run_button)
    answer(tmp_path / "work.coseg")
    user.click(widgets[0].buttons["Save…"])
    users[1].click(widgets[1].buttons["Project…"])
    users[1].click(users[1].widget("Co-segment").run_button)
    np.testing.assert_array_equal(users[1].shown(), user.shown())


def test_a_damaged_project_and_an_unwritable_one_get_a_message(user, widget, folder, answer):
    answer(folder / "a1.png")
    user.click(widget.buttons["Project…"])
    assert "damaged or is not a project" in widget.status.value
    answer(folder / "a1.png/work.coseg")
    user.click(widget.buttons["Save…"])
    assert widget.status.value.startswith("Not saved. Cannot write")


def test_restoring_keeps_newer_strokes(user, new_user, widget, folder):
    user.click(widget.buttons["Object"])
    user.layer("strokes").paint((0, 190, 20), 2)
    user.wait()
    again = new_user()
    again.open(folder)
    widget = again.widget("Correct")
    again.click(widget.buttons["Background"])
    again.layer("strokes").paint((0, 10, 10), 1)
    again.wait()
    again.click(widget.restore_button)
    assert again.shown("strokes")[0, [190, 10], [20, 10]].tolist() == [2, 1]


def test_a_save_in_mid_run_knows_that_its_masks_are_old(user, widget, tmp_path):
    user.click(widget.buttons["Object"])
    user.layer("strokes").paint((0, 190, 20), 2)
    user.session.update()
    widget.saver.save(tmp_path / "work.coseg")
    user.wait()
    assert (
        "predate"
        in export_project(open_results(tmp_path / "work.coseg"), "png", tmp_path / "out")[0]
    )


def test_a_failed_background_save_stays_in_sight(user, folder, monkeypatch):
    monkeypatch.setenv("COSEG_RECOVERY", str(folder / "a1.png"))
    user.open(folder)
    widget = user.widget("Correct")
    user.click(widget.buttons["Object"])
    user.drag(*FLOOR)
    assert widget.status.value.startswith("Not saved. Cannot write")


def test_a_new_stroke_overrules_an_older_edit(user, widget):
    user.layer("refine").paint((0, 185, 40), 1)
    user.click(widget.buttons["Background"])
    user.drag(*FLOOR)
    assert not user.shown()[user.shown("strokes") == 1].any()


def test_new_data_of_the_same_shape_keeps_the_strokes(user, discs):
    source, widget = user.viewer.add_image(np.stack(discs[0])), user.widget("Correct")
    user.click(widget.buttons["Object"])
    user.layer("strokes").paint((0, 5, 5), 2)
    user.wait()
    source.data = source.data[::-1]
    assert "out of date" in widget.status.value
    user.click(widget.buttons["Run"])
    assert (len(user.viewer.layers), user.shown()[0, 5, 5]) == (3, 1)
    assert user.shown()[0][discs[1][-1]].mean() > 0.9
