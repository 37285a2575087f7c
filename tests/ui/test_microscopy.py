import csv

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import tifffile

from napari_coseg import cosegment
from napari_coseg.io.projects import open_project
from napari_coseg.ui.saving import saver_of


@pytest.fixture
def movie(nuclei):
    """(T, C, Y, X), with other objects in each channel."""
    return np.array([[nuclei(seed, shift=t, count=6)[0] for seed in (0, 1)] for t in range(3)])


@pytest.fixture
def tiff(movie, tmp_path):
    metadata = {"axes": "TCYX", "unit": "um", "finterval": 30}
    tifffile.imwrite(tmp_path / "a.tif", movie, imagej=True, resolution=(2, 2), metadata=metadata)
    return tmp_path / "a.tif"


def masks(user):
    user.click(user.widget("Co-segment").run_button)
    return np.asarray(user.layer("refine").data)


def test_from_a_tiff_to_a_table(user, tiff, movie, tmp_path, answer):
    first, second = user.viewer.open(str(tiff), plugin="napari-coseg")
    np.testing.assert_array_equal(second.data, movie[:, 1])
    np.testing.assert_array_equal(masks(user), cosegment(tiff, channels=0).masks)
    assert "microscopy model" in user.session.message
    features, labels = measured(user)
    for layer in (first, user.layer("refine"), user.layer("instances")):
        assert (list(layer.scale), layer.axis_labels) == ([30, 0.5, 0.5], ("t", "y", "x"))
        assert [str(unit) for unit in layer.units] == ["second", "micrometer", "micrometer"]
    assert (labels.max(), len(features)) == (6, 18)
    assert features["area_um2"].sum() == np.count_nonzero(labels) / 4
    tracks = user.session.workspace.object_layers.tracks
    assert (len(tracks.data), set(tracks.data[:, 0])) == (18, set(range(1, 7)))
    user.export("table", tmp_path / "t.csv", answer)
    with (tmp_path / "t.csv").open(newline="") as file:
        assert [float(row["area_um2"]) for row in csv.DictReader(file)] == list(
            features["area_um2"]
        )
    user.layer("instances").save(str(tmp_path / "a.masks.tif"), plugin="napari-coseg")
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "a.masks.tif"), labels)


def test_a_files_channels_merge_as_the_command_line_reads_them(user, tiff, tmp_path):
    user.viewer.open(str(tiff), plugin="napari-coseg")
    user.viewer.layers.select_all()
    user.click(user.widget("Layers and axes").as_channels)
    np.testing.assert_array_equal(masks(user), cosegment(tiff).masks)
    saver_of(user.session).save(tmp_path / "a.coseg")
    user.wait()
    project = open_project(tmp_path / "a.coseg")
    assert (project.notes, project.group[2].raw().shape) == ((), (160, 200, 2))


def test_split_layers_merge_as_channels(user, movie):
    user.viewer.add_image(movie, channel_axis=1, translate=(0, 5, 9))
    user.viewer.layers.select_all()
    user.click(user.widget("Layers and axes").as_channels)
    np.testing.assert_array_equal(masks(user), cosegment(movie, axes="TCYX").masks)
    assert list(user.layer("refine").translate) == [0, 5, 9]


def test_a_channel_on_an_axis_can_be_chosen(user, movie):
    user.viewer.add_image(movie, scale=(1, 1, 2, 2), translate=(0, 0, 5, 9))
    widget = user.widget("Layers and axes")
    widget.axes.value, widget.channels.value = "TYX", "1"
    user.click(widget.as_told)
    assert "names 3 axes" in widget.status.value
    widget.axes.value = "tcyx"
    user.click(widget.as_told)
    np.testing.assert_array_equal(masks(user), cosegment(movie[:, 1]).masks)
    assert [*user.layer("refine").scale, *user.layer("refine").translate] == [1, 2, 2, 0, 5, 9]


def test_several_layers_become_one_group(user, photos):
    for photo in photos:
        user.viewer.add_image(photo)
    user.viewer.layers.select_all()
    user.click(user.widget("Layers and axes").as_images)
    np.testing.assert_array_equal(masks(user)[0, :200], cosegment(photos).masks[0])


def test_a_lazy_multiscale_layer_is_read_plane_by_plane(user, movie):
    lazy = da.from_array(movie[:, 0], chunks=(1, -1, -1))
    user.viewer.add_image([lazy, lazy[:, ::2, ::2]], multiscale=True)
    np.testing.assert_array_equal(masks(user), cosegment(movie[:, 0]).masks)


def measured(user):
    masks(user)
    user.click(user.widget("Objects").buttons["Find objects"])
    return pd.DataFrame(user.session.workspace.objects.columns), np.asarray(
        user.layer("instances").data
    )


def test_the_table_follows_the_layers_own_scale(user, tiff):
    user.viewer.open(str(tiff), plugin="napari-coseg")[0].scale = 10, 0.1, 0.1
    table, labels = measured(user)
    assert table["area_um2"].sum() == pytest.approx(np.count_nonzero(labels) / 100)
    assert set(table["time_s"]) == {0, 10, 20}


def test_a_folder_named_as_time_is_tracked_in_its_raw_values(user, movie, tmp_path):
    for t, frame in enumerate(movie[:, 0]):
        metadata = {"unit": "um"}
        tifffile.imwrite(
            tmp_path / f"{t}.tif", frame, imagej=True, resolution=(2, 2), metadata=metadata
        )
    user.open(tmp_path)
    widget = user.widget("Layers and axes")
    widget.axes.value = "TYX"
    user.click(widget.as_told)
    table, labels = measured(user)
    assert (labels.max(), table["area_um2"].sum()) == (6, np.count_nonzero(labels) / 4)
    assert table["mean_c0"][0] == pytest.approx(movie[0, 0][labels[0] == 1].mean())
