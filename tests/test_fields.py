import csv

import dask.array as da
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from napari_coseg import CosegError, cosegment, stages
from napari_coseg.arrays import Packed, resize
from napari_coseg.errors import CosegWarning
from napari_coseg.evaluation.scores import iou
from napari_coseg.images.group import from_arrays
from napari_coseg.pipeline import fields
from napari_coseg.pipeline.pipeline import Pipeline


@pytest.fixture(scope="module")
def stack(nuclei):
    images, labels = zip(*(nuclei(seed) for seed in range(3)), strict=True)
    return np.stack(images), np.stack(labels)


def test_the_group_picks_its_prior(stack, photos):
    assert (cosegment(stack[0]).plan.prior, cosegment(photos).plan.prior) == ("field", "learned")
    assert cosegment(stack[0], set={"saliency.prior": "learned"}).plan.prior == "learned"


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x,
        lambda x: 2000 - x,
        lambda x: x.astype(np.int16) - 700,
        lambda x: np.where(np.indices(x.shape).sum(0) % 997, x * 1e-6, np.nan),
        lambda x: (2000 - x) * np.linspace(0.4, 1, x.shape[2]),
        lambda x: da.from_array(x, chunks=(1, 80, 100)),
    ],
    ids=["bright", "dark", "negative", "tiny floats with NaN", "uneven light", "dask"],
)
def test_objects_are_found_in_any_numbers(stack, change):
    assert iou(np.array(cosegment(change(stack[0])).masks), stack[1] > 0) > 88


def test_large_objects_get_a_smaller_scale(stack):
    result = cosegment([resize(image, (1120, 1400)) for image in stack[0]])
    assert result.plan.scale < 1
    assert iou(result.masks[0], resize(stack[1][0], (1120, 1400), labels=True) > 0) > 85


def test_the_field_prior_needs_no_download_and_feeds_mvsgc(stack, no_models):
    values = {"saliency.prior": "field", "views.use": "lab,texton"}
    assert iou(np.array(cosegment(stack[0], method="mvsgc", set=values).masks), stack[1] > 0) > 75


def test_bleaching_shrinks_nothing_and_empty_frames_stay_empty(nuclei):
    gains = np.linspace(1, 0.3, 12) * [1, 1, 1, 0, 1, 1, 1, 1, 0, 1, 1, 1]
    movie = np.stack([nuclei(0, gain, shift=t)[0] for t, gain in enumerate(gains)])
    result = cosegment(movie, axes="TYX", instances=True)
    areas = np.sum(result.masks, axis=(1, 2))
    assert not areas[gains == 0].any()
    np.testing.assert_allclose(areas[gains > 0], areas[0], rtol=0.05)
    assert set(result.instances[0].flat) == set(result.instances[-1].flat) == set(range(15))


def test_tiles_leave_no_seam(nuclei, monkeypatch):
    image = np.dstack([nuclei(0, shape=(750, 720), count=200)[0]] * 3).astype(np.float32)
    normalised = stages.field.normalise(image)
    whole = stages.field.predict(normalised, 16).objects
    monkeypatch.setattr(stages.field, "TILE", 256)
    np.testing.assert_allclose(stages.field.predict(normalised, 16).objects, whole, atol=1e-3)


def test_channels_can_be_chosen(stack):
    both = np.stack([stack[0], stack[0][:, ::-1, ::-1]], 1)
    truths = stack[1] > 0, stack[1][:, ::-1, ::-1] > 0
    for channels, truth in [(0, truths[0]), ("1", truths[1]), (None, truths[0] | truths[1])]:
        assert iou(np.array(cosegment(both, axes="TCYX", channels=channels).masks), truth) > 80


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "name the axes"),
        ({"axes": "TYX"}, "names 3 axes"),
        ({"axes": "TTYX"}, "must hold Y and X"),
        ({"axes": "TCYX", "channels": [2]}, "has 2 channels"),
        ({"axes": "TCYX", "channels": "red"}, "Channels are numbers"),
    ],
)
def test_bad_axes_and_channels_name_their_cause(options, message):
    with pytest.raises(CosegError, match=message):
        cosegment(np.zeros((3, 2, 20, 20)), **options)


def test_strokes_drop_one_kind_of_object_and_that_can_be_handed_on(stack, tmp_path):
    images, labels = stack
    unwanted = (labels > 0) & (labels % 4 == 0)
    colours = np.stack(
        [np.where(unwanted, 440, images), images, np.where(unwanted, images, 440)], -1
    )
    before = cosegment(colours)
    assert before.masks[2][unwanted[2]].mean() > 0.8
    strokes = np.uint8(unwanted[0] & (np.arange(160) % 8 < 3)[:, None])
    taught = cosegment(colours[:2], {0: strokes})
    taught.save_learned(tmp_path / "learned")
    new = cosegment(colours[2:], learned=tmp_path / "learned").masks[0]
    for mask, index in [(taught.masks[1], 1), (new, 2)]:
        assert iou(mask, (labels[index] > 0) & ~unwanted[index]) > 80


def test_one_stroke_on_one_of_many_like_objects_spares_the_rest(stack):
    images, labels = stack
    strokes = np.uint8((labels[0] == 1) & (np.arange(160) % 8 < 3)[:, None])
    masks = cosegment(images, {0: strokes}).masks
    assert masks[0][labels[0] == 1].mean() < 0.3
    assert iou(masks[1], labels[1] > 0) > 85


@pytest.mark.parametrize("by_cores", [False, True])
def test_touching_objects_are_split(by_cores):
    y, x = np.indices((60, 80))
    distance = np.minimum(np.hypot(y - 30, x - 28), np.hypot(y - 30, x - 51))
    labels = stages.instances.split(distance < 14, np.float32(distance < 9) if by_cores else None)
    assert (labels.max(), labels[30, 28] != labels[30, 51]) == (2, True)
    np.testing.assert_array_equal(labels > 0, distance < 14)


def test_labels_go_past_65535():
    mask = np.zeros((540, 540), bool)
    mask[::2, ::2] = True
    assert stages.instances.split(mask, np.float32(mask)).max() == 270**2


@given(st.integers(0, 999))
def test_an_object_keeps_its_label_across_z_and_t(seed):
    rng, truth = np.random.default_rng(seed), np.zeros((3, 4, 12, 40), np.uint32)
    for number in range(1, 5):
        low = rng.integers(3)
        for t in range(3):
            truth[t, low : low + 2, 2 + t : 8 + t, 9 * number - 8 : 9 * number - 2] = number
    planes = truth.reshape(-1, 12, 40)
    shuffled = {
        i: Packed.of(np.uint32([0, *rng.permutation(4) + 1])[p]) for i, p in enumerate(planes)
    }
    masks = {index: Packed.of(np.uint8(plane > 0)) for index, plane in enumerate(planes)}
    found = Pipeline(from_arrays(truth * 10.0, axes="TZYX")).objects(masks, shuffled)
    labels = np.array([found.labels[index].unpack() for index in range(12)])
    assert len(set(zip(labels.flat, planes.flat, strict=True))) == labels.max() + 1 == 5
    assert found.columns["volume_px3"] == [72] * 12
    assert sorted(found.columns["mean_c0"]) == sorted([10, 20, 30, 40] * 3)


def test_from_a_tiff_to_a_table(coseg, nuclei, tmp_path):
    frames = [nuclei(0, shift=t) for t in range(3)]
    movie = np.stack([[image, np.full_like(image, 7)] for image, _ in frames])
    metadata = {"axes": "TCYX", "unit": "um", "finterval": 30}
    tifffile.imwrite(
        path := tmp_path / "=cells.tif", movie, imagej=True, resolution=(2, 2), metadata=metadata
    )
    status, output, _ = coseg("run", path, "-o", tmp_path, "--instances")
    assert (status, "microscopy model" in output) == (0, True)
    with tifffile.TiffFile(tmp_path / "masks/=cells.tif") as file:
        masks, about = file.asarray(), file.imagej_metadata
        assert (file.series[0].axes, file.pages.first.resolution) == ("TYX", (2, 2))
    assert (about["unit"], about["finterval"], set(masks.flat)) == ("um", 30, {0, 255})
    labels = tifffile.imread(tmp_path / "instances/=cells.tif")
    assert labels.dtype == np.uint32
    np.testing.assert_array_equal(labels > 0, masks > 0)
    with (tmp_path / "measurements.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    last = rows[-1]
    inside = labels[2] == int(last["label"])
    assert (len(rows), last["image"], last["frame"], last["time_s"]) == (
        42,
        "'=cells.tif",
        "2",
        "60.0",
    )
    measured = [float(last[name]) for name in ("area_um2", "centroid_x_um", "mean_c0", "mean_c1")]
    expected = [inside.sum() / 4, inside.nonzero()[1].mean() / 2, movie[2, 0][inside].mean(), 7]
    assert measured == pytest.approx(expected)


def test_a_stack_takes_strokes_and_keeps_an_edited_mask(coseg, stack, tmp_path):
    tifffile.imwrite(path := tmp_path / "cells.tif", stack[0], photometric="minisblack")
    (tmp_path / "strokes").mkdir()
    strokes = np.zeros((160, 200), np.uint8)
    strokes[2, 190:] = 2
    Image.fromarray(strokes).save(tmp_path / "strokes/cells_1.png")
    assert coseg("run", path, "-o", tmp_path, "--strokes", tmp_path / "strokes")[0] == 0
    masks = tifffile.imread(mask := tmp_path / "masks/cells.tif")
    assert masks[1, 2, 190:].all()
    assert "Kept" not in coseg("run", path, "-o", tmp_path)[1]
    masks[0] = 255
    tifffile.imwrite(mask, masks, photometric="minisblack")
    assert "Kept" in coseg("run", path, "-o", tmp_path)[1]
    assert coseg("export", tmp_path, "--format", "tiff")[0] == 0
    for written in (mask, tmp_path / "masks.tif"):
        np.testing.assert_array_equal(tifffile.imread(written), masks)


def test_images_of_different_types_share_a_group(stack):
    images, labels = stack
    masks = cosegment([images[0], images[1], images[2] / 65535]).masks
    assert iou(np.array(masks), labels > 0) > 88


def test_an_edited_table_is_kept_and_an_untouched_stale_one_goes(coseg, stack, tmp_path):
    tifffile.imwrite(path := tmp_path / "cells.tif", stack[0], photometric="minisblack")
    table = tmp_path / "measurements.csv"
    coseg("run", path, "-o", tmp_path, "--instances")
    coseg("run", path, "-o", tmp_path)
    assert not table.exists() and not (tmp_path / "instances/cells.tif").exists()
    coseg("run", path, "-o", tmp_path, "--instances")
    table.write_text(edited := table.read_text() + "a note")
    assert "measurements.new.csv" in coseg("run", path, "-o", tmp_path, "--instances")[1]
    assert table.read_text() == edited


def test_a_dot_removes_or_adds_a_whole_object():
    y, x = np.indices((90, 140))
    discs = [np.hypot(y - 45, x - centre) < 18 for centre in (48, 88)]
    image = np.dstack([np.uint8(40 + 150 * (discs[0] | discs[1]))] * 3)
    for number, before, after in [
        (1, discs[0] | discs[1], discs[1]),
        (2, discs[1], discs[0] | discs[1]),
    ]:
        dot = np.uint8(number * (np.hypot(y - 45, x - 48) < 2))
        assert (
            iou(stages.strokes.enforce(image, np.float32(before), dot, width=36) > 0.5, after) > 90
        )


def test_an_earlier_runs_instances_are_not_removed_while_they_are_the_input(coseg, stack, tmp_path):
    tifffile.imwrite(path := tmp_path / "cells.tif", stack[0], photometric="minisblack")
    coseg("run", path, "-o", tmp_path, "--instances")
    assert coseg("run", labels := tmp_path / "instances/cells.tif", "-o", tmp_path)[0] == 2
    assert labels.exists()


def test_a_folder_of_photos_and_fields_treats_each_as_what_it_is(nuclei, with_stranger):
    (first, truth), (second, _) = nuclei(0), nuclei(1)
    result = cosegment([*with_stranger[:4], first, second])
    assert iou(result.masks[4], truth > 0) > 88
    assert iou(result.masks[0], cosegment(with_stranger[:4]).masks[0]) > 98
    assert "photo model and the microscopy model" in str(result.plan)


def test_the_width_follows_the_magnification_unless_one_is_typed_in(stack):
    magnified = [resize(image, (400, 500)) for image in stack[0]]
    assert cosegment(magnified).plan.object_width == pytest.approx(2.5 * 14, rel=0.25)
    typed = cosegment(magnified, set={"saliency.object_width": 90}).plan
    assert (typed.object_width, typed.scale) == (90, 0.5)


def test_files_of_different_magnifications_each_get_their_own_width(nuclei):
    sizes = [{"radius": 4, "count": 60}, {"radius": 40, "shape": (500, 700)}] * 2
    images, labels = zip(*(nuclei(seed, **size) for seed, size in enumerate(sizes)), strict=True)
    assert min(map(iou, cosegment(list(images)).masks, (one > 0 for one in labels))) > 75


def test_masks_of_tissue_are_announced_as_doubtful(coseg, membranes, stack, tmp_path):
    with pytest.warns(CosegWarning, match="not to be trusted"):
        assert cosegment(membranes[0]).needs_strokes
    assert not cosegment(stack[0]).needs_strokes
    tifffile.imwrite(path := tmp_path / "tissue.tif", membranes[0], photometric="minisblack")
    assert "Draw a stroke" in coseg("run", path, "-o", tmp_path / "out")[1]


def test_a_plane_that_must_be_shrunk_keeps_its_objects(nuclei, monkeypatch):
    monkeypatch.setattr(fields, "MOST_PIXELS", 30_000)
    image, labels = nuclei(0, shape=(400, 480), count=60)
    assert abs(int(cosegment([image], instances=True).instances[0].max()) - labels.max()) <= 2
