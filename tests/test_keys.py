"""A result is reused exactly as long as all that it was made from stays the same."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_coseg import CosegError, Settings, cosegment
from napari_coseg.api import prepare
from napari_coseg.arrays import Packed
from napari_coseg.document.annotations import Annotations, Overrides
from napari_coseg.document.learned import LearnedField
from napari_coseg.evaluation.scores import iou
from napari_coseg.images.group import from_arrays
from napari_coseg.models import catalog, runtime
from napari_coseg.pipeline import keys
from napari_coseg.stages.linear_correction import SIZE

MARKS = Packed.of(np.eye(120, 160, dtype=np.uint8))


def teaching(bias):
    """What a field group has learned, if that is only to shift every logit."""
    return LearnedField(1.0, {2: np.float32(bias * (np.arange(SIZE) == 0))}, 16.0)


def changed_stages(before, after):
    return [stage for stage in keys.STAGES if before.group_key(stage) != after.group_key(stage)]


@pytest.mark.parametrize(
    ("change", "first"),
    [
        ({"settings": Settings().changed({"refine.passes": 2})}, "refine"),
        ({"settings": Settings().changed({"mvsgc.lam": 2})}, "mvsgc"),
        ({"annotations": {1: Annotations(strokes=MARKS)}}, "strokes"),
        ({"annotations": {1: Annotations(absent=True)}}, "strokes"),
        ({"annotations": {1: Annotations(coarse_paint=MARKS)}}, "masks"),
        ({"overrides": Overrides(depth={0: MARKS})}, "saliency"),
        ({"learned": teaching(1)}, "saliency"),
    ],
)
def test_a_change_reaches_its_stage_and_those_after_it(discs, change, first):
    before = prepare(discs[0], Settings())
    expected = [stage for stage in keys.STAGES if first in keys.upstream_of(stage)]
    assert changed_stages(before, replace(before, **change)) == expected


def test_edits_count_only_on_a_locked_mask(discs):
    plain = prepare(discs[0], Settings())
    assert not changed_stages(plain, replace(plain, annotations={0: Annotations(edits=MARKS)}))
    locked = replace(plain, annotations={0: Annotations(accepted=MARKS)})
    assert changed_stages(locked, replace(plain, annotations={0: Annotations(MARKS, MARKS, MARKS)}))


@given(st.permutations(range(4)))
def test_an_images_key_does_not_depend_on_the_order(discs, order):
    def key(images, index):
        return prepare(images, Settings(), strokes={index: MARKS.unpack()}).image_key(
            "refine", index
        )

    assert key([discs[0][n] for n in order], order.index(0)) == key(discs[0], 0)


def test_a_copy_with_other_images_gives_their_masks(discs):
    first = prepare(discs[0][:2], Settings())
    first.refined(0)
    second = replace(first, group=from_arrays(discs[0][2:]))
    assert iou(second.refined(0) >= 128, discs[1][2]) > 90


def test_each_of_several_learned_files_gives_its_own_masks(nuclei):
    pipeline = prepare([nuclei(0)[0]], Settings())
    for bias in (9, -9, 9, -9, 9, -9):
        assert replace(pipeline, learned=teaching(bias)).corrected(0).mean().round() == (bias > 0)


def test_cached_features_are_not_taken_for_another_device_or_revision(
    discs, backbone_runs, cached_results, monkeypatch
):
    def runs():
        keys.program.cache_clear()
        cosegment(discs[0][:1])
        return len(backbone_runs)

    assert runs() == runs() == 1
    with monkeypatch.context() as patch:
        patch.setattr(runtime, "uses_cuda", lambda: True)
        keys.program.cache_clear()
        other = keys.program()
    keys.program.cache_clear()
    assert other != keys.program()
    monkeypatch.setattr(catalog, "backbone_version", lambda _: "another")
    assert runs() == 2
    assert all(len(model.revision) == 40 for model in catalog.PRETRAINED.values())


def test_what_was_learned_counts_even_if_strokes_teach_only_their_own_image(nuclei):
    values = {"strokes.teach_group": False}
    assert not cosegment([nuclei(0)[0]], learned=teaching(-9), set=values).masks[0].any()


def test_what_was_learned_from_photos_is_refused_for_fields(discs):
    learned = cosegment(discs[0][:1]).learned
    with pytest.raises(CosegError, match="comes from photos"):
        cosegment(discs[0], learned=learned, set={"saliency.prior": "field"})


def test_the_plan_names_the_model_that_ran(coseg, folder, tmp_path):
    output = coseg("run", folder, "-o", tmp_path / "out", "--model", "fusion-vgg")[1]
    assert "Used the model fusion-vgg" in output
