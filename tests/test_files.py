import json
import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image, ImageOps

from napari_coseg import CosegError, Settings
from napari_coseg.arrays import Packed
from napari_coseg.files import write_atomically
from napari_coseg.images.group import Member, stems
from napari_coseg.images.intensity import as_rgb
from napari_coseg.io.decoding import read_image, read_shape
from napari_coseg.io.readers import open_group
from napari_coseg.io.settings_file import encode_settings, read_settings
from napari_coseg.pipeline.cache import Cache
from napari_coseg.settings import OPTIONS


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
def test_images_are_read_upright(tmp_path, photos, orientation, suffix):
    image = Image.fromarray(photos[0])
    exif = image.getexif()
    exif[274] = orientation
    image.save(path := tmp_path / f"a.{suffix}", exif=exif.tobytes())
    upright = np.asarray(ImageOps.exif_transpose(image))
    assert read_shape(path) == upright.shape[:2]
    assert np.abs(read_image(path, read_shape(path)).astype(int) - upright).mean() < 8


def test_sixteen_bits_are_stretched_not_clipped(tmp_path):
    Image.fromarray(np.array([[1000, 2000, 3000]], np.uint16)).save(tmp_path / "a.png")
    assert read_image(tmp_path / "a.png")[0, :, 0].tolist() == [0, 128, 255]


def test_folders_are_read_in_natural_order_without_litter(folder):
    for litter in (".DS_Store", "._a1.png", "Thumbs.db", "notes.txt"):
        (folder / litter).write_text("x")
    (folder / "a2.png").rename(folder / "A2.PNG")
    assert [member.name for member in open_group(folder)] == ["a1.png", "A2.PNG", "a10.png"]


@given(
    st.sampled_from([bool, np.int8, np.uint16, np.int64, np.float16, np.float32]).flatmap(
        lambda dtype: arrays(dtype, st.sampled_from([(3, 2), (2, 3, 3), (2, 2, 4)]))
    )
)
def test_any_numeric_image_becomes_rgb(image):
    rgb = as_rgb(image)
    assert (rgb.shape, rgb.dtype) == ((*image.shape[:2], 3), np.uint8)


def test_a_photo_as_floats_is_the_same_photo(photos):
    np.testing.assert_array_equal(as_rgb(photos[0] / 255), photos[0])


@given(st.lists(st.sampled_from(["x/a.png", "x/A.jpg", "y/a.png", "x/a.png.jpg", "x/b.png"])))
def test_no_two_images_share_a_result(names):
    group = [Member(Path(name).name, (1, 1), None, None, Path(name)) for name in names]
    assert len({stem.casefold() for stem in stems(group)}) == len(group)


@given(arrays(st.sampled_from([bool, np.uint8, np.float32]), array_shapes(min_dims=2, max_dims=2)))
def test_packing_loses_nothing(array):
    np.testing.assert_array_equal(Packed.of(array.T).unpack(), array.T, strict=True)


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    path = tmp_path / "a"
    write_atomically(path, b"old")

    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "replace", full)
    with pytest.raises(CosegError, match="No space left"):
        write_atomically(path, b"new")
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], b"old")


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("COSEG_CACHE", str(tmp_path))
    monkeypatch.setenv("COSEG_CACHE_MB", "1")
    return Cache()


def test_the_cache_stays_in_bounds_and_drops_the_oldest(cache):
    (cache.folder / "other.npz").write_text("not ours")
    for key in range(30):
        cache.get(str(key), lambda: np.ones(90_000, np.uint8))
        assert sum(path.stat().st_size for path in cache.folder.iterdir()) <= 10**6
    assert cache.get("29", lambda: np.zeros(1)).any()
    assert not cache.get("0", lambda: np.zeros(1)).any()
    assert (cache.folder / "other.npz").exists()


@given(at=st.integers(0, 1300), cut=st.booleans())
def test_a_damaged_cache_entry_never_gives_wrong_features(cache, at, cut):
    values = np.arange(500, dtype=np.float16)
    cache.get("key", lambda: values)
    (path,) = cache.folder.iterdir()
    content = bytearray(path.read_bytes())
    content[at % len(content)] ^= 0x55
    path.write_bytes(content[:at] if cut else content)
    np.testing.assert_array_equal(cache.get("key", lambda: values), values)
    path.unlink()


def values_of(option):
    if isinstance(option.default, tuple):
        return st.lists(st.sampled_from(option.choices), min_size=1)
    if option.choices:
        return st.sampled_from(option.choices)
    if isinstance(option.default, bool):
        return st.booleans()
    return (st.integers if isinstance(option.default, int) else st.floats)(*option.limits)


@given(st.fixed_dictionaries({k: values_of(o) for k, o in OPTIONS.items() if "ground" not in k}))
def test_settings_survive_a_file(tmp_path, values):
    settings = Settings().changed(values)
    (path := tmp_path / "settings.json").write_bytes(encode_settings(settings))
    assert read_settings(path, Settings()) == settings


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_typed_settings_file_may_be_partial(tmp_path, encoding):
    (path := tmp_path / "s.json").write_text('{"mvsgc": {"lam": "5"}}\r\n', encoding)
    assert read_settings(path, Settings()) == Settings().changed({"mvsgc.lam": 5})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"version": 99}, "newer napari-coseg"),
        ({"format": "other"}, "not a napari-coseg settings file"),
        ({"mvsgc": {"lambda": 1}}, "no setting 'mvsgc.lambda'.*mvsgc.lam"),
        ({"mvsgc": {"gamma": 1}}, r"γ \(mvsgc.gamma\) must be a number from 1.01"),
        ({"mvsgc": {"clusters": 2.5}}, "whole number"),
        ({"mvsgc": {"lam": float("nan")}}, "must be a number"),
        ({"side": {"background": 0.8}}, "above the foreground threshold"),
        ({"views": {"use": []}}, "none is chosen"),
    ],
)
def test_bad_settings_name_their_cause(tmp_path, content, message):
    (path := tmp_path / "s.json").write_text(json.dumps(content))
    with pytest.raises(CosegError, match=message):
        read_settings(path, Settings())
