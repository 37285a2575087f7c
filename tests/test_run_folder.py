"""A run's folder and its exports lose nobody's work, and hold nothing stale."""

import csv
import json
import os
import shutil

import numpy as np
import pytest
import tifffile
from filelock import FileLock
from PIL import Image

from napari_coseg import CosegError, Settings, cosegment
from napari_coseg.api import prepare
from napari_coseg.batch.run_folder import write_run
from napari_coseg.io.runs import open_results
from napari_coseg.progress import Cancelled

QUICK = "--set=saliency.prior=classical", "--refine=none"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def images(tmp_path, discs):
    (path := tmp_path / "images").mkdir()
    for number, image in enumerate(discs[0]):
        Image.fromarray(image).save(path / f"f{number}.png")
    return path


@pytest.fixture
def run(coseg, images, out):
    def with_options(*options):
        status, output, errors = coseg("run", images, "-o", out, *QUICK, *options)
        assert status == 0, errors
        return output

    return with_options


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def fill(path):
    """Edit a mask, as another program would."""
    Image.new("L", Image.open(path).size, 255).save(path)


def is_filled(path):
    return bool(np.all(Image.open(path)))


@pytest.mark.parametrize("form", ["tiff", "coco"])
@pytest.mark.parametrize("is_earlier_export", [True, False])
def test_an_export_replaces_no_edited_or_foreign_file(coseg, run, out, form, is_earlier_export):
    run()
    command = "export", out, "-f", form, "-o", (path := out.with_name("mine"))
    if is_earlier_export:
        assert coseg(*command)[0] == coseg(*command)[0] == 0
    path.write_bytes(b"mine")
    status, _, errors = coseg(*command)
    assert (status, path.read_bytes(), "would be replaced" in errors) == (2, b"mine", True)
    assert coseg(*command, "--overwrite")[0] == 0
    assert path.read_bytes() != b"mine"


def test_python_and_evaluate_keep_to_the_same_rule(coseg, dataset, discs, tmp_path):
    (path := tmp_path / "mine").write_text("mine")
    result = cosegment(discs[0][:1])
    for write in (result.save_learned, lambda to: result.export(to, "coco")):
        with pytest.raises(CosegError, match="would be replaced"):
            write(path)
    assert (coseg("evaluate", dataset, "--json", path)[0], path.read_text()) == (2, "mine")


def test_an_input_is_known_under_any_other_name(coseg, run, images, out):
    run()
    os.link(images / "f0.png", other := out.with_name("F0.PNG"))  # As a disk that ignores case.
    status, _, errors = coseg("export", out, "-f", "tiff", "-o", other, "--overwrite")
    assert (status, "The input" in errors) == (2, True)


@pytest.mark.parametrize("name", ["images.csv", "settings.json"])
def test_an_edited_summary_stays_and_the_new_one_goes_beside_it(run, out, name):
    run()
    path, beside = out / name, out / name.replace(".", ".new.")
    fresh = path.read_text()
    path.write_text(edited := fresh.replace("\n", " \n"))
    assert beside.name in run()
    assert (path.read_text(), beside.read_text()) == (edited, fresh)
    path.unlink()
    run()
    assert (path.read_text(), beside.exists()) == (fresh, False)


def test_an_edited_mask_follows_its_image_when_the_inputs_are_renumbered(coseg, run, images, out):
    run()
    fill(out / "masks/f1.png")
    for number in (3, 2, 1, 0):
        (images / f"f{number}.png").rename(images / f"f{number + 1}.png")
    before, after = out.with_name("before"), out.with_name("after")
    assert coseg("export", out, "-o", before)[0] == 0
    run()
    assert coseg("export", out, "-o", after)[0] == 0
    for folder in (before, out / "masks", after):
        assert [is_filled(folder / f"f{n}.png") for n in (1, 2, 3, 4)] == [
            False,
            True,
            False,
            False,
        ]


def test_results_go_with_their_input_and_an_edit_comes_back_with_it(run, images, out, tmp_path):
    run("--instances")
    fill(out / "masks/f1.png")
    (images / "f0.png").unlink()
    (images / "f1.png").rename(tmp_path / "away.png")
    (images / "f2.png").rename(images / "g.png")
    assert "set-aside" in run("--instances")
    assert names(out / "masks") == ["f3.png", "g.png"]
    assert names(out / "instances") == ["f3.tif", "g.tif"]
    (tmp_path / "away.png").rename(images / "back.png")
    run()
    assert is_filled(out / "masks/back.png") and not (out / "set-aside").exists()


def test_a_run_on_other_images_sets_the_earlier_masks_aside(coseg, run, folder, out):
    run()
    assert coseg("run", folder, "-o", out, *QUICK)[0] == 0
    assert names(out / "masks") == ["a1.png", "a10.png", "a2.png"]
    assert len(list(out.glob("set-aside/*/masks/f?.png"))) == 4


def test_a_stopped_rerun_is_known_to_be_unfinished(coseg, run, images, out):
    def stop(task, done, _):
        if task == "Masking" and done == 2:
            raise Cancelled

    run()
    with pytest.raises(Cancelled):
        write_run(prepare(images, Settings(), progress=stop), out)
    status, _, errors = coseg("export", out)
    assert (status, "not finished" in errors, (out / "images.csv").exists()) == (2, True, False)
    run()
    assert coseg("export", out)[0] == 0


def test_a_rerun_that_fails_at_once_leaves_the_finished_run(coseg, run, images, out):
    run()
    assert coseg("run", images, "-o", out, "--model", "nothing")[0] == 2
    assert coseg("export", out)[0] == 0


def test_two_runs_cannot_share_a_folder(coseg, run, images, out):
    run()
    with FileLock(out / ".resume/lock"):
        status, _, errors = coseg("run", images, "-o", out)
    assert (status, "Another run" in errors) == (2, True)


def test_our_own_exports_never_become_inputs(coseg, discs, tmp_path):
    for number, image in enumerate(discs[0]):
        Image.fromarray(image).save(tmp_path / f"{number}.bmp")
    command = "run", tmp_path, "-o", tmp_path, *QUICK
    coseg(*command)
    for form in (["-f", "tiff"], ["-f", "cutouts", "-o", tmp_path]):
        assert coseg("export", tmp_path, *form)[0] == 0
    coseg(*command)
    assert len(list(csv.DictReader((tmp_path / "images.csv").read_text().splitlines()))) == 4


def test_an_edit_to_one_plane_locks_only_that_plane(coseg, discs, tmp_path, out):
    tifffile.imwrite(path := tmp_path / "stack.tif", np.stack(discs[0]), photometric="rgb")
    coseg("run", path, "-o", out, *QUICK)
    masks = tifffile.imread(out / "masks/stack.tif")
    masks[2] = 255
    tifffile.imwrite(out / "masks/stack.tif", masks, photometric="minisblack")
    assert list(open_results(out).work.annotations) == [2]
    coseg("run", path, "-o", out)
    assert list(open_results(out).work.annotations) == [2]


def test_strokes_for_a_stack_of_two_unnamed_axes_land_on_their_plane(nuclei, tmp_path):
    stack = np.array([[nuclei(5 * t + z, shape=(64, 96))[0] for z in range(5)] for t in range(2)])
    strokes = np.zeros(stack.shape, np.uint8)
    strokes[0, 3, 1, 80:] = 2
    (tmp_path / "strokes").mkdir()
    tifffile.imwrite(tmp_path / "a.tif", stack, photometric="minisblack")
    tifffile.imwrite(tmp_path / "strokes/a.tif", strokes, photometric="minisblack")
    assert list(
        prepare(tmp_path / "a.tif", Settings(), strokes=tmp_path / "strokes").annotations
    ) == [3]


def test_evaluate_pairs_each_frame_and_each_picture_with_its_own_truth(coseg, discs, tmp_path):
    for folder, arrays in zip(("images", "masks"), (discs[0], np.uint8(discs[1])), strict=True):
        (tmp_path / "set" / folder).mkdir(parents=True)
        kind = "rgb" if folder == "images" else "minisblack"
        tifffile.imwrite(tmp_path / "set" / folder / "a.tif", arrays[:2], photometric=kind)
        Image.fromarray(arrays[3]).save(tmp_path / "set" / folder / "b.png")
    assert coseg("evaluate", tmp_path / "set", "--json", tmp_path / "scores.json")[0] == 0
    mean = json.loads((tmp_path / "scores.json").read_text())["mean"]
    assert (mean["images"], mean["iou"] > 90) == (3, True)


def test_a_copy_of_a_run_without_its_hidden_files_is_still_ours(coseg, run, images, out):
    run()
    shutil.rmtree(out / ".napari-coseg")
    assert "Kept" not in run("--refine=edges")
