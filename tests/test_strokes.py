import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from napari_coseg import CosegError, cosegment, stages
from napari_coseg.arrays import resize
from napari_coseg.evaluation.scores import iou
from napari_coseg.evaluation.simulated_user import largest_error, stroke_for


def stroke(number, rows, columns, shape=(180, 240)):
    strokes = np.zeros(shape, np.uint8)
    strokes[slice(*rows), slice(*columns)] = number
    return strokes


ON_WHITE = {"rows": (78, 82), "columns": (150, 190)}


@pytest.mark.parametrize("method", ["auto", "mvsgc", "network"])
def test_one_background_stroke_removes_the_look_alike_everywhere(pairs, method):
    images, reds, whites = pairs
    before = cosegment(images, method=method).masks
    assert all(mask[white].mean() > 0.9 for mask, white in zip(before, whites, strict=True))
    after = cosegment(images, {0: stroke(1, **ON_WHITE)}, method=method).masks
    assert min(map(iou, after, reds)) > 90


def test_a_stroke_can_be_kept_to_its_own_image(pairs):
    images, reds, _ = pairs
    masks = cosegment(images, {0: stroke(1, **ON_WHITE)}, set={"strokes.teach_group": False}).masks
    assert iou(masks[0], reds[0]) > 90
    np.testing.assert_array_equal(masks[1], cosegment(images).masks[1])


def test_a_stroke_that_agrees_changes_little(photos):
    agreeing = stroke(1, (188, 192), (10, 70), photos[0].shape[:2])
    assert (
        min(map(iou, cosegment(photos, [agreeing, None, None]).masks, cosegment(photos).masks)) > 95
    )


def test_strokes_redirect_the_group_to_what_is_not_salient(pairs):
    images, reds, whites = pairs
    strokes = stroke(2, (150, 154), (20, 220)) + stroke(2, (20, 24), (20, 220))
    strokes += stroke(1, **ON_WHITE) + stroke(1, (78, 82), (45, 85))
    for mask, red, white in zip(cosegment(images, {0: strokes}).masks, reds, whites, strict=True):
        assert iou(mask, ~red & ~white) > 85


def test_a_further_class_gets_masks_of_its_own(pairs):
    images, reds, whites = pairs
    assert cosegment(images).classes is None
    result = cosegment(images, {0: stroke(3, **ON_WHITE)})
    for classes, red, white in zip(result.classes, reds, whites, strict=True):
        assert min(iou(classes == 2, red), iou(classes == 3, white)) > 85


def test_an_accepted_mask_is_kept_and_teaches(pairs):
    images, reds, _ = pairs
    result = cosegment(images, masks={1: reds[1]})
    np.testing.assert_array_equal(result.masks[1], reds[1])
    assert min(map(iou, result.masks, reds)) > 90


@given(st.integers(0, 999))
@settings(max_examples=3)
def test_a_stroke_is_law_on_its_own_pixels(pairs, seed):
    rng, large = np.random.default_rng(seed), resize(pairs[0][0], (540, 720))
    strokes = rng.integers(1, 3, (540, 720), np.uint8) * (rng.random((540, 720)) < 1.5e-4)
    mask = cosegment([large], [strokes]).masks[0]
    np.testing.assert_array_equal(mask[strokes > 0], strokes[strokes > 0] == 2)


def test_enforcing_a_stroke_floods_to_the_edges():
    image = np.full((60, 60, 3), 40, np.uint8)
    image[20:40, 24:36] = 220
    strokes = stroke(1, (24, 36), (29, 31), (60, 60))
    result = stages.strokes.enforce(image, np.ones((60, 60), np.float32), strokes)
    assert iou(result < 0.5, image[..., 0] > 100) > 80


def test_what_was_learned_masks_a_new_image(pairs, tmp_path, coseg):
    images, reds, _ = pairs
    cosegment(images[:3], {0: stroke(1, **ON_WHITE)}).save_learned(learned := tmp_path / "learned")
    mask = cosegment(images[3:], learned=learned).masks[0]
    assert iou(mask, reds[3]) > 90
    Image.fromarray(images[3]).save(tmp_path / "new.png")
    coseg("run", tmp_path / "new.png", "-o", tmp_path / "out", "--learned", learned)
    np.testing.assert_array_equal(np.asarray(Image.open(tmp_path / "out/masks/new.png")) > 0, mask)
    learned.write_bytes(learned.read_bytes()[:-9])
    with pytest.raises(CosegError, match="damaged"):
        cosegment(images, learned=learned)


def test_the_command_line_takes_strokes_and_masks(pairs, tmp_path, coseg):
    images, reds, _ = pairs
    files = {f"in/{index}.png": image for index, image in enumerate(images)}
    files |= {"strokes/0.png": stroke(3, **ON_WHITE), "done/1.png": reds[1]}
    for name, pixels in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.fromarray(pixels).save(tmp_path / name)
    given = "--strokes", tmp_path / "strokes", "--masks", tmp_path / "done"
    assert coseg("run", tmp_path / "in", "-o", tmp_path, *given)[0] == 0
    expected = cosegment(images, {0: files["strokes/0.png"]}, masks={1: reds[1]})
    for index, classes in enumerate(expected.classes):
        np.testing.assert_array_equal(Image.open(tmp_path / f"classes/{index}.png"), classes)
        np.testing.assert_array_equal(
            Image.open(tmp_path / f"masks/{index}.png"), 255 * (classes > 0)
        )


@pytest.mark.parametrize(
    ("strokes", "message"),
    [
        ({0: np.ones((9, 9), np.uint8)}, r"has shape \(9, 9\)"),
        ({0: stroke(255, **ON_WHITE)}, "as a mask or a picture would"),
        ({"nope": stroke(1, **ON_WHITE)}, "no such image"),
        ([None], "1 strokes maps for 4 images"),
    ],
)
def test_bad_strokes_name_their_cause(pairs, strokes, message):
    with pytest.raises(CosegError, match=message):
        cosegment(pairs[0], strokes)


def test_the_simulated_user_strokes_inside_the_largest_error(pairs):
    _, (red, *_), (white, *_) = pairs
    region = largest_error(white | np.roll(red, 6, 0), red)
    strokes = stroke_for(region, red)
    assert iou(region, white) > 99
    assert set(strokes[white]) == {0, 1}
    assert not strokes[~white].any()
