import io
import re
import struct
from pathlib import Path

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image, ImageCms, ImageOps
from PIL.ExifTags import GPS, IFD, Base
from scipy import ndimage

from napari_coseg import CosegError, cosegment
from napari_coseg.cutout_options import Cutout
from napari_coseg.io.exports import export
from napari_coseg.io.exports.labelled import Labelled
from napari_coseg.io.exports.xmp import cleaned_xmp
from napari_coseg.io.readers import open_group
from napari_coseg.stages import matting
from napari_coseg.stages.matting import matte

RED, GREEN = (210, 50, 40), (40, 180, 70)
SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
RED_AND_BLUE_SWAPPED = (
    SRGB.replace(b"rXYZ", b"????").replace(b"bXYZ", b"rXYZ").replace(b"????", b"bXYZ")
)
XMP = b"""<?xpacket begin="" id="W5M0MpCehiHzreSzNTczkc9d"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/">
<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<rdf:Description xmlns:xap="http://ns.adobe.com/xap/1.0/" xmlns:tiff="http://ns.adobe.com/tiff/1.0/"
 xmlns:GImage="http://ns.google.com/photos/1.0/image/"
 xap:Rating="4" tiff:Orientation="1" GImage:Data="BACKDROP">
<xap:Thumbnails><rdf:Alt><rdf:li>BACKDROP</rdf:li></rdf:Alt></xap:Thumbnails>
</rdf:Description></rdf:RDF></x:xmpmeta><?xpacket end="w"?>"""
masks = arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=8))


def blurred_disc(side=200, radius=60):
    """A red disc on green, and its true alpha."""
    distance = np.hypot(*(np.indices((side, side)) - side / 2))
    alpha = ((radius - distance) / 4 + 0.5).clip(0, 1)
    image = alpha[..., None] * RED + (1 - alpha[..., None]) * GREEN
    return image.round().astype(np.uint8), alpha


def noise(shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (*shape, 3), np.uint8)


def icc_profile(kind, space, connection, tag, content):
    """A profile with a white point and one other tag."""
    white = struct.pack(">3i", 63190, 65536, 54061)
    tags = b"XYZ \0\0\0\0" + white + content
    table = struct.pack(">I4sII4sII", 2, b"wtpt", 156, 20, tag, 176, len(content))
    header = struct.pack(
        ">I4xI4s4s4s12x4s28x", 156 + len(tags), 2 << 24, kind, space, connection, b"acsp"
    )
    return (header + white).ljust(128, b"\0") + table + tags


LINEAR_GREY = icc_profile(b"mntr", b"GRAY", b"XYZ ", b"kTRC", b"curv" + bytes(8))
CYAN_PRINTS_BLACK = icc_profile(
    *(b"prtr", b"CMYK", b"Lab ", b"A2B0"),
    b"mft1\0\0\0\0\4\3\2\0"
    + struct.pack(">9i", *(65536 * np.eye(3, dtype=int).ravel()))
    + 4 * bytes(range(256))
    + bytes(8 * [255, 128, 128] + 8 * [0, 128, 128])
    + 3 * bytes(range(256)),
)


@pytest.fixture
def cut(tmp_path_factory):
    """Export the cut-out of a file or an array, by default with a full mask, and open it."""

    def run(source, mask=None, **options):
        group = open_group([source])
        mask = np.ones(group[0].shape) if mask is None else mask
        labelled = Labelled(group, {0: lambda: mask.astype(np.uint8)})
        folder = tmp_path_factory.mktemp("cut")
        assert export(labelled, "cutouts", folder, cutout=Cutout(**options)) == []
        (path,) = folder.glob("*.png")
        return Image.open(io.BytesIO(path.read_bytes()))

    return run


@pytest.mark.parametrize(("error", "tolerance"), [(-2, 0.25), (0, 0.1), (2, 0.25)])
def test_alpha_finds_the_true_edge_and_the_rim_loses_the_backdrop(error, tolerance):
    image, alpha = blurred_disc()
    cutout = matte(image, blurred_disc(radius=60 + error)[1] > 0.5, band=6)
    assert np.abs(cutout[..., 3] / 255 - alpha).max() < tolerance
    assert np.abs(cutout[cutout[..., 3] > 0][:, :3].astype(int) - RED).max() < 150 * tolerance


@given(masks, st.integers(1, 9), st.integers(0, 5), st.integers(0, 99), st.booleans())
def test_only_the_band_changes_and_hidden_pixels_are_blank(blocks, size, band, seed, is_flat):
    mask = blocks.repeat(size, 0).repeat(size, 1)
    image = noise(mask.shape, seed) // (255 if is_flat else 1)
    cutout = matte(image, mask, band=band)
    depth = ndimage.distance_transform_edt(mask) + ndimage.distance_transform_edt(~mask)
    beyond = (depth > band) | mask.all() | ~mask.any()
    np.testing.assert_array_equal(cutout[beyond, 3], 255 * mask[beyond])
    is_opaque = cutout[..., 3] == 255
    np.testing.assert_array_equal(cutout[is_opaque, :3], image[is_opaque])
    assert not cutout[cutout[..., 3] == 0].any()


@given(masks, st.integers(0, 99))
def test_no_piece_and_no_hole_vanishes(mask, seed):
    alpha = matte(noise(mask.shape, seed), mask, band=4)[..., 3]
    for side, value in ((mask, 255), (~mask, 0)):
        pieces, count = ndimage.label(side, np.ones((3, 3)))
        assert all((alpha[pieces == piece] == value).any() for piece in range(1, count + 1))


def test_a_cut_through_one_colour_and_a_thin_line_stay_as_painted():
    image = 100 + noise((80, 80)) // 32
    mask = np.zeros((80, 80), bool)
    mask[:, :40] = mask[30] = True
    alpha = matte(image, mask, band=10)[..., 3]
    assert (alpha[30, 41:] == 255).all()
    assert (alpha[45:, :38] == 255).all() and not alpha[45:, 42:].any()


def test_tiles_leave_no_seams(monkeypatch):
    image, alpha = blurred_disc()
    whole = matte(image, alpha > 0.5, band=6).astype(int)
    monkeypatch.setattr(matting, "_TILE", 40)
    assert np.abs(matte(image, alpha > 0.5, band=6) - whole)[..., 3].max() <= 3


def test_matting_refuses_what_does_not_fit():
    with pytest.raises(CosegError, match="mask's shape"):
        matte(noise((4, 5)), np.ones((5, 4), bool))
    with pytest.raises(CosegError, match="band"):
        matte(noise((4, 4)), np.ones((4, 4), bool), band=-1)


@given(masks.filter(np.any), st.integers(0, 12))
def test_a_crop_loses_nothing_and_has_its_margin_on_every_side(cut, mask, margin):
    whole = cut(noise(mask.shape), mask)
    cropped = cut(noise(mask.shape), mask, crop=True, margin=margin)
    np.testing.assert_array_equal(cropped, ImageOps.expand(whole.crop(whole.getbbox()), margin))


def test_an_empty_mask_gives_a_blank_of_the_whole_size(cut):
    blank = cut(noise((5, 7)), np.zeros((5, 7)), margin=3)
    np.testing.assert_array_equal(blank, np.zeros((5, 7, 4)))


def test_classes_are_cut_out_together(cut):
    image, alpha = blurred_disc()
    classes = (alpha > 0.5) * np.where(np.arange(200) < 100, 1, 3)
    np.testing.assert_array_equal(cut(image, classes), cut(image, alpha > 0.5))


@pytest.mark.parametrize("blue", ["Blue", "#00f", "rgb(0, 0, 255)", (0, 0, 255)])
def test_a_background_replaces_the_backdrop(cut, blue):
    image, alpha = blurred_disc()
    laid = np.asarray(cut(image, alpha > 0.5, background=blue))
    expected = alpha[..., None] * RED + (1 - alpha[..., None]) * (0, 0, 255)
    assert np.abs(laid - expected).max() < 25


@pytest.mark.parametrize("colour", ["blurple", "", "#12", "#ff000080", (300, 0, 0), (1, 2), 7])
def test_a_bad_colour_is_refused(colour):
    with pytest.raises(CosegError, match=r"Background .* such as white"):
        Cutout(background=colour)


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif", "heic", "avif"])
def test_metadata_is_kept_upright_and_without_previews(cut, tmp_path, suffix):
    exif = Image.Exif()
    exif.update({Base.Orientation: 6, Base.Artist: "Ada"})
    exif[IFD.Exif] = {Base.LensModel: "50 mm", Base.MakerNote: b"BACKDROP"}
    exif[IFD.GPSInfo] = {GPS.GPSLatitudeRef: "N"}
    path = tmp_path / f"a.{suffix}"
    tags = {"xmp": XMP, "icc_profile": RED_AND_BLUE_SWAPPED, "dpi": (300, 150)}
    Image.fromarray(noise((20, 30))).save(path, exif=exif.tobytes(), **tags)
    cutout = cut(path, margin=1)
    kept = cutout.getexif()
    assert cutout.size == (22, 32)
    assert cutout.info["icc_profile"] == RED_AND_BLUE_SWAPPED
    assert (kept[Base.Orientation], kept[Base.Artist]) == (1, "Ada")
    camera = {Base.LensModel: "50 mm", Base.ExifImageWidth: 22, Base.ExifImageHeight: 32}
    assert kept.get_ifd(IFD.Exif) == camera
    assert not kept.get_ifd(IFD.GPSInfo)
    assert Base.StripOffsets not in kept
    if suffix in ("jpg", "png", "tif"):
        assert cutout.info["dpi"] == pytest.approx((150, 300), abs=0.02)
    if suffix not in ("png", "tif"):  # Pillow writes no XMP to those by this keyword.
        assert b'xap:Rating="4"' in cutout.info["xmp"]
        assert b"BACKDROP" not in cutout.info["xmp"] and b"Orientation" not in cutout.info["xmp"]


def test_a_position_in_xmp_is_left_behind():
    packet = b'<a xmlns:e="http://ns.adobe.com/exif/1.0/" e:GPSLatitude="52N" e:FNumber="2"/>'
    assert b"52N" not in cleaned_xmp(packet) and b"FNumber" in cleaned_xmp(packet)


def test_the_manuals_examples_run(folder, monkeypatch):
    monkeypatch.chdir(folder.parent)
    page = (Path(__file__).parents[1] / "docs/cutouts.md").read_text("utf-8")
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.S)), {})
    assert (folder.parent / "shop/a1.png").is_file()


def test_the_exif_thumbnail_is_left_behind(cut, tmp_path):
    artist = struct.pack("<HHHI4sI", 1, Base.Artist, 2, 4, b"Ada\0", 26)
    thumbnail = struct.pack("<HHHIIHHIII", 2, 0x201, 4, 1, 56, 0x202, 4, 1, 8, 0) + b"BACKDROP"
    exif = b"Exif\0\0II*\0\x08\0\0\0" + artist + thumbnail
    Image.new("RGB", (8, 8)).save(tmp_path / "a.jpg", exif=exif)
    cutout = cut(tmp_path / "a.jpg")
    assert b"Ada" in cutout.info["exif"] and b"BACKDROP" not in cutout.info["exif"]
    assert not cutout.getexif().get_ifd(IFD.IFD1)


def test_a_background_is_converted_to_the_photos_profile(cut, tmp_path):
    Image.new("RGB", (4, 4), RED).save(tmp_path / "a.png", icc_profile=RED_AND_BLUE_SWAPPED)
    cutout = cut(tmp_path / "a.png", margin=1, background="red")
    assert (cutout.getpixel((0, 0)), cutout.getpixel((2, 2))) == ((0, 0, 255), RED)


@pytest.mark.parametrize("suffix", ["jpg", "tif"])
@pytest.mark.parametrize(
    ("mode", "stored", "profile", "shown"),
    [("L", 128, LINEAR_GREY, 188), ("CMYK", (255, 0, 0, 0), CYAN_PRINTS_BLACK, 0)],
    ids=["grey", "cmyk"],
)
def test_grey_and_cmyk_become_srgb(cut, tmp_path, suffix, mode, stored, profile, shown):
    Image.new(mode, (8, 8), stored).save(tmp_path / f"a.{suffix}", icc_profile=profile)
    cutout = cut(tmp_path / f"a.{suffix}")
    assert cutout.getpixel((0, 0)) == pytest.approx((shown, shown, shown, 255), abs=3)
    assert "srgb" in cutout.info and "icc_profile" not in cutout.info


@pytest.mark.parametrize("profile", [b"nonsense", SRGB[:140], LINEAR_GREY], ids=len)
def test_damaged_or_unfitting_metadata_is_dropped(cut, tmp_path, profile):
    damaged = {"icc_profile": profile, "xmp": b"<open", "exif": b"Exif\0\0nonsense"}
    Image.new("RGB", (8, 8), RED).save(tmp_path / "a.jpg", **damaged)
    cutout = cut(tmp_path / "a.jpg", background="white")
    assert not {"icc_profile", "xmp", "exif"} & cutout.info.keys()
    assert cutout.getpixel((0, 0)) == pytest.approx(RED, abs=2)


@pytest.mark.parametrize("dtype", [np.uint16, np.float64])
def test_a_deep_image_is_cut_out_as_it_is_shown(cut, tmp_path, dtype):
    tifffile.imwrite(tmp_path / "a.tif", noise((9, 9)).astype(dtype) * 200, photometric="rgb")
    (member,) = open_group(tmp_path / "a.tif")
    cutout = cut(tmp_path / "a.tif")
    np.testing.assert_array_equal(cutout.convert("RGB"), member.read(member.shape))
    assert "dpi" not in cutout.info


def test_python_and_the_command_line_write_the_same(coseg, folder, tmp_path):
    photo, out = folder / "a1.png", tmp_path / "out"
    cosegment(photo).export(tmp_path / "python", "cutouts", margin=9, background="white")
    coseg("run", photo, "-o", out)
    assert coseg("export", out, "-f", "cutouts", "--crop")[0] == 0
    assert coseg("export", out, "-f", "cutouts", "--margin", 9, "--background", "white")[0] == 0
    assert (out / "cutouts/a1.png").read_bytes() == (tmp_path / "python/a1.png").read_bytes()
    for arguments, message in [
        (["-f", "cutouts", "--background", "blurple"], "not 'blurple'"),
        (["-f", "cutouts", "--margin", -1], "from 0 to 2000"),
        (["-f", "table", "--crop"], "for the format 'cutouts'"),
    ]:
        status, _, errors = coseg("export", out, *arguments)
        assert status == 2 and message in errors
