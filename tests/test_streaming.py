"""A large group gives its first mask before it has been read, and its masks do not pile up."""

import csv
import threading
import tracemalloc
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import tifffile
from PIL import Image

from napari_coseg import CosegError, Settings, cosegment
from napari_coseg.api import prepare
from napari_coseg.arrays import Packed, digest
from napari_coseg.batch import masking
from napari_coseg.batch.cluster import connected
from napari_coseg.batch.run_folder import write_run
from napari_coseg.document.annotations import Annotations
from napari_coseg.document.results import ImageResult
from napari_coseg.errors import CosegWarning
from napari_coseg.images.group import SMALL_GROUP
from napari_coseg.io import decoding, overview, readers
from napari_coseg.io.runs import open_results
from napari_coseg.pipeline import refinement
from napari_coseg.pipeline.memo import Memo
from napari_coseg.pipeline.pipeline import Pipeline
from napari_coseg.pipeline.survey import MOST_CANDIDATES, MOST_SAMPLED
from napari_coseg.progress import Cancelled

CHEAP = {"saliency.prior": "classical", "refine.method": "none"}
OPTIONS = [f"--set={key}={value}" for key, value in CHEAP.items()]
SETTINGS = Settings().changed(CHEAP)
LONG = SMALL_GROUP + 20


def plane(number, side=32):
    """A bright square, whose place follows from its number, on noise."""
    image = np.random.default_rng(number).integers(0, 20, (side, side), np.uint8)
    top, left = 6 + number % 7, 6 + number % 5
    image[top : top + side // 3, left : left + side // 3] = 220
    return image


class Stack:
    """A lazy stack that notes which of its planes are read."""

    def __init__(self, count, make=plane, broken=()):
        self.shape, self.dtype = (count, *make(0).shape), np.dtype(np.uint8)
        self.make, self.broken, self.reads = make, broken, []

    def __getitem__(self, key):
        self.reads.append(key[0])
        if key[0] in self.broken:
            raise OSError("the chunk is damaged")
        return self.make(key[0])


def stop_after(count):
    def progress(task, done, _):
        if task == "Masking" and done == count:
            raise Cancelled

    return progress


@pytest.fixture
def large_folder(tmp_path):
    (path := tmp_path / "large").mkdir()
    for number in range(LONG):
        Image.fromarray(plane(number)).save(path / f"{number}.png")
    return path


@pytest.mark.parametrize("axes", ["IYX", "TYX", "ZYX"])
@pytest.mark.parametrize("prior", ["classical", "field"])
def test_the_first_mask_of_a_long_stack_takes_no_more_reads_than_that_of_a_short_one(axes, prior):
    short, long = Stack(SMALL_GROUP), Stack(10_000)
    for stack in (short, long):
        result = cosegment(stack, axes=axes, set=CHEAP | {"saliency.prior": prior})
        assert result.masks[0].shape == (32, 32)
    assert len(long.reads) <= len(short.reads)
    assert len(set(long.reads)) <= 6 * MOST_SAMPLED


def test_a_run_masks_its_first_plane_before_reading_the_rest_and_resumes_so(tmp_path):
    for count in (3, 6):
        stack = Stack(10_000)
        with pytest.raises(Cancelled):
            write_run(prepare(stack, SETTINGS, progress=stop_after(count)), tmp_path)
        assert len(stack.reads) < 2 * MOST_SAMPLED


def test_a_stack_of_few_different_planes_is_not_searched_to_its_end():
    stack = Stack(10_000, lambda number: plane(number % 3))
    cosegment(stack, set=CHEAP).masks[0]
    assert len(stack.reads) <= MOST_CANDIDATES + 2


def test_the_keys_of_strokes_and_clustering_read_no_more_than_those_use():
    stack, strokes = Stack(10_000), np.zeros((32, 32), np.uint8)
    strokes[0] = 1
    pipeline = prepare(stack, SETTINGS.changed({"masks.method": "mvsgc"}), strokes={7000: strokes})
    pipeline.image_key("refine", 0)
    assert 7000 in stack.reads
    assert len(set(stack.reads)) <= MOST_CANDIDATES + 2


def test_masks_on_demand_are_those_of_the_stack_in_memory():
    lazy = cosegment(Stack(LONG), set=CHEAP)
    whole = cosegment(np.stack([plane(number) for number in range(LONG)]), set=CHEAP)
    np.testing.assert_array_equal(lazy.masks[-1], whole.masks[-1])
    np.testing.assert_array_equal(lazy.probabilities[5:][2], whole.probabilities[7])
    np.testing.assert_array_equal(list(lazy.masks), list(whole.masks))
    assert lazy.confidences == whole.confidences


def test_an_unreadable_plane_is_named_when_it_is_reached():
    result = cosegment(Stack(LONG, broken={0, 50}), set=CHEAP)
    with pytest.warns(CosegWarning, match="Cannot read 050: the chunk is damaged") as caught:
        assert result.masks[50] is None
    assert caught[0].filename == __file__
    with pytest.warns(CosegWarning, match="Cannot read 000"):
        assert list(result.failures) == [0, 50]
    with pytest.raises(CosegError, match=f"Nor any of the other {LONG - 1}"):
        cosegment(Stack(LONG, broken=range(LONG)))


def test_a_small_groups_sample_follows_from_its_pixels():
    images = [plane(number) for number in range(SMALL_GROUP)]
    pipeline = prepare(images, SETTINGS)
    by_pixels = sorted(range(SMALL_GROUP), key=lambda index: digest(pipeline.photo(index)))
    assert pipeline.survey().sample() == by_pixels[:MOST_SAMPLED]


def test_a_large_folders_sample_depends_on_neither_names_nor_order(large_folder, monkeypatch):
    decoded, read_image = [], readers.read_image
    monkeypatch.setattr(readers, "read_image", lambda *a: decoded.append(a) or read_image(*a))
    before = prepare(large_folder, SETTINGS).shared_key("refine")
    assert len(decoded) == MOST_SAMPLED
    for number in range(LONG):
        (large_folder / f"{number}.png").rename(large_folder / f"x{LONG - number}.png")
    assert prepare(large_folder, SETTINGS).shared_key("refine") == before


@pytest.mark.parametrize("start_alike", [False, True])
def test_several_long_stacks_are_sampled_alike_in_any_order(start_alike):
    other = Stack(LONG, lambda number: plane(0 if start_alike and not number else 1000 + number))
    stacks = [Stack(LONG), other]
    one, turned = (prepare(given, SETTINGS, axes="TYX") for given in (stacks, stacks[::-1]))
    assert one.shared_key("refine") == turned.shared_key("refine")


def test_the_keys_of_a_long_stack_follow_every_plane_that_has_a_say():
    marked = {300: Annotations(strokes=Packed.of(np.eye(32, dtype=np.uint8)))}

    def with_changed(changed):
        stack = Stack(600, lambda number: plane(number + 1000 * (number == changed)))
        return replace(prepare(stack, SETTINGS, axes="ZYX"), annotations=marked)

    before = with_changed(None)
    sampled = before.survey().sample()
    has_a_say = {index + step for index in (0, 300, *sampled) for step in range(-2, 3)}
    for changed in (sampled[0], sampled[0] + 1, 300, 301):
        assert with_changed(changed).shared_key("refine") != before.shared_key("refine")
    outsider = min(set(range(600)) - has_a_say)
    after = with_changed(outsider)
    assert after.shared_key("refine") == before.shared_key("refine")
    assert after.image_key("refine", outsider) != before.image_key("refine", outsider)
    assert after.group_key("refine") != before.group_key("refine")


def test_a_large_folder_names_its_broken_file_and_resumes(coseg, large_folder, tmp_path, refined):
    out = tmp_path / "out"
    broken = large_folder / "77.png"
    broken.write_bytes(broken.read_bytes()[:200])
    with pytest.raises(Cancelled):
        write_run(prepare(large_folder, SETTINGS, progress=stop_after(30)), out)
    Image.new("L", (32, 32), 255).save(edited := next(out.glob("masks/*.png")))
    (large_folder / edited.name).rename(large_folder / "renamed.png")
    refined.clear()
    status, _, errors = coseg("run", large_folder, "-o", out, *OPTIONS)
    assert (status, errors.count("77.png")) == (1, 1)
    assert len(refined) <= LONG - 30
    assert len(list(out.glob("masks/*.png"))) == LONG - 1
    assert np.all(Image.open(out / "masks/renamed.png"))


def test_a_long_stack_file_redoes_only_its_changed_plane(coseg, tmp_path, refined):
    path, out = tmp_path / "stack.tif", tmp_path / "out"
    planes = np.stack([plane(number) for number in range(LONG)])
    tifffile.imwrite(path, planes)
    assert coseg("run", path, "-o", out, *OPTIONS)[0] == 0
    last = prepare(path, SETTINGS).survey().order()[-1]
    planes[last] = plane(1000)
    tifffile.imwrite(path, planes)
    refined.clear()
    assert coseg("run", path, "-o", out, *OPTIONS)[0] == 0
    assert refined == [last]
    expected = np.array(list(cosegment(path, set=CHEAP).masks))
    np.testing.assert_array_equal(tifffile.imread(out / "masks/stack.tif"), 255 * expected)
    assert len(open_results(out).results) == LONG


def test_a_stack_with_a_broken_plane_is_written_without_it(tmp_path):
    report = write_run(prepare(Stack(LONG, broken={60}), SETTINGS), tmp_path)
    masks = tifffile.imread(tmp_path / "masks/images.tif")
    rows = list(csv.DictReader((tmp_path / "images.csv").read_text().splitlines()))
    assert np.flatnonzero(~masks.any((1, 2))).tolist() == [60]
    assert report.failures == [rows[60]["note"]]


def test_the_masks_of_a_stack_do_not_pile_up_in_memory(tmp_path, monkeypatch):
    side, held = 256, {}

    def noise(_, index, **__):
        """Its masks do not compress."""
        mask = np.random.default_rng(index).integers(0, 2, (side, side), np.uint8)
        return ImageResult(Packed.of(mask), 1.0)

    def progress(task, done, _):
        if task == "Masking":
            held[done] = tracemalloc.get_traced_memory()[0]

    monkeypatch.setattr(Pipeline, "result", noise)
    monkeypatch.setattr(overview, "MOST_TILES", 1)
    pipeline = prepare(Stack(400, partial(plane, side=side)), SETTINGS, progress=progress)
    tracemalloc.start()
    try:
        write_run(replace(pipeline, memo=Memo(megabytes=2)), tmp_path)
    finally:
        tracemalloc.stop()
    one_mask = side * side / 8
    assert held[350] - held[50] < 300 * one_mask / 2


def test_a_large_mask_is_encoded_by_the_thread_that_made_it(tmp_path, monkeypatch):
    made, encoded = [], []

    def noting(threads, function):
        return lambda *given: threads.append(threading.get_ident()) or function(*given)

    monkeypatch.setattr(refinement, "refined", noting(made, refinement.refined))
    monkeypatch.setattr(masking, "encode_mask", noting(encoded, masking.encode_mask))
    write_run(prepare([plane(number, side=1500) for number in range(3)], SETTINGS), tmp_path)
    assert len(encoded) == 3
    assert sorted(encoded) == sorted(made)


def test_a_clusters_client_neither_decodes_nor_encodes(large_folder, tmp_path, monkeypatch):
    write_run(prepare(large_folder, SETTINGS), tmp_path / "alone")
    with connected(2, None) as client, monkeypatch.context() as patch:
        pipeline = prepare(large_folder, SETTINGS, client=client, no_cache=True)
        patch.setattr(masking, "encode_mask", None)
        patch.setattr(decoding, "read_raw", None)
        write_run(pipeline, tmp_path / "shared")
    for path in (tmp_path / "alone/masks").iterdir():
        assert (tmp_path / "shared/masks" / path.name).read_bytes() == path.read_bytes()
