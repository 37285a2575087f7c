import json
import os
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image
from pycocotools.coco import COCO

from napari_coseg import CosegError, Settings, cosegment
from napari_coseg.arrays import Packed
from napari_coseg.document.annotations import Annotations, Overrides
from napari_coseg.document.results import ImageResult
from napari_coseg.document.work import Work
from napari_coseg.images.group import from_arrays
from napari_coseg.io import project_maps
from napari_coseg.io.exports import export
from napari_coseg.io.exports.labelled import Labelled
from napari_coseg.io.project_file import ProjectFile
from napari_coseg.io.projects import Project, open_project
from napari_coseg.io.readers import open_group
from napari_coseg.io.runs import open_results
from napari_coseg.io.settings_file import read_settings

EXAMPLES = Path(__file__).parent / "examples"
NAMES = ["a1", "a2", "a10"]


def save_project(project, path):
    file = ProjectFile()
    file.opened(path)
    file.save(project, path)


@pytest.fixture
def saved(folder, tmp_path):
    group = open_group(folder)
    marks = Packed.of(np.eye(*group[1].shape, dtype=np.uint8))
    work = Work(
        Settings().changed({"mvsgc.lam": 7}),
        {1: Annotations(strokes=marks), 2: Annotations(absent=True)},
        Overrides(depth={0: Packed.of(np.full((5, 6), 900.5, np.float32))}),
        {2: "vélo"},
    )
    project = Project(group, work, {1: ImageResult(marks, 0.5)})
    save_project(project, tmp_path / "work.coseg")
    return project, tmp_path / "work.coseg"


def stroked(project):
    return [project.group[i].name for i, one in project.work.annotations.items() if one.strokes]


def test_a_project_moves_with_its_images(saved, tmp_path, tmp_path_factory):
    project, _ = saved
    moved = shutil.move(tmp_path, tmp_path_factory.mktemp("elsewhere") / "moved")
    opened = open_project(moved / "work.coseg")
    assert opened.group[0].path == moved / "photos/a1.png"
    assert (opened.work, opened.results, opened.notes) == (project.work, project.results, ())


def test_moved_images_are_named_and_can_be_pointed_to(saved, folder):
    elsewhere = folder.rename(folder.with_name("elsewhere"))
    with pytest.raises(CosegError, match=r"have moved: there is no .*a1\.png"):
        open_project(saved[1])
    assert open_project(saved[1], elsewhere).notes == ()


def test_a_project_follows_its_folder_and_says_so(saved, folder):
    Image.new("RGB", (9, 9)).save(folder / "a0.png")
    (folder / "a10.png").unlink()
    opened = open_project(saved[1])
    assert [member.name for member in opened.group] == ["a0.png", "a1.png", "a2.png"]
    assert "gone: a10.png" in opened.notes[0] and "new: a0.png" in opened.notes[1]
    assert stroked(opened) == ["a2.png"]


@given(st.permutations(["a1.png", "a2.png", "a10.png", "b.png"]))
def test_work_follows_its_image_under_any_name(saved, folder, tmp_path_factory, names):
    renamed = tmp_path_factory.mktemp("renamed")
    for old, new in zip(NAMES, names, strict=False):
        shutil.copy(folder / f"{old}.png", renamed / new)
    opened = open_project(saved[1], renamed)
    assert (stroked(opened), opened.notes) == ([names[1]], ())


def test_work_outlasts_a_change_to_its_files_metadata(saved, folder):
    Image.open(folder / "a2.png").copy().save(folder / "a2.png", dpi=(300, 300))
    assert stroked(open_project(saved[1])) == ["a2.png"]


def test_work_on_a_replaced_image_is_kept_for_when_it_comes_back(saved, folder):
    project, path = saved
    original = (folder / "a2.png").read_bytes()
    Image.open(folder / "a2.png").rotate(180).save(folder / "a2.png")
    opened = open_project(path)
    assert (stroked(opened), "other images: a2.png" in opened.notes[0]) == ([], True)
    save_project(opened, path)
    (folder / "back.png").write_bytes(original)
    again = open_project(path)
    assert stroked(again) == ["back.png"]
    assert again.work.of(3).strokes == project.work.of(1).strokes


def test_a_project_of_chosen_files_gains_no_others(folder, tmp_path):
    save_project(Project(open_group([folder / "a2.png"])), tmp_path / "one.coseg")
    assert [member.name for member in open_project(tmp_path / "one.coseg").group] == ["a2.png"]


def test_a_save_replaces_only_the_version_that_was_opened(saved):
    project, path = saved
    first, second = ProjectFile(), ProjectFile()
    for file in (first, second):
        file.opened(path)
    first.save(Project(project.group), path)
    for file in (second, ProjectFile()):
        with pytest.raises(CosegError, match="Choose another name"):
            file.save(project, path)
    assert not open_project(path).work.annotations


@given(at=st.integers(0, 10**5), cut=st.booleans())
def test_damage_never_passes_for_other_work(saved, at, cut):
    project, path = saved
    content = bytearray(path.read_bytes())
    content[at % len(content)] ^= 0x21
    (broken := path.with_name("broken.coseg")).write_bytes(content[: at % 900] if cut else content)
    try:
        assert open_project(broken).work == project.work
    except CosegError as error:
        assert "broken.coseg" in str(error)


def test_a_newer_project_is_refused(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "new.coseg", "w") as archive:
        archive.writestr(
            "project.json", json.dumps({"format": "napari-coseg project", "version": 99})
        )
    with pytest.raises(CosegError, match="newer napari-coseg"):
        open_project(path)


def test_a_full_disk_leaves_the_earlier_save_whole(saved, monkeypatch):
    project, path = saved

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(CosegError, match="No space left"):
        save_project(Project(project.group), path)
    assert open_project(path).work == project.work


def sums_by_kind(project):
    """Return the sum of each map, by its kind in the file and then by its image."""
    sums = {"results": {i: int(r.mask.unpack().sum()) for i, r in project.results.items()}}
    for index in range(len(project.group)):
        own = {name: maps.get(index) for name, maps in vars(project.work.overrides).items()}
        for kind, packed in project_maps.by_kind(project.work.of(index), own).items():
            sums.setdefault(kind, {})[index] = int(packed.unpack().sum())
    return sums


def test_the_files_of_format_version_1_open_whole():
    project = open_project(EXAMPLES / "version1.coseg")
    work, settings = project.work, project.work.settings
    expected = json.loads((EXAMPLES / "version1.expected.json").read_text(), object_hook=_keys)
    absent = [index for index, total in expected["accepted"].items() if not total]
    expected["imported"] = expected["accepted"] = {
        index: total for index, total in expected["accepted"].items() if total
    }
    expected["edits"] |= expected.pop("edits set aside", {})
    assert sums_by_kind(project) == expected
    assert [index for index, one in work.annotations.items() if one.absent] == absent
    assert (project.notes, work.class_names) == ((), {2: "disc", 3: "square"})
    assert (settings.mvsgc.lam, settings.views.use) == (50, ("texton", "deep"))
    assert settings == read_settings(EXAMPLES / "version1.settings.json", Settings())
    assert not (settings.saliency.use_motion or settings.masks.empty_strangers)
    assert work.learned.classes == [2, 3]
    assert len(cosegment(project.group, learned=work.learned).classes) == 3


def test_the_files_of_format_version_2_open_whole():
    project = open_project(EXAMPLES / "version2.coseg")
    settings = project.work.settings
    assert (project.notes, project.work.annotations) == ((), {1: Annotations(present=True)})
    assert [result.stranger for result in project.results.values()] == [False, False, True]
    assert settings == read_settings(EXAMPLES / "version2.settings.json", Settings())
    assert (settings.masks.method, settings.saliency.model) == ("network", "discs")


def test_the_files_of_format_version_3_open_whole():
    project = open_project(EXAMPLES / "version3.coseg")
    work = project.work
    assert sums_by_kind(project) == {
        "results": {0: 48},
        "strokes": {0: 96},
        "imported": {1: 48},
        "edits": {1: 96},
    }
    assert (project.notes, work.of(2).absent, work.settings.saliency.object_width) == ((), True, 12)
    assert work.detached[0].entry["name"] == "gone.png"
    assert work.settings == read_settings(EXAMPLES / "version3.settings.json", Settings())


def test_the_files_of_format_version_4_open_whole():
    project = open_project(EXAMPLES / "version4.coseg")
    assert sums_by_kind(project) == sums_by_kind(open_project(EXAMPLES / "version3.coseg"))
    assert (project.notes, project.results[0].suspect) == ((), True)
    assert project.work.settings == read_settings(EXAMPLES / "version4.settings.json", Settings())


def test_a_learned_field_of_0_2_0_still_applies(nuclei):
    image, _ = nuclei(0)
    result = cosegment([image], learned=EXAMPLES / "version1.field.safetensors")
    assert result.plan.prior == "field"
    assert not result.masks[0].any()  # It was taught that the nuclei are background.


def test_a_run_of_0_2_0_opens_and_is_taken_over_without_loss(coseg, tmp_path):
    shutil.copytree(EXAMPLES, tmp_path, dirs_exist_ok=True)
    out = tmp_path / "run2"
    assert len(open_results(out).results) == 3
    assert not open_results(out).work.annotations
    (out / "images.csv").write_text(edited := (out / "images.csv").read_text() + "a note")
    (tmp_path / "images/2.png").unlink()
    status, output, _ = coseg("run", tmp_path / "images", "-o", out)
    assert (status, "Kept" in output) == (0, False)
    assert sorted(path.name for path in (out / "masks").iterdir()) == ["0.png", "1.png"]
    assert (out / "set-aside/earlier/images.csv").read_text() == edited


@pytest.mark.parametrize(("version", "model"), [(1, "fusion-vgg"), (2, "fusion-dino")])
def test_the_network_of_version_1_settings_is_fusion_vgg(tmp_path, version, model):
    path = tmp_path / "settings.json"
    path.write_text(json.dumps({"version": version, "masks": {"method": "network"}}))
    assert read_settings(path, Settings()).saliency.model == model


def _keys(content):
    return {int(key) if key.isdecimal() else key: value for key, value in content.items()}


def test_a_run_opens_with_its_edited_masks_accepted(coseg, folder, tmp_path):
    coseg("run", folder, "-o", tmp_path, "--set", "mvsgc.lam=9")
    Image.new("L", Image.open(folder / "a2.png").size, 255).save(tmp_path / "masks/a2.png")
    project = open_results(tmp_path)
    assert (list(project.work.annotations), project.work.settings.mvsgc.lam) == ([1], 9)
    assert project.work.of(1).accepted
    assert project.labelled().masks[1]().all()


def test_export_writes_every_format(coseg, folder, photos, tmp_path):
    out = tmp_path / "out"
    coseg("run", folder, "-o", out)
    for form in ("png", "tiff", "coco", "learned"):
        assert coseg("export", out, "--format", form)[0] == 0
    assert coseg("export", out, "--format", "cutouts", "--edges", "hard")[0] == 0
    coco = COCO(out / "masks.coco.json")
    with tifffile.TiffFile(out / "masks.tif") as stack:
        pages = [(page.tags["PageName"].value, page.asarray()) for page in stack.pages]
    for index, name in enumerate(NAMES):
        mask = np.asarray(Image.open(out / f"masks/{name}.png"))
        np.testing.assert_array_equal(Image.open(out / f"exported/{name}.png"), mask)
        cutout = np.dstack([photos[index] * (mask > 0)[..., None], mask])
        np.testing.assert_array_equal(Image.open(out / f"cutouts/{name}.png"), cutout)
        np.testing.assert_array_equal(pages[index][1], mask)
        np.testing.assert_array_equal(sum(map(coco.annToMask, coco.imgToAnns[index + 1])), mask > 0)
        assert pages[index][0] == coco.imgs[index + 1]["file_name"] == f"{name}.png"
    assert cosegment(photos[:1], learned=out / "learned.safetensors").masks[0].any()


def test_export_never_replaces_the_photos(coseg, folder, tmp_path):
    before = (folder / "a1.png").read_bytes()
    coseg("run", folder, "-o", tmp_path)
    assert coseg("export", tmp_path, "--format", "cutouts", "--to", folder)[0] == 2
    for form in ("tiff", "learned"):
        assert coseg("export", tmp_path, "--format", form, "--to", folder / "a1.png")[0] == 2
    assert (folder / "a1.png").read_bytes() == before


@given(arrays(np.uint8, array_shapes(min_dims=2, max_dims=2), elements=st.sampled_from([0, 1, 3])))
def test_pycocotools_reads_back_the_same_pixels(tmp_path, labels):
    export(Labelled(from_arrays([labels]), {0: labels.copy}, {3: "b"}), "coco", tmp_path / "a.json")
    coco, read = COCO(tmp_path / "a.json"), np.zeros_like(labels)
    for annotation in coco.anns.values():
        name = coco.cats[annotation["category_id"]]["name"]
        read[coco.annToMask(annotation) > 0] = {"object": 1, "b": 3}[name]
    np.testing.assert_array_equal(read, labels)


def test_an_export_replaces_only_an_earlier_export_of_the_same_image(photos, tmp_path):
    cosegment(photos[:1]).export(tmp_path)
    first = (tmp_path / "0.png").read_bytes()
    for images, form in [(photos[1:2], "png"), (photos[:1], "cutouts")]:
        with pytest.warns(UserWarning, match="Did not replace"):
            cosegment(images).export(tmp_path, form)
    assert (tmp_path / "0.png").read_bytes() == first
    cosegment(photos[:1], refine="none").export(tmp_path)
    assert (tmp_path / "0.png").read_bytes() != first
