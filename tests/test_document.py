import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from napari_coseg import Settings
from napari_coseg.arrays import Packed
from napari_coseg.document import labels
from napari_coseg.document.annotations import Annotations, Box
from napari_coseg.document.document import Document
from napari_coseg.document.work import Work
from napari_coseg.images.group import from_arrays
from napari_coseg.io.project_file import ProjectFile
from napari_coseg.io.projects import Project, open_project
from napari_coseg.pipeline.pipeline import Pipeline

SHAPE = 5, 6
GROUP = from_arrays(np.arange(3 * 30).reshape(3, *SHAPE))
INDEX = st.integers(0, 2)
MAPS = st.integers(0, 99).map(
    lambda seed: Packed.of(np.random.default_rng(seed).integers(0, 3, SHAPE, np.uint8))
)
ACTIONS = st.lists(
    st.one_of(
        st.tuples(st.sampled_from(["set_strokes", "set_edits"]), st.dictionaries(INDEX, MAPS)),
        st.tuples(st.just("accept"), st.dictionaries(INDEX, MAPS, min_size=1)),
        st.tuples(st.just("rename_class"), st.just(2), st.text(max_size=3)),
        st.tuples(st.just("recolour_class"), st.just(2), st.just("#102030")),
        st.tuples(st.just("set_boxes"), st.dictionaries(INDEX, st.just((Box(0, 1, 2, 3.5, 2),)))),
        st.tuples(st.just("change_settings"), st.just({"strokes.teach_group": False})),
        st.tuples(st.just("unlock"), INDEX),
        st.tuples(st.just("mark_absent"), INDEX, st.booleans()),
        st.tuples(st.just("add_class"), st.just("")),
        st.tuples(st.just("override"), st.just("side"), st.dictionaries(INDEX, MAPS)),
        st.tuples(st.just("change_settings"), st.just({"mvsgc.lam": 3, "refine.passes": 2})),
    ),
    max_size=12,
)


def after(actions):
    """Return a document, and its work after each action that changed it."""
    document, states = Document(GROUP), [Work()]
    for name, *arguments in actions:
        getattr(document, name)(*arguments)
        if document.work != states[-1]:
            states.append(document.work)
    return document, states


@given(ACTIONS)
def test_every_action_is_undone_and_redone_in_order(actions):
    document, states = after(actions)
    for earlier in states[-2::-1]:
        assert document.history.undo() and document.work == earlier
    assert document.history.undo() is None
    for later in states[1:]:
        assert document.history.redo() and document.work == later


@given(ACTIONS)
def test_any_work_survives_a_project(tmp_path_factory, actions):
    document, _ = after(actions)
    ProjectFile().save(Project(GROUP, document.work), path := tmp_path_factory.mktemp("p") / "a")
    assert open_project(path, GROUP).work == document.work


def test_the_moves_of_a_slider_are_one_step():
    document = Document(GROUP)
    for value in (1, 2, 3):
        document.change_settings({"mvsgc.lam": value})
    document.history.undo()
    assert document.work.settings == Settings()


def test_an_imported_mask_outlasts_unlocking_and_absent_and_then_takes_strokes(discs):
    mask = Packed.of(np.uint8(np.indices((120, 160))[1] < 30))
    document = Document(from_arrays(discs[0]), Work(annotations={0: Annotations.of_finished(mask)}))
    document.mark_absent(0, True)
    document.mark_absent(0, False)
    document.unlock(0)
    assert Pipeline.of(document.group, document.work).result(0).mask == mask
    strokes = np.zeros((120, 160), np.uint8)
    strokes[110, 140:150] = labels.OBJECT
    document.set_strokes({0: Packed.of(strokes)})
    mended = Pipeline.of(document.group, document.work).result(0).mask.unpack()
    assert mended[110, 145]
    np.testing.assert_array_equal(mended[:, :120], mask.unpack()[:, :120])


@given(st.lists(st.sampled_from([0, 1, 3, 20]), min_size=1))
def test_label_values_convert_both_ways(values):
    mask = np.uint8(values)
    for converted in (labels.as_classes(mask), labels.as_strokes(mask)):
        np.testing.assert_array_equal(labels.mask_with_classes(mask > 0, converted), mask)
