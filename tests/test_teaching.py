from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_coseg import CosegError, Settings, cosegment, stages
from napari_coseg.api import prepare
from napari_coseg.arrays import Packed
from napari_coseg.document.document import Document
from napari_coseg.evaluation.scores import iou
from napari_coseg.evaluation.simulated_user import click_for, scribbles
from napari_coseg.images.group import from_arrays
from napari_coseg.models import catalog
from napari_coseg.pipeline import descriptions, marks
from napari_coseg.pipeline.pipeline import Pipeline

MEND_ONLY = {"strokes.teach_group": False}
pytestmark = pytest.mark.filterwarnings("ignore:These masks are not to be trusted")


def test_a_click_removes_a_whole_object_and_nothing_far_from_it(pairs):
    images, reds, whites = pairs
    before = cosegment(images).masks[0]
    after = cosegment(images, {0: click_for(whites[0], reds[0])}, set=MEND_ONLY).masks[0]
    assert after[whites[0]].mean() < 0.02
    np.testing.assert_array_equal(after[:, :120], before[:, :120])


def test_a_click_on_a_cell_removes_only_that_cell(nuclei):
    image, labels = nuclei(0)
    wanted = (labels > 0) & (labels != 3)
    mask = cosegment([image], [click_for(labels == 3, wanted)]).masks[0]
    assert (mask[labels == 3].mean() < 0.1, iou(mask, wanted) > 85) == (True, True)


def test_the_automatic_run_needs_no_sam_and_strokes_can_do_without(pairs, tmp_path, monkeypatch):
    images, reds, whites = pairs
    (tmp_path / "dinov2-small.safetensors").symlink_to(catalog.fetch("dinov2-small"))
    monkeypatch.setenv("COSEG_MODELS", str(tmp_path))
    click = click_for(whites[0], reds[0])
    assert cosegment(images[:1]).masks[0].any()
    with pytest.raises(CosegError, match=r"has no sam2\.1-tiny"):
        cosegment(images[:1], [click], set=MEND_ONLY)
    mask = cosegment(images[:1], [click], set={"strokes.select_objects": False}).masks[0]
    assert not mask[click > 0].any()


def test_one_slip_leaves_the_other_masks_alone(photos):
    before = cosegment(photos).masks
    after = cosegment(photos, {0: click_for(before[0], ~before[0])}).masks
    assert min(map(iou, after[1:], before[1:])) > 35


@pytest.mark.parametrize("example", ["mask", "scribbles"])
def test_examples_teach_what_the_prior_does_not_know(membranes, example, tmp_path):
    images, truths = membranes
    given = {"masks": {0: truths[0]}}
    if example == "scribbles":
        given = {"strokes": {i: scribbles(truths[i], np.random.default_rng(i)) for i in (0, 1)}}
    assert iou(cosegment(images[:4]).masks[3], truths[3]) < 20
    taught = cosegment(images[:4], **given)
    taught.save_learned(tmp_path / "learned")
    assert iou(taught.masks[3], truths[3]) > 38
    assert iou(cosegment(images[4:], learned=tmp_path / "learned").masks[0], truths[4]) > 38


def test_a_stored_classifier_still_finds_what_it_was_taught(membranes):
    """It reads the field network's hidden layers, so it fails if that network is replaced."""
    stored = Path(__file__).parent / "examples/version2.learned.safetensors"
    assert iou(cosegment(membranes[0][4:], learned=stored).masks[0], membranes[1][4]) > 55


def test_the_quick_answer_and_a_tiled_one_are_like_the_better_one(membranes, monkeypatch):
    pipeline = prepare(membranes[0][:2], Settings(), masks={0: membranes[1][0]})
    assert pipeline.has_better_answer()
    better = pipeline.refined(1) >= 128
    assert iou(replace(pipeline, quick=True).refined(1) >= 128, better) > 45
    monkeypatch.setattr(descriptions, "_TILE", 80)
    monkeypatch.setattr(descriptions, "_MARGIN", 32)
    tiled = prepare(membranes[0][:2], Settings(), masks={0: membranes[1][0]})
    assert iou(tiled.refined(1) >= 128, better) > 70


def test_an_example_carries_along_time_but_not_between_separate_images(nuclei):
    movie, labels = zip(*(nuclei(0, shift=2 * t) for t in range(3)), strict=True)
    example = {0: (labels[0] > 0) & (labels[0] != 5)}
    in_time = cosegment(np.stack(movie), axes="TYX", masks=example).masks[2]
    assert in_time[labels[2] == 5].mean() < 0.1
    assert iou(in_time, (labels[2] > 0) & (labels[2] != 5)) > 85


def test_a_further_class_stays_out_of_images_that_lack_it(pairs):
    images, reds, whites = pairs
    only_red = np.where(whites[1][..., None], images[1][::-1, :1], images[1])
    strokes = np.zeros((180, 240), np.uint8)
    strokes[78:82, 150:190] = 3
    classes = cosegment([images[0], only_red, images[2]], {0: strokes}).classes
    assert not (classes[1] == 3).any()
    assert not (classes[2][reds[2]] == 3).any()


def test_accepted_objects_teach_how_to_split(nuclei):
    def with_pairs(seed):
        (left, labels), (right, others) = nuclei(seed), nuclei(seed, shift=15)
        return np.maximum(left, right), np.maximum(labels, others)

    (first, pairs_as_one), (second, truth) = with_pairs(0), with_pairs(1)
    usual = cosegment([first, second], instances=True).instances[1].max()
    taught = cosegment([first, second], masks={0: pairs_as_one}, instances=True).instances[1]
    whole = stages.instances.split(truth > 0, np.ones(truth.shape, np.float32)).max()
    assert taught.max() <= 1.2 * whole < 0.8 * usual


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 5), st.integers(0, 2)), max_size=8))
def test_whether_a_stroke_teaches_is_fixed_when_it_is_drawn(actions):
    document = Document(from_arrays([np.zeros((1, 6))]))
    strokes, teaching = np.zeros((2, 1, 6), np.uint8)
    for teaches, place, number in actions:
        document.change_settings({"strokes.teach_group": teaches})
        if strokes[0, place] != number:
            strokes[0, place], teaching[0, place] = number, number * teaches
        document.set_strokes({0: Packed.of(strokes) if strokes.any() else None})
    found = marks.teaching(Pipeline.of(document.group, document.work), 0).strokes
    assert found == (Packed.of(teaching) if teaching.any() else None)
