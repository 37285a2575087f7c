import gc
import threading

import dask.array as da
import numpy as np
import pytest
import tifffile
from PIL import Image
from qtpy.QtCore import Qt

from napari_coseg import cosegment
from napari_coseg.pipeline import refinement
from napari_coseg.ui.saving import saver_of


@pytest.fixture
def gate(monkeypatch):
    """Holds a run after its first image, until it is set."""
    opened, refined, calls = threading.Event(), refinement.refined, []

    def held(self, index):
        calls.append(index)
        assert threading.current_thread() is not threading.main_thread()
        if len(calls) > 1:
            opened.wait(60)
        return refined(self, index)

    monkeypatch.setattr(refinement, "refined", held)
    yield opened
    opened.set()


def start(user, folder):
    """Press Run, and return once the first mask shows."""
    source, widget = user.open(folder), user.widget("Co-segment")
    user.click(widget.run_button, wait=False)
    user.qtbot.waitUntil(lambda: len(user.viewer.layers) == 2, timeout=60_000)
    return source, widget


def test_run_and_save_give_the_masks_of_the_command_line(user, folder, coseg, tmp_path, answer):
    user.open(folder)
    widget = user.widget("Co-segment")
    user.click(widget.run_button)
    user.export("png", tmp_path / "saved", answer)
    coseg("run", folder, "-o", tmp_path / "out")
    shown = np.asarray(user.layer("refine").data)
    assert shown.shape == (3, 235, 296)
    for plane, name in zip(shown, ("a1.png", "a2.png", "a10.png"), strict=True):
        written = np.asarray(Image.open(tmp_path / "out/masks" / name))
        np.testing.assert_array_equal(Image.open(tmp_path / "saved" / name), written)
        np.testing.assert_array_equal(plane[: len(written), : written.shape[1]], written > 0)
        assert plane.sum() == np.count_nonzero(written)


def test_a_long_stack_shows_its_first_mask_before_it_has_been_read(user, gate):
    reads = set()

    def plane(block_id):
        reads.add(block_id[0])
        return np.random.default_rng(block_id[0]).integers(0, 255, (1, 32, 32), np.uint8)

    stack = da.map_blocks(plane, chunks=((1,) * 2000, (32,), (32,)), meta=np.empty(0, np.uint8))
    user.viewer.add_image(stack, contrast_limits=(0, 255))
    widget = user.widget("Co-segment")
    user.session.change({"saliency.prior": "classical", "refine.method": "none"})
    user.click(widget.run_button, wait=False)
    user.qtbot.waitUntil(lambda: bool(user.session.workspace.results), timeout=60_000)
    started_from = user.session.workspace.work
    with user.session.editing() as document:
        document.rename_class(2, "cell")
    assert user.session.workspace.gives_the_same("refine", started_from)
    assert len(reads) < 150  # The sample, and the gallery's thumbnails.
    user.session.runs.cancel()
    assert user.session.state("refine") == "out of date"


def test_a_large_group_is_up_to_date_once_its_run_has_ended(user):
    user.viewer.add_image(np.random.default_rng(0).integers(0, 255, (110, 32, 32), np.uint8))
    widget = user.widget("Co-segment")
    user.session.change({"saliency.prior": "classical", "refine.method": "none"})
    user.click(widget.run_button)
    assert (len(user.session.workspace.results), user.session.state("refine")) == (
        110,
        "up to date",
    )


def test_the_run_of_a_large_group_opens_up_to_date(user, coseg, tmp_path):
    planes = np.random.default_rng(0).integers(0, 255, (110, 32, 32), np.uint8)
    tifffile.imwrite(stack := tmp_path / "stack.tif", planes)
    coseg("run", stack, "-o", tmp_path / "out", "--set=saliency.prior=classical", "--refine=none")
    saver_of(user.session).open(tmp_path / "out")
    user.wait()
    assert user.session.state("refine") == "up to date"


def test_file_names_show_while_stepping(user, folder):
    layer = user.open(folder)
    caption = user.viewer.canvas.overlays.text
    user.viewer.dims.set_current_step(0, 2)
    assert (caption.text, caption.visible) == ("a10.png  (3 of 3)", True)
    user.viewer.layers.remove(layer)
    assert not caption.visible


def test_brush_edits_survive_a_rerun_and_can_be_undone(user, folder):
    user.open(folder)
    widget = user.widget("Co-segment")
    user.click(widget.run_button)
    masks = user.layer("refine")
    masks.mode = "paint"
    user.drag((190, 20), (190, 60))
    assert masks.data[0, 190, 20:60].all()
    user.session.change({"refine.method": "none"})
    user.click(widget.run_button)
    assert len(user.viewer.layers) == 2
    assert masks.data[0, 190, 20:60].all()
    masks.undo()
    assert (user.session.settings.refine.method, masks.data[0, 190, 40]) == ("edges", 1)
    masks.undo()
    assert not masks.data[0, 190, 20:60].any()


def test_assigned_data_counts_as_an_edit(user, folder):
    user.open(folder)
    widget = user.widget("Co-segment")
    user.click(widget.run_button)
    edited = np.asarray(user.layer("refine").data)
    edited[1, :9, :9] = 1
    user.layer("refine").data = edited
    user.click(widget.run_button)
    np.testing.assert_array_equal(user.layer("refine").data, edited)


@pytest.mark.parametrize("lead", [(), (4,), (2, 2)])
def test_any_image_layer_gets_masks_that_lie_over_it(user, discs, lead):
    images = discs[0][: int(np.prod(lead))]
    source = user.viewer.add_image(np.reshape(images, (*lead, 120, 160, 3)), rgb=True)
    source.scale, source.translate = [*[1] * len(lead), 2, 3], [*[0] * len(lead), 5, 7]
    user.click(user.widget("Co-segment").run_button)
    masks = user.layer("refine")
    np.testing.assert_array_equal(masks.extent.world, source.extent.world)
    np.testing.assert_array_equal(
        np.reshape(masks.data[...], (-1, 120, 160)), cosegment(images).masks
    )


def test_cancel_stops_the_run_and_it_can_start_again(user, folder, gate):
    _, widget = start(user, folder)
    assert widget.progress.isVisible()
    assert "of 3" in widget.progress.text()
    user.click(widget.cancel_button)
    gate.set()
    user.qtbot.wait(300)
    assert widget.status.value == "Cancelled. The masks are out of date: press Run."
    assert np.asarray(user.layer("refine").data).any((1, 2)).tolist() == [True, False, False]
    user.click(widget.run_button)
    assert np.asarray(user.layer("refine").data).any((1, 2)).all()


def test_renaming_layers_and_closing_the_widget_in_mid_run_do_no_harm(user, folder, gate):
    source, widget = start(user, folder)
    source.name, user.layer("refine").name = "one", "two"
    assert widget.images.current_choice == "one"
    user.viewer.window.remove_dock_widget(widget.native)
    widget.native.deleteLater()
    del widget
    gc.collect()
    gate.set()
    user.wait()
    assert np.asarray(user.viewer.layers["two"].data).any((1, 2)).all()


@pytest.mark.parametrize("position", [0, 1], ids=["images", "masks"])
def test_deleting_a_layer_in_mid_run_does_no_harm(user, folder, gate, position):
    _, widget = start(user, folder)
    del user.viewer.layers[position]
    gate.set()
    user.qtbot.wait(300)
    assert len(user.viewer.layers) == 1
    assert widget.run_button.enabled
    assert not user.session.failed


def test_errors_show_as_plain_text_and_leave_no_layer(user, folder, no_models):
    widget = user.widget("Co-segment")
    user.click(widget.run_button)
    assert "Open some images first" in widget.status.value
    user.open(folder)
    user.click(widget.run_button)
    assert "has no dinov2-small" in widget.status.value
    assert widget.status.native.textFormat() == Qt.TextFormat.PlainText
    assert len(user.viewer.layers) == 1


def test_broken_files_cost_no_other_mask(user, folder):
    (folder / "text.jpg").write_text("hello")
    (folder / "z.png").write_bytes((folder / "a1.png").read_bytes()[:70_000])
    user.open(folder)
    widget = user.widget("Co-segment")
    user.click(widget.run_button)
    assert "Done: 3 images" in widget.status.value
    assert np.asarray(user.layer("refine").data)[:3].any((1, 2)).all()
