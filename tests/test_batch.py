import os
import signal
import subprocess
import sys
import time

import imageio.v3 as iio
import numpy as np
import psutil
import pytest
import tifffile
from distributed import Client
from PIL import Image

from napari_coseg import CosegError, cosegment
from napari_coseg.api import prepare
from napari_coseg.batch import cluster_pipeline
from napari_coseg.batch.cluster import connected
from napari_coseg.batch.run_folder import write_run
from napari_coseg.evaluation.scores import iou
from napari_coseg.pipeline.survey import MOST_SAMPLED
from napari_coseg.settings import Settings

QUICK = {"saliency.patches": 96, "saliency.prior": "learned"}
OPTIONS = [f"--set={key}={value}" for key, value in QUICK.items()]
COUNT = MOST_SAMPLED + 12


@pytest.fixture
def many(tmp_path, photos):
    """A folder of more crops of the photos than any group step sees."""
    (path := tmp_path / "many").mkdir()
    for n in range(COUNT):
        Image.fromarray(photos[n % 3][n // 3 :, n // 3 :]).save(path / f"{n}.png")
    return path


@pytest.fixture(scope="module")
def client():
    with connected(2, None) as client:
        yield client


def masks_in(out):
    return {path.name: np.array(Image.open(path)) > 0 for path in (out / "masks").glob("*.png")}


def agree(ours, theirs):
    return len(ours) == len(theirs) and min(map(iou, ours, theirs)) > 99.5


def test_a_local_cluster_listens_on_loopback_only(client):
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    listening = [c for p in processes for c in p.net_connections() if c.status == "LISTEN"]
    assert len(listening) >= 3
    assert {connection.laddr.ip for connection in listening} == {"127.0.0.1"}


@pytest.mark.parametrize("method", ["auto", "mvsgc"])
def test_workers_share_a_group_and_agree_with_one_process(client, many, method):
    strokes = np.zeros((200, 296), np.uint8)
    strokes[180:190, 20:90] = 2
    keywords = {"strokes": {0: strokes}, "set": QUICK, "method": method, "no_cache": True}
    before = client.run(lambda dask_worker: dask_worker.state.executed_count)
    theirs = cosegment(many, client=client, **keywords)
    after = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert all(after[worker] > count for worker, count in before.items())
    assert agree(theirs.masks, cosegment(many, **keywords).masks)


@pytest.mark.parametrize("suffix", ["tif", "gif", "mp4"])
def test_stacks_reach_the_workers(client, discs, tmp_path, suffix):
    path, stack = tmp_path / f"stack.{suffix}", np.stack(discs[0])
    if suffix == "tif":
        tifffile.imwrite(path, stack, photometric="rgb")
    else:
        iio.imwrite(
            path, stack, **({"plugin": "pyav", "codec": "mpeg4"} if suffix == "mp4" else {})
        )
    result = cosegment(path, set=QUICK, client=client, instances=True)
    assert min(map(iou, result.masks, discs[1])) > 85
    assert result.measurements["label"]


def test_a_scheduler_takes_each_folder(client, coseg, folder, many, tmp_path):
    (parent := tmp_path / "groups").mkdir()
    folder, many = (path.rename(parent / path.name) for path in (folder, many))
    (parent / "nothing").mkdir()
    options = "--each-folder", "--scheduler", client.scheduler.address, *OPTIONS
    status, _, errors = coseg("run", parent, "-o", tmp_path / "out", *options)
    assert (status, "nothing: There are no images" in errors) == (1, True)
    for group in (folder, many):
        found = masks_in(tmp_path / "out" / group.name)
        alone = cosegment(group, set=QUICK, no_cache=True)
        assert agree([found[name] for name in alone.names], alone.masks)


def test_a_killed_worker_loses_nothing(client, many, monkeypatch):
    monkeypatch.setattr(cluster_pipeline, "_CHUNK", 2)
    victims = list(client.run(os.getpid).values())[:1]

    def progress(task, done, total):
        if task == "Masking" and done > 2 and victims:
            psutil.Process(victims.pop()).kill()

    result = cosegment(many, set=QUICK, client=client, no_cache=True, progress=progress)
    assert not victims
    assert agree(result.masks, cosegment(many, set=QUICK).masks)


def test_each_folder_takes_its_own_strokes(coseg, folder, tmp_path):
    (strokes := tmp_path / "strokes" / folder.name).mkdir(parents=True)
    (parent := tmp_path / "groups").mkdir()
    folder.rename(parent / folder.name)
    Image.fromarray(np.full((200, 296), 2, np.uint8)).save(strokes / "a1.png")
    command = "run", parent, "-o", parent / "out", "--each-folder", "--strokes"
    assert coseg(*command, strokes.parent)[0] == coseg(*command, strokes.parent)[0] == 0
    assert masks_in(parent / "out" / folder.name)["a1.png"].all()
    assert coseg(*command, strokes)[0] == 2


def test_workers_and_scheduler_exclude_each_other(coseg, folder, tmp_path):
    status, _, errors = coseg("run", folder, "-o", tmp_path, "--workers=2", "--scheduler=x")
    assert (status, "not both" in errors) == (2, True)


@pytest.mark.skipif(sys.platform == "win32", reason="It has no SIGKILL")
def test_a_killed_run_resumes(coseg, many, tmp_path, refined):
    command = ["run", many, "-o", out := tmp_path / "out", "--no-cache", *OPTIONS]
    with subprocess.Popen([sys.executable, "-m", "napari_coseg", *command]) as process:
        while process.poll() is None and len(list(out.glob("masks/*.png"))) < 3:
            time.sleep(0.002)
        process.send_signal(signal.SIGKILL)
    done = masks_in(out)
    (out / "masks" / f".{'0' * 32}.partial").touch()
    assert coseg(*command)[0] == 0
    assert len(refined) <= COUNT - len(done)
    assert len(list((out / "masks").iterdir())) == COUNT


def test_a_rerun_redoes_only_what_is_out_of_date(many, tmp_path, refined):
    def rerun(**changes):
        refined.clear()
        pipeline = prepare(many, Settings().changed(QUICK | changes), no_cache=True)
        write_run(pipeline, tmp_path / "out")
        return pipeline

    pipeline = rerun()
    rerun()
    assert refined == []

    last = pipeline.survey().order()[
        -1
    ]  # It has no say in the others' masks, nor has the same file again.
    image = Image.open(path := pipeline.group[last].path).copy()
    image.save(path, compress_level=1)
    rerun()
    assert refined == [last]

    next(tmp_path.glob("out/.resume/*.npz")).write_bytes(b"PK damaged")
    rerun()
    assert len(refined) == 1

    pipeline.group[pipeline.survey().order()[0]].path.unlink()
    rerun()
    assert len(refined) == COUNT - 1
    rerun(**{"refine.passes": 2})
    assert len(refined) == len(list(tmp_path.glob("out/.resume/*.npz"))) == COUNT - 1


def test_planes_that_look_alike_at_eight_bits_keep_their_own_masks(
    tmp_path, nuclei, cached_results
):
    faint = (nuclei(0)[0] // 100).astype(np.uint16)
    tifffile.imwrite(path := tmp_path / "fading.tif", np.stack([faint * 512, faint]))
    fresh, kept = (
        cosegment(path, set={"saliency.prior": "field"}, no_cache=x) for x in (True, False)
    )
    np.testing.assert_array_equal(list(kept.masks), list(fresh.masks))


def test_a_lost_cluster_is_named(client, many):
    with Client(client.scheduler.address, set_as_default=False) as other:
        pipeline = prepare(many, Settings(), client=other)
    with pytest.raises(CosegError, match="cluster has gone"):
        pipeline.survey()


def test_the_cache_gives_the_same_result_without_the_work(photos, refined, cached_results):
    images = [photo[3:] for photo in photos]
    first, again = cosegment(images), cosegment(images[::-1])
    assert len(refined) == 3
    np.testing.assert_array_equal(first.probabilities[0], again.probabilities[2])
    assert first.confidences == again.confidences[::-1]
