"""Seconds an image through each interface, beside the bare backbone and napari-convpaint.

Usage: python benchmarks/speed.py GROUP... [--peer SCRIPT] [--preset NAME]

A GROUP holds images/. SCRIPT is called as `SCRIPT {vgg,dinov2} GROUP...` and must end with
"train 1.0 s 0.3 s/image". Every timed run starts with an empty feature
cache and with its models loaded, but for the command line, which is a whole new process.
Needs a display, for the widget.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import napari
import torch
from common import print_table, wait_for
from qtpy.QtTest import QTest

from napari_coseg import cosegment
from napari_coseg.api import prepare
from napari_coseg.io.readers import open_group
from napari_coseg.io.run_folder import write_run
from napari_coseg.models.backbones import PATCH, backbone, grid_for
from napari_coseg.settings import PRESETS
from napari_coseg.stages import mvsgc
from napari_coseg.ui.session import session_of


def timed(work, *, cached=False):
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["COSEG_CACHE"] = os.environ["COSEG_RECOVERY"] = f"{scratch}/cache"
        if cached:
            work(Path(scratch, "first"))
        start = time.perf_counter()
        work(Path(scratch, "out"))
        return time.perf_counter() - start


@torch.inference_mode()
def bare_backbone(folder):
    grids = [grid_for(*member.shape, 432) for member in open_group(folder)]
    inputs = [torch.rand(1, 3, rows * PATCH, columns * PATCH) for rows, columns in grids]
    network = backbone("dinov2-small")
    return timed(lambda _: [network(image) for image in inputs])


def command_line(folder, preset):
    command = [sys.executable, "-m", "napari_coseg", "run", folder, "--preset", preset, "-o"]
    return timed(lambda out: subprocess.run([*command, out], check=True, capture_output=True))


def widget(viewer, folder, preset):
    viewer.layers.clear()
    viewer.open(str(folder), plugin="napari-coseg")
    session = session_of(viewer)
    session.settings = PRESETS[preset]
    QTest.qWait(1000)  # Until the new layer is drawn.
    return timed(lambda _: (session.run("refine"), wait_for(lambda: not session.runner.busy)))


def clustering(folder, preset):
    views, side = prepare(folder, PRESETS[preset], no_cache=True).points()
    return timed(lambda _: mvsgc.fit(views, side))


def peer(script, model, group):
    done = subprocess.run([sys.executable, script, model, group], capture_output=True, check=True)
    *_, training, _, each, _ = done.stdout.split()
    return {
        f"Convpaint, {model}": float(each),
        f"Convpaint, {model}: training, once": float(training),
    }


def measure(viewer, group, preset, script, models):
    folder = group / "images"

    def to_files(out):
        return write_run(prepare(folder, PRESETS[preset]), out)

    seconds = {
        "Bare backbone": bare_backbone(folder),
        "Files to files": timed(to_files),
        "Files to files, features cached": timed(to_files, cached=True),
        "Python": timed(lambda _: cosegment(folder, preset=preset)),
        "Widget": widget(viewer, folder, preset),
        "Command line, with start-up": command_line(folder, preset),
        "MvSGC's fit alone": clustering(folder, preset),
    }
    column = {row: value / len(open_group(folder)) for row, value in seconds.items()}
    if script and (group / "scribbles").is_dir():
        for model in models:
            column |= peer(script, model, group)
    return column


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="+", type=Path)
    parser.add_argument("--peer", type=Path)
    parser.add_argument("--models", nargs="+", default=["dinov2", "vgg"], help="Convpaint's")
    parser.add_argument("--preset", default="default", choices=PRESETS)
    arguments = parser.parse_args()
    # A child's peak includes the parent's memory at the fork, so this comes first.
    for group in arguments.groups:
        command_line(group / "images", arguments.preset)
        peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6
        print(f"Highest peak memory of the command line, up to {group.name}: {peak:.2f} GB")
    viewer = napari.Viewer()
    viewer.window.add_plugin_dock_widget("napari-coseg", "Co-segment")
    widget(viewer, arguments.groups[0] / "images", arguments.preset)
    columns = {
        f"{group.name} ({len(open_group(group / 'images'))})": measure(
            viewer, group, arguments.preset, arguments.peer, arguments.models
        )
        for group in arguments.groups
    }
    print_table(columns, digits=3)
