from pathlib import Path

import av
import mrcfile
import numpy as np
import pytest
import tifffile
import zarr
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from napari_coseg import cosegment
from napari_coseg.document.annotations import Annotations
from napari_coseg.document.work import Work
from napari_coseg.errors import CosegWarning
from napari_coseg.images import volume as volumes
from napari_coseg.io.decoding import turned
from napari_coseg.io.project_file import ProjectFile
from napari_coseg.io.projects import Project, open_project
from napari_coseg.io.readers import open_group

AS_SAVED = Path(__file__).parents[2] / "shared/data/as_saved"
EXPECTED = {  # The number of images, the last one's axes and (Y, X, C), and a pixel's width.
    "zeiss.czi": (1, "YX", (325, 475, 1), 1.0833),
    "nikon.nd2": (1, "CYX", (256, 256, 4), 0.32339),
    "leica.lif": (24, "TCZYX", (64, 64, 10), 0.10481),
    "metamorph.stk": (2, "TYX", (20, 20, 1), 0),
    "slide.svs": (1, "YXS", (2967, 2220, 3), 0.499),
    "one_well.tif": (1, "YX", (520, 696, 1), 6.25),
    "plate": (4, "CYX", (256, 256, 2), 1.3672),
    "plate_thumbs": (1, "CYX", (512, 512, 2), 1.3668),
    "181003_multi_pos_time_course_1_MMStack.ome.tif": (20, "TYX", (256, 256, 1), 5.2304),
    "ome_multifile": (5, "ZYX", (24, 18, 1), 1.0),
    "ome_positions": (3, "YX", (128, 160, 1), 0),
    "green_lut.tif": (1, "YX", (96, 160, 1), 0.5),
    "rgb_nir.tif": (1, "YXC", (32, 48, 4), 0),
    "cmyk16.tif": (1, "YXS", (32, 48, 3), 0),
    "pixels_per_cm.tif": (1, "YX", (32, 48, 1), 0.5),
    "long_axis_names.zarr": (3, "TCYX", (32, 48, 2), 0.5),
    "bioformats2raw.zarr": (1, "YX", (32, 48, 1), 0.5),
}
needs_samples = pytest.mark.skipif(not AS_SAVED.is_dir(), reason="The public samples are absent.")


@needs_samples
@pytest.mark.parametrize("name", EXPECTED)
def test_a_public_sample_reads_as_its_makers_read_it(name):
    group = open_group(AS_SAVED / name)
    volume = group[-1].volume
    found = len(group), volume.axes, group[-1].raw().shape
    assert (found, volume.steps.get("X", 0)) == (
        EXPECTED[name][:3],
        pytest.approx(EXPECTED[name][3], 1e-3),
    )


@needs_samples
def test_public_videos_are_upright_and_keep_their_times():
    assert open_group(AS_SAVED / "mirrored.mov")[0].raw()[1, -2].min() > 200
    assert open_group(AS_SAVED / "variable_rate.mp4")[0].volume.times[20] == pytest.approx(2)


@given(
    st.sampled_from([{}, {"imagej": True}, {"ome": True}, {"bigtiff": True, "byteorder": ">"}]),
    st.sampled_from([{}, {"compression": "lzw"}, {"compression": "zstd"}, {"tile": (16, 16)}]),
    st.sampled_from(["CYX", "YXC"]),
    st.sampled_from([np.uint8, np.uint16, np.float32]),
    st.integers(1, 8),
)
def test_every_tiff_layout_gives_the_same_table(
    tmp_path_factory, kind, storage, axes, dtype, orientation
):
    pixels = np.random.default_rng(0).integers(0, 200, (32, 48, 2)).astype(dtype)
    labels = np.zeros((32, 48), np.uint8)
    labels[2:9, 3:20], labels[20:30, 30:40] = 1, 2
    stored = turned(pixels, {6: 8, 8: 6}.get(orientation, orientation))
    is_interleaved = axes == "YXC" and not kind.get("imagej") and not kind.get("ome")
    path = tmp_path_factory.mktemp("layout") / "a.tif"
    tifffile.imwrite(
        path,
        stored if is_interleaved else np.moveaxis(stored, 2, 0),
        photometric="minisblack",
        planarconfig="contig" if is_interleaved else None,
        metadata={"axes": "YXS" if is_interleaved else "CYX"},
        extratags=[(274, "H", 1, orientation, False)],
        **kind,
        **storage,
    )
    table = cosegment(
        path, masks=[labels], instances=True, set={"saliency.prior": "classical"}
    ).measurements
    assert table["area_px2"] == [119, 100]
    assert table["sum_c1"] == [pixels[labels == label, 1].sum() for label in (1, 2)]


@pytest.mark.parametrize(
    ("pattern", "stem"),
    [
        ("B02_s1_w{c}", "B02_s1"),
        ("exp_w{c}DAPI{c}_s2", "exp_s2"),
        ("r02c03f01p01-ch{c}sk1fk1fl1", "r02c03f01fk1fl1"),
        ("a_t001_z002_c00{c}", "a"),
        ("img_ch0{c}", "img"),
    ],
)
def test_channels_in_file_names_are_joined_and_a_project_finds_them_again(tmp_path, pattern, stem):
    for channel in (1, 2):
        tifffile.imwrite(
            tmp_path / f"{pattern.format(c=channel)}.tif", np.full((8, 9), channel, np.uint16)
        )
    (member,) = group = open_group(tmp_path)
    assert (member.name, member.raw()[0, 0].tolist()) == (stem, [1, 2])
    assert len(open_group(tmp_path, separate_files=True)) == 2
    ProjectFile().save(
        Project(group, Work(annotations={0: Annotations(absent=True)})), tmp_path / "a.coseg"
    )
    project = open_project(tmp_path / "a.coseg")
    assert (len(project.group), project.work.of(0).absent, project.notes) == (1, True, ())


@pytest.mark.parametrize(
    ("pattern", "shape"),
    [("plate_C0{}_s1", (8, 9)), ("t00{}", (8, 9)), ("DSC_000{}", (8, 9)), ("car_c{}", (8, 9, 3))],
)
def test_wells_and_numbered_images_are_not_joined(tmp_path, pattern, shape):
    for number in (1, 2):
        Image.fromarray(np.zeros(shape, np.uint8)).save(tmp_path / f"{pattern.format(number)}.png")
    assert len(open_group(tmp_path)) == 2


def test_a_plate_gives_its_wells_and_fields(tmp_path):
    plate = zarr.open_group(tmp_path / "p.zarr", mode="w")
    plate.attrs["plate"] = {"wells": [{"path": "B/2"}, {"path": "B/3"}]}
    for column in "23":
        well = plate.require_group(f"B/{column}")
        well.attrs["well"] = {"images": [{"path": "0"}]}
        field = well.require_group("0")
        field.attrs["multiscales"] = [{"axes": ["y", "x"], "datasets": [{"path": "0"}]}]
        field.create_array("0", data=np.full((8, 9), int(column), np.uint8))
    group = open_group(tmp_path / "p.zarr")
    assert [(one.name, one.raw().max()) for one in group] == [("p_B2_0", 2), ("p_B3_0", 3)]
    assert open_group(tmp_path / "p.zarr/B/3/0")[0].raw().max() == 3


def test_a_slide_is_read_at_a_level_that_fits_or_at_the_chosen_one(tmp_path, monkeypatch):
    with tifffile.TiffWriter(path := tmp_path / "a.ome.tif") as file:
        sizes = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}
        file.write(np.zeros((64, 64), np.uint8), subifds=2, metadata=sizes)
        for side in (32, 16):
            file.write(np.zeros((side, side), np.uint8), subfiletype=1)
    chosen = open_group(path, level=2)[0]
    assert (chosen.raw().shape, chosen.volume.steps["X"]) == ((16, 16, 1), 2)
    monkeypatch.setattr(volumes, "MOST_PIXELS", 2000)
    monkeypatch.setattr(volumes, "_HANDY_PIXELS", 1500)
    assert open_group(path)[0].shape == (32, 32)


def test_an_mrc_volume_has_its_voxel_size(tmp_path):
    mrcfile.write(tmp_path / "a.mrc", np.zeros((3, 8, 9), np.float32), voxel_size=11.4)
    volume = open_group(tmp_path / "a.mrc")[0].volume
    assert (volume.axes, volume.unit, volume.steps["Z"]) == ("ZYX", "nm", pytest.approx(1.14))


def test_avi_frames_that_are_stored_out_of_order_come_in_order(tmp_path):
    with av.open(str(tmp_path / "a.avi"), "w") as file:
        stream = file.add_stream("mpeg4", 10, width=32, height=32, options={"bf": "2", "g": "6"})
        for number in range(20):
            pixels = np.full((32, 32, 3), 12 * number, np.uint8)
            file.mux(stream.encode(av.VideoFrame.from_ndarray(pixels)))
        file.mux(stream.encode())
    group, order = open_group(tmp_path / "a.avi"), [0, 1, 2, 19, 7, 8, 3]
    assert [round(group[index].raw().mean() / 12) for index in order] == order


def test_nothing_is_skipped_in_silence(coseg, folder, tmp_path):
    for name in ("a1.CR2", "only.NEF", "clip.mp4"):
        (folder / name).write_bytes(b"?")
    with pytest.warns(CosegWarning, match=r"clip\.mp4"):
        assert [member.name for member in open_group(folder)][3:] == ["only.NEF"]
    status, _, errors = coseg("run", folder, "-o", tmp_path / "out")
    assert (status, "only.NEF" in errors, "develop the raw photo" in errors) == (1, True, True)


def test_escape_codes_in_a_name_do_not_reach_the_terminal(coseg, tmp_path):
    errors = coseg("run", tmp_path / "a\x1b[2Jb.png", "-o", tmp_path / "out")[2]
    assert ("\x1b" in errors, r"a\x1b[2Jb.png" in errors) == (False, True)


def test_series_with_different_axes_reopen_as_they_were_read(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as file:
        for axes, shape in (("TYX", (2, 8, 9)), ("ZYX", (5, 8, 9)), ("YX", (8, 9))):
            file.write(np.zeros(shape, np.uint8), metadata={"axes": axes})
    group = open_group(tmp_path / "a.ome.tif")
    ProjectFile().save(Project(group), tmp_path / "a.coseg")
    reopened = open_project(tmp_path / "a.coseg").group
    assert [one.volume.axes for one in reopened] == [one.volume.axes for one in group]
