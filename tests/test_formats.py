"""Files made here, and the public samples in ../shared/data/formats where those are at hand."""

import struct
import zlib
from pathlib import Path

import av
import numpy as np
import pytest
import tifffile
import zarr
from PIL import Image

from napari_coseg import CosegError, cosegment
from napari_coseg.io.decoding import read_values
from napari_coseg.io.readers import open_group

SAMPLES = Path(__file__).parents[2] / "shared/data/formats"
EXPECTED = {  # Leading axes and their lengths, a plane's (Y, X, C), its type, and a pixel's width.
    "exif5_landscape.jpg": ("", (), (1200, 1800, 3), "uint8", None),
    "exif8_portrait.jpg": ("", (), (1800, 1200, 3), "uint8", None),
    "cmyk.jpg": ("", (), (100, 100, 3), "uint8", None),
    "camera_mpo.mpo": ("", (), (480, 640, 3), "uint8", None),
    "palette_alpha.png": ("", (), (150, 162, 4), "uint8", None),
    "grey16.png": ("", (), (371, 371, 1), "uint16", None),
    "rgb16.png": ("", (), (100, 29, 3), "uint16", None),
    "bilevel.tif": ("", (), (378, 504, 1), "bool", None),
    "phone_rotated.heic": ("", (), (4032, 3024, 3), "uint8", None),
    "multipage.tif": ("I", (27,), (128, 128, 1), "uint8", None),
    "planar_rgb_lzw.tif": ("", (), (72, 128, 3), "uint8", None),
    "palette_rotated.tif": ("", (), (1008, 756, 3), "uint8", None),
    "float32.tif": ("", (), (42, 60, 1), "float32", None),
    "imagej_cyx_3ch.tif": ("", (), (350, 350, 3), "uint16", 0.1325),
    "imagej_tyx_3frames.tif": ("T", (3,), (313, 313, 1), "uint8", None),
    "imagej_zcyx.tif": ("Z", (17,), (88, 89, 2), "uint16", 0.0941),
    "imagej_tcyx.tif": ("T", (2,), (169, 169, 2), "uint16", 0.1242),
    "ome_czyx.tiff": ("Z", (60,), (66, 85, 2), "uint16", 1.0),
    "ome_multiseries_cyx.ome.tiff": ("", (), (5, 5, 4), "uint16", 0.65),
    "ngff_v04.zarr": ("Z", (2,), (100, 100, 1), "float64", 1.0),
    "ngff_v05.zarr": ("Z", (2,), (4, 4, 1), "int64", 1.0),
    "short.mp4": ("T", (36,), (240, 320, 3), "uint8", None),
    "animated.gif": ("T", (36,), (150, 200, 3), "uint8", None),
}


@pytest.mark.skipif(not SAMPLES.is_dir(), reason="The public samples are not here")
@pytest.mark.parametrize("name", EXPECTED)
def test_a_public_sample_reads_as_expected(name):
    member = open_group(SAMPLES / name)[-1]
    raw, volume = member.raw(), member.volume
    width = round(volume.steps["X"], 4) if volume and volume.unit == "µm" else None
    axes = (volume.lead_axes, volume.lead) if volume else ("", ())
    assert (*axes, raw.shape, raw.dtype.name, width) == EXPECTED[name]
    assert member.read(member.shape).shape == (*raw.shape[:2], 3)


@pytest.mark.parametrize(
    ("options", "images", "channels"),
    [
        ({"photometric": "rgb", "planarconfig": "separate"}, 1, 3),
        ({"imagej": True, "metadata": {"axes": "CYX"}}, 1, 3),
        ({"imagej": True, "metadata": {"axes": "TYX"}}, 3, 1),
        ({"ome": True, "photometric": "minisblack", "metadata": {"axes": "ZYX"}}, 3, 1),
        ({"photometric": "minisblack", "metadata": None}, 3, 1),
    ],
)
def test_axes_come_from_the_file_and_not_from_its_shape(tmp_path, options, images, channels):
    values = np.arange(3 * 8 * 9, dtype=np.uint16).reshape(3, 8, 9)
    tifffile.imwrite(tmp_path / "a.tif", values, **options)
    planes = np.array([member.raw() for member in open_group(tmp_path / "a.tif")])
    assert planes.shape == (images, 8, 9, channels)
    np.testing.assert_array_equal(np.moveaxis(planes, 3, 1).reshape(3, 8, 9), values)
    assert len(open_group(tmp_path / "a.tif", axes="zyx")) == 3


def test_ome_zarr_is_read_with_its_scale(tmp_path):
    root = zarr.open_group(tmp_path / "a.zarr", mode="w")
    root.create_array("0", data=np.arange(2 * 6 * 7).reshape(2, 6, 7))
    axes = [{"name": "t", "unit": "minute"}, *({"name": n, "unit": "nanometer"} for n in "yx")]
    finest = {"path": "0", "coordinateTransformations": [{"type": "scale", "scale": [2, 50, 50]}]}
    root.attrs["ome"] = {"version": "0.5", "multiscales": [{"axes": axes, "datasets": [finest]}]}
    _, second = open_group(tmp_path)
    assert (second.name, second.raw()[0, 0, 0]) == ("a_t1", 42)
    assert (second.volume.steps, second.volume.unit) == ({"T": 120, "Y": 50, "X": 50}, "nm")


def test_video_frames_can_be_read_in_any_order(tmp_path):
    with av.open(tmp_path / "a.mp4", "w") as file:
        stream = file.add_stream("mpeg4", rate=10, width=32, height=16, gop_size=6, max_b_frames=2)
        for level in range(0, 240, 12):
            frame = av.VideoFrame.from_ndarray(np.full((16, 32, 3), level, np.uint8), "rgb24")
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    group = open_group(tmp_path / "a.mp4")
    for index in np.random.default_rng(0).permutation(20).repeat(2):
        assert abs(group[index].raw().mean() - 12 * index) < 6


@pytest.mark.parametrize("name", ["a.tif", "a.mp4", "a.gif", "a.heic"])
def test_a_broken_file_of_any_kind_is_named(tmp_path, name):
    (tmp_path / name).write_bytes(b"II*\0 not much of an image")
    with pytest.raises(CosegError, match=f"Cannot read .*{name}"):
        cosegment(tmp_path / name)


def test_an_image_past_the_limit_is_refused_before_it_is_decoded(tmp_path):
    Image.new("L", (1, 1)).save(path := tmp_path / "huge.png")
    content = bytearray(path.read_bytes())
    content[16:24] = struct.pack(">II", 20_000, 20_000)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    path.write_bytes(content)
    for huge in (path, np.broadcast_to(np.uint8(0), (1, 20_000, 20_000))):
        with pytest.raises(CosegError, match="limit of 178 megapixels"):
            cosegment(huge)


@pytest.mark.parametrize("mode", ["1", "L", "P", "RGB", "RGBA", "I;16"])
@pytest.mark.parametrize("high", [1, 255])
def test_a_users_mask_reads_the_same_however_it_was_saved(tmp_path, mode, high):
    mask = np.eye(6, dtype=bool)
    image = (
        Image.fromarray(mask)
        if mode == "1"
        else Image.fromarray(mask * np.uint8(high)).convert(mode)
    )
    image.save(tmp_path / "mask.png")
    np.testing.assert_array_equal(read_values(tmp_path / "mask.png") != 0, mask)


@pytest.mark.parametrize(
    ("options", "steps", "unit"),
    [
        (
            {"unit": "um", "zunit": "nm", "spacing": 500, "finterval": 5, "tunit": "msec"},
            [0.005, 0.5, 0.25],
            "µm",
        ),
        (
            {"unit": "\\u00C5", "spacing": 30, "finterval": 5, "tunit": "hours"},
            [18000, 3, 0.025],
            "nm",
        ),
        ({"unit": "pixel", "finterval": 5, "tunit": "frame"}, [None] * 3, ""),
    ],
)
def test_units_are_converted_or_left_out(tmp_path, options, steps, unit):
    values, metadata = np.zeros((2, 2, 5, 5), np.uint16), {"axes": "TZYX", **options}
    tifffile.imwrite(tmp_path / "a.tif", values, imagej=True, resolution=(4, 4), metadata=metadata)
    volume = open_group(tmp_path / "a.tif")[0].volume
    assert ([volume.steps.get(axis) for axis in "TZX"], volume.unit) == (pytest.approx(steps), unit)


def test_a_chosen_channel_of_a_picture_keeps_its_depth(tmp_path):
    Image.fromarray(np.full((4, 4), 2100, np.uint16)).save(tmp_path / "a.png")
    assert open_group(tmp_path / "a.png", channels=0)[0].raw().max() == 2100
