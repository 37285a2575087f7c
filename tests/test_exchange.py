"""Exports, read back by other programs' libraries and by us; and imports of their files."""

import json

import av
import cv2
import numpy as np
import pytest
import roifile
import shapely
import tifffile
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from pycocotools.coco import COCO
from scipy import ndimage
from skimage.draw import polygon2mask

from napari_coseg import CosegError, cosegment
from napari_coseg.arrays import Packed
from napari_coseg.evaluation.scores import iou
from napari_coseg.images.group import from_arrays
from napari_coseg.io.exports import export
from napari_coseg.io.exports.labelled import Labelled
from napari_coseg.io.imports import read_annotations
from napari_coseg.io.readers import open_group

NAMES = {2: '=cat, "tabby"', 3: "no: <b>é</b>"}
SHAPE = 60, 80


def blobs(seed):
    """Return labels of ragged objects, some with holes, and a mask with their classes."""
    rng = np.random.default_rng(seed)
    labels = ndimage.label(
        ndimage.gaussian_filter(rng.normal(size=SHAPE), 2) > 0.03, np.ones((3, 3))
    )[0]
    labels = np.uint32(3 * labels)
    return labels, np.uint8(np.where(labels % 2, 3, 1) * (labels > 0))


def exported(folder, form, seed=0):
    labels, mask = blobs(seed)
    Image.fromarray(np.zeros((*SHAPE, 3), np.uint8)).save(folder / "a.jpg")
    group = open_group(folder / "a.jpg")
    labelled = Labelled(group, {0: mask.copy}, NAMES, lambda: {0: Packed.of(labels)})
    path = folder / ("out.json" if form == "coco" else "out")
    assert export(labelled, form, path) == []
    return group, path, labels, mask


def by_pycocotools(path):
    coco = COCO(path)
    assert (path.parent / coco.imgs[1]["file_name"]).is_file()
    return [coco.annToMask(annotation) > 0 for annotation in coco.anns.values()]


def as_ultralytics_does(path):
    about = yaml.safe_load((path / "data.yaml").read_text())
    assert (path / about["train"] / "a.jpg").is_file()
    for line in (path / "labels/train/a.txt").read_text().splitlines():
        points = np.float32(line.split()[1:]).reshape(-1, 2) * SHAPE[::-1]
        yield cv2.fillPoly(np.zeros(SHAPE, np.uint8), [points.astype(np.int32)], 1) > 0


def by_tifffile(path):
    labels = tifffile.imread(path / "a.tif")
    return [labels == label for label in np.unique(labels)[1:]]


def by_roifile(path):
    for roi in roifile.roiread(path / "a.zip"):
        rings = [polygon2mask(SHAPE, ring[:, ::-1] - 0.5) for ring in roi.coordinates(multi=True)]
        yield np.logical_xor.reduce(rings)


def by_shapely(path):
    y, x = np.indices(SHAPE) + 0.5
    for feature in json.loads((path / "a.geojson").read_text())["features"]:
        outline = shapely.geometry.shape(feature["geometry"])
        assert outline.is_valid
        yield shapely.contains_xy(outline, x, y)


READERS = {
    "coco": by_pycocotools,
    "yolo": as_ultralytics_does,
    "labels": by_tifffile,
    "rois": by_roifile,
    "geojson": by_shapely,
}


@pytest.mark.parametrize("form", READERS)
@given(st.integers(0, 999))
@settings(max_examples=8)
def test_an_export_is_read_back_by_another_library_and_by_us(tmp_path_factory, form, seed):
    group, path, labels, mask = exported(tmp_path_factory.mktemp(form), form, seed)
    objects = [labels == label for label in np.unique(labels)[1:]]
    theirs = list(READERS[form](path))
    assert len(theirs) == len(objects)
    assert min(map(iou, theirs, objects)) >= 99

    imported = read_annotations(path, group)
    ours, names = imported.annotations[0], imported.class_names
    assert sorted(names.values()) == sorted(NAMES.values())
    named = np.array(["", names[2], "", names[3]])[ours.imported.unpack()]
    np.testing.assert_array_equal(named, np.array(["", NAMES[2], "", NAMES[3]])[mask])
    if form == "yolo":  # It has no place for an object's number.
        labels = np.searchsorted(np.unique(labels), labels)
    np.testing.assert_array_equal(ours.objects.unpack(), labels)


@pytest.mark.parametrize("form", READERS)
def test_an_edited_export_is_not_replaced(tmp_path, form):
    group, path, _, mask = exported(tmp_path, form)
    edited = (
        path
        if path.is_file()
        else min(path.glob("**/a.[tzg]*"), key=lambda x: len(x.parts) + 9 * (".napari" in str(x)))
    )
    edited.write_text("mine")
    try:
        problems = export(Labelled(group, {0: mask.copy}), form, path)
    except CosegError as error:
        problems = [str(error)]
    assert edited.read_text() == "mine"
    assert any(edited.name in problem for problem in problems)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_colmap_mask_matches_the_stored_pixels(tmp_path, orientation):
    stored, exif = np.zeros((32, 48), np.uint8), Image.Exif()
    stored[:8, :16], exif[274] = 255, orientation
    Image.fromarray(stored).save(tmp_path / "IMG_1.JPG", exif=exif)
    group = open_group(tmp_path / "IMG_1.JPG")
    mask = np.uint8(group[0].raw()[..., 0] > 127)
    export(Labelled(group, {0: mask.copy}), "colmap", tmp_path / "out")
    np.testing.assert_array_equal(Image.open(tmp_path / "out/IMG_1.JPG.png"), stored)


def test_every_nth_frame_of_a_video_is_written_out(tmp_path):
    with av.open(str(tmp_path / "v.mp4"), "w") as file:
        stream = file.add_stream("mpeg4", 10, width=32, height=32)
        for _ in range(7):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8))))
        file.mux(stream.encode())
    masks = dict.fromkeys(range(7), np.eye(32, dtype=np.uint8).copy)
    export(Labelled(open_group(tmp_path / "v.mp4"), masks), "coco", tmp_path / "a.json", every=3)
    names = [image["file_name"] for image in COCO(tmp_path / "a.json").imgs.values()]
    assert names == [f"a.images/v_t{frame}.png" for frame in (0, 3, 6)]
    assert all((tmp_path / name).is_file() for name in names)


def test_rois_of_a_stack_come_back_on_their_planes(tmp_path):
    group = from_arrays(np.zeros((2, 3, *SHAPE)), axes="TZYX")
    labels, mask = blobs(1)
    labelled = Labelled(group, {4: mask.copy}, objects=lambda: {4: Packed.of(labels)})
    export(labelled, "rois", tmp_path)
    assert list(read_annotations(tmp_path, group).annotations) == [4]


def test_boxes_become_objects_of_their_classes(coseg, pairs, tmp_path):
    images, reds, whites = pairs
    (tmp_path / "labels").mkdir()
    Image.fromarray(images[0]).save(tmp_path / "a.png")
    (tmp_path / "labels/classes.txt").write_text("red\nwhite\n")
    (tmp_path / "labels/a.txt").write_text("1 0.708 0.444 0.31 0.41\n0 0.271 0.444 0.31 0.41\n")
    result = cosegment(tmp_path / "a.png", masks=tmp_path / "labels", instances=True)
    assert result.measurements["class"] == ["white", "red"]
    assert min(iou(result.classes[0] == 2, reds[0]), iou(result.instances[0] == 1, whites[0])) > 93
    coseg("run", tmp_path / "a.png", "-o", tmp_path / "out", "--masks", tmp_path / "labels")
    assert coseg("export", tmp_path / "out", "-f", "coco")[0] == 0
    assert [one["name"] for one in COCO(tmp_path / "out/masks.coco.json").cats.values()] == [
        "red",
        "white",
    ]


@pytest.mark.parametrize(
    ("form", "name", "old", "new", "message"),
    [
        ("coco", "", '"a.jpg"', '"b.jpg"', "annotates other images: b.jpg"),
        ("coco", "", '"width": 80', '"width": 40', "of 40 x 60 pixels"),
        ("coco", "", '"category_id": 1', '"category_id": 9', "class 9, which is not a category"),
        ("coco", "", '"annotations"', '"notes"', "lacks 'annotations'"),
        ("coco", "", "}]", "}", "as COCO JSON"),
        ("yolo", "labels/train/a.txt", "1 0.", "7 0.", "class 7, which the data set does not name"),
        ("yolo", "labels/train/a.txt", " 0.", " 40.", "not shares of the image"),
        ("yolo", "data.yaml", "names:", "names: [", "data.yaml"),
        ("geojson", "a.geojson", "[[[", "[[[900, 900], [", "another size"),
        ("rois", "a.zip", "PK", "KP", "as Fiji ROIs"),
    ],
)
def test_bad_annotations_name_their_cause(tmp_path, form, name, old, new, message):
    group, path, _, _ = exported(tmp_path, form)
    (path / name).write_bytes((path / name).read_bytes().replace(old.encode(), new.encode()))
    with pytest.raises(CosegError, match=message):
        read_annotations(path, group)


@pytest.mark.parametrize(
    "save",
    [
        lambda path, mask: tifffile.imwrite(path / "0.tif", mask),
        lambda path, mask: tifffile.imwrite(path / "0.tif", np.int64(mask)),
        lambda path, mask: tifffile.imwrite(path / "0.tif", np.float32(0.1 + 0.8 * mask)),
        lambda path, mask: tifffile.imwrite(path / "0.tif", np.uint8(255 * mask), photometric=0),
        lambda path, mask: Image.fromarray(np.uint8(255 * mask)).save(path / "0.jpg", quality=85),
        lambda path, mask: Image.fromarray(np.uint8(np.dstack([0 * mask, 255 * mask]))).save(
            path / "0.png"
        ),
        lambda path, mask: Image.fromarray(
            np.uint8(255 * ndimage.binary_dilation(mask) - 240 * mask)
        ).save(path / "0.png"),
    ],
    ids=["bool", "int64", "probability", "inverting", "jpeg", "black on nothing", "rim to ignore"],
)
def test_a_mask_is_read_by_its_stored_values(tmp_path, save):
    mask = blobs(2)[0] > 0
    save(tmp_path, mask)
    one = read_annotations(tmp_path, from_arrays([mask])).annotations[0]
    np.testing.assert_array_equal(one.imported.unpack(), mask)
    assert one.objects is None


def test_a_mask_without_a_zero_is_ambiguous():
    mask = blobs(2)[0] > 0
    with pytest.raises(CosegError, match="which of its values, 1 to 2, is the background"):
        read_annotations([mask + 1], from_arrays([mask]))


@pytest.mark.parametrize("form", ["png", "labels"])
def test_class_maps_of_an_earlier_export_do_not_stay_behind(tmp_path, form):
    group, path, _, mask = exported(tmp_path, form)
    assert read_annotations(path, group).class_names == NAMES
    export(Labelled(group, {0: np.uint8(mask > 0).copy}), form, path)
    assert read_annotations(path, group).annotations[0].imported.highest == 1
