"""The graphs must compute what their definitions in torch do."""

import subprocess
import sys
from concurrent.futures import Future
from threading import get_ident

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from napari_coseg import stages
from napari_coseg.arrays import resize
from napari_coseg.errors import CosegError
from napari_coseg.models import loading, runtime, torch_runtime
from napari_coseg.pipeline import parallel


@pytest.fixture
def compared(monkeypatch):
    """The steps that have run. Each is checked against torch, in float32."""
    monkeypatch.setattr(loading, "precision", lambda: torch.float32)
    monkeypatch.setattr(stages.motion, "_LEAST_ALIKE", -1)
    steps, run = set(), runtime.run

    def both(step, *inputs, network=None):
        found = run(step, *inputs)
        expected = torch_runtime.run(step, inputs, None, runtime.NETWORK_OF[step])
        for ours, theirs in zip(found, expected, strict=True):
            assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
            error = np.linalg.norm(np.float32(ours) - theirs) / (
                np.linalg.norm(np.float32(theirs)) + 1e-3
            )
            assert error < (0.2 if step == "features" else 0.01), step  # That one is in 8 bits.
        steps.add(step)
        return found

    monkeypatch.setattr(runtime, "run", both)
    return steps


@pytest.mark.parametrize(
    ("shape", "patches", "count"), [((120, 170), 96, 4), ((200, 9), 48, 2), ((64, 64), 48, 15)]
)
def test_every_graph_agrees_with_its_step(compared, photos, shape, patches, count):
    images = [resize(photos[n % 3][4 * n :, 3 * n :], shape) for n in range(count)]
    features = [stages.features.extract(image, patches=patches) for image in images]
    encodings = list(map(stages.saliency.look, images, features))
    first = stages.motion.compared(encodings[0], stages.motion.frames(encodings), 0)
    group = stages.saliency.summarise(encodings, rounds=0)
    stages.saliency.predict(first, shape)
    probability = stages.saliency.predict(first, shape, group=group, own=0)
    stages.refinement.edges(stages.refinement.Draft(images[0], probability))
    stages.routing.classify(images[:2])
    normalised = stages.field.normalise(np.float32(images[0]))
    stages.field.predict(normalised, count)
    stages.pixel_features.network([resize(normalised, (32, 64))])
    assert compared == set(runtime.NETWORK_OF)


def test_a_batch_gives_each_request_its_own_answer():
    rng = np.random.default_rng(0)
    descriptors = rng.random((1, 60, 411), np.float32)
    inputs = [(descriptors, rng.random((1, 60), np.float32)) for _ in range(3)]
    requests = [(one, Future()) for one in inputs]
    torch_runtime._answer("summarise", None, requests)
    for one, answer in requests:
        alone = torch_runtime.run("summarise", one, None, None)
        np.testing.assert_allclose(answer.result()[0], alone[0], atol=1e-5)


def test_a_damaged_backbone_is_named(tmp_path, monkeypatch):
    (tmp_path / "dinov2-small.safetensors").write_bytes(b"not weights")
    monkeypatch.setenv("COSEG_MODELS", str(tmp_path))
    with pytest.raises(CosegError, match=r"dinov2-small\.safetensors is damaged"):
        runtime._weights("features")


def test_masking_photos_on_a_cpu_loads_no_torch(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("COSEG_DEVICE", "cpu")
    command = ["-m", "napari_coseg", "run", folder, "-o", tmp_path / "out", "--no-cache"]
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *command], capture_output=True, text=True, check=True
    )
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "onnxruntime" in loaded and "torch" not in loaded


@given(st.lists(st.integers(1, 4), max_size=12))
def test_parallel_work_comes_in_order_and_starts_on_the_callers_thread(rooms):
    done = list(
        parallel._in_order(lambda n: (n, get_ident()), range(len(rooms)), rooms.__getitem__)
    )
    assert [number for number, _ in done] == list(range(len(rooms)))
    assert all(thread == get_ident() for n, thread in done if n == 0 or rooms[n] == 1)
