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
from napari_coseg.group import from_arrays
from napari_coseg.io.exports import Labelled, export
from napari_coseg.io.projects import Project, open_project, save_project
from napari_coseg.io.readers import open_group
from napari_coseg.io.results import open_results
from napari_coseg.io.settings_file import read_settings

EXAMPLES = Path(__file__).parent / "examples"
NAMES = ["a1", "a2", "a10"]


@pytest.fixture
def saved(folder, tmp_path):
    group = open_group(folder)
    marks = Packed.of(np.eye(*group[1].shape, dtype=np.uint8))
    depth = Packed.of(np.full((5, 6), 900.5, np.float32))
    maps = {"strokes": {1: marks}, "results": {1: marks}, "depth": {0: depth}}
    project = Project(group, Settings().changed({"mvsgc.lam": 7}), maps, {2: "vélo"}, {1: 0.5})
    save_project(project, tmp_path / "work.coseg")
    return project, tmp_path / "work.coseg"


def test_a_project_moves_with_its_images(saved, tmp_path, tmp_path_factory):
    project, _ = saved
    moved = shutil.move(tmp_path, tmp_path_factory.mktemp("elsewhere") / "moved")
    opened = open_project(moved / "work.coseg")
    assert opened.group[0].path == moved / "photos/a1.png"
    for field in ("settings", "maps", "class_names", "confidences", "notes"):
        assert getattr(opened, field) == getattr(project, field)


def test_moved_images_are_named_and_can_be_pointed_to(saved, folder):
    elsewhere = folder.rename(folder.with_name("elsewhere"))
    with pytest.raises(CosegError, match=r"have moved: there is no .*a1\.png"):
        open_project(saved[1])
    assert open_project(saved[1], elsewhere).notes == ()


def test_changed_and_missing_images_are_named_and_the_work_is_kept(saved, folder):
    (folder / "a1.png").unlink()
    Image.new("RGB", (9, 9)).save(folder / "a2.png")
    opened = open_project(saved[1])
    assert "a1.png is missing" in opened.notes[0]
    assert "a2.png has changed" in opened.notes[1]
    assert opened.maps == saved[0].maps


def test_work_follows_its_image_when_the_folder_has_grown(saved, folder):
    shutil.copy(folder / "a1.png", folder / "a0.png")
    assert list(open_project(saved[1], open_group(folder)).maps["strokes"]) == [2]


@given(at=st.integers(0, 10**5), cut=st.booleans())
def test_damage_never_passes_for_other_work(saved, at, cut):
    project, path = saved
    content = bytearray(path.read_bytes())
    content[at % len(content)] ^= 0x21
    (broken := path.with_name("broken.coseg")).write_bytes(content[: at % 900] if cut else content)
    try:
        assert open_project(broken).maps == project.maps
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
    assert open_project(path).maps == project.maps


def test_the_files_of_format_version_1_open_whole():
    project = open_project(EXAMPLES / "version1.coseg")
    sums = {
        kind: {i: int(p.unpack().sum()) for i, p in m.items()} for kind, m in project.maps.items()
    }
    assert sums == json.loads((EXAMPLES / "version1.expected.json").read_text(), object_hook=_keys)
    assert (project.notes, project.class_names) == ((), {2: "disc", 3: "square"})
    assert (project.settings.mvsgc.lam, project.settings.views.use) == (50, ("texton", "deep"))
    assert project.settings == read_settings(EXAMPLES / "version1.settings.json", Settings())
    assert not (project.settings.saliency.two_heads or project.settings.masks.empty_strangers)
    assert sorted(project.learned.examples) == [2, 3]
    assert len(cosegment(project.group, learned=project.learned).classes) == 3


def test_the_files_of_format_version_2_open_whole():
    project = open_project(EXAMPLES / "version2.coseg")
    assert (project.notes, project.strangers, list(project.maps["present"])) == ((), {2}, [1])
    assert project.settings == read_settings(EXAMPLES / "version2.settings.json", Settings())
    assert (project.settings.masks.method, project.settings.saliency.model) == ("network", "discs")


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
    assert (list(project.maps["accepted"]), project.settings.mvsgc.lam) == ([1], 9)
    assert project.labelled().labels[1]().all()


def test_export_writes_every_format(coseg, folder, photos, tmp_path):
    out = tmp_path / "out"
    coseg("run", folder, "-o", out)
    for form in ("png", "cutouts", "tiff", "coco", "learned"):
        assert coseg("export", out, "--format", form)[0] == 0
    coco = COCO(out / "masks.coco.json")
    with tifffile.TiffFile(out / "masks.tif") as stack:
        pages = [(page.tags["PageName"].value, page.asarray()) for page in stack.pages]
    for index, name in enumerate(NAMES):
        mask = np.asarray(Image.open(out / f"masks/{name}.png"))
        np.testing.assert_array_equal(Image.open(out / f"exported/{name}.png"), mask)
        cutout = np.dstack([photos[index] * (mask > 0)[..., None], mask])
        np.testing.assert_array_equal(Image.open(out / f"cutouts/{name}.png"), cutout)
        np.testing.assert_array_equal(pages[index][1], mask)
        np.testing.assert_array_equal(coco.annToMask(coco.imgToAnns[index + 1][0]), mask > 0)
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
