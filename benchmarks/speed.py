"""Seconds an image through each interface, beside the bare backbone and napari-convpaint.

Usage: python benchmarks/speed.py GROUP... [--fields GROUP] [--peer SCRIPT] [--only VARIANT...]

A GROUP holds images/, masks/ and scribbles/. The first is timed with every preset, method and
refiner, and is also made into thumbnails and 24-megapixel photos. --fields is made into a long
stack. SCRIPT is called as `SCRIPT {vgg,dinov2} GROUP` and must end with "train 1.0 s 0.3 s/image".

Every run starts with an empty cache and with its models loaded, but for the command line, which is
a whole new process. Needs a display, for the widget.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import inputs
import napari
import numpy as np
from common import print_table, wait_for
from qtpy.QtCore import QTimer
from qtpy.QtTest import QTest

from napari_coseg import cosegment, stages
from napari_coseg.api import prepare
from napari_coseg.batch.run_folder import write_run
from napari_coseg.io.readers import open_group
from napari_coseg.io.settings_file import encode_settings
from napari_coseg.settings import OPTIONS, PRESETS, Settings
from napari_coseg.ui.session import session_of

VARIANTS = {
    **PRESETS,
    **{name: Settings().changed({"masks.method": name}) for name in ("mvsgc", "network")},
    **{name: Settings().changed({"refine.method": name}) for name in ("crf", "grabcut", "none")},
}


def apart(work, *arguments):
    """Do work in a process without a window, whose threads would slow it."""
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(work, *arguments).result()


def timed(work, before=None):
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["COSEG_CACHE"] = os.environ["COSEG_RECOVERY"] = f"{scratch}/cache"
        if before:
            before(Path(scratch, "first"))
        start = time.perf_counter()
        work(Path(scratch, "out"))
        return time.perf_counter() - start


def bare_backbone(images):
    photos = [member.photo() for member in open_group(images)[:20]]
    stages.features.extract(photos[0])
    return timed(lambda _: [stages.features.extract(photo) for photo in photos]) / len(photos)


def start_up(images):
    """Return the seconds of the whole command for one photo, and of importing torch alone."""
    photo = open_group(images)[0].path
    importing = partial(subprocess.run, [sys.executable, "-c", "import torch"], check=True)
    return {
        "One photo": min(command_line(photo, Settings()) for _ in range(3)),
        "import torch": min(timed(lambda _: importing()) for _ in range(3)),
    }


def when_busy(images):
    """Return the seconds of the whole command, alone and beside a program that fills one core."""
    seconds = {"Quiet": command_line(images, Settings())}
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as other:
        try:
            return seconds | {"One core busy": command_line(images, Settings())}
        finally:
            other.kill()


def command_line(images, settings):
    def run(out):
        (file := out.with_name("chosen.json")).write_bytes(encode_settings(settings))
        command = [sys.executable, "-m", "napari_coseg", "run", images, "--settings", file]
        subprocess.run([*command, "-o", out], check=True, capture_output=True)

    return timed(run)


def widget(viewer, images, settings):
    """Return the seconds of a run, and the longest that the window did not answer."""
    viewer.layers.clear()
    viewer.open(str(images), plugin="napari-coseg")
    session, timer, ticks = session_of(viewer), QTimer(), []
    session.change({key: settings[key] for key in OPTIONS})
    QTest.qWait(1000)  # Until the new layer is drawn.
    timer.timeout.connect(lambda: ticks.append(time.perf_counter()))
    timer.start(10)
    seconds = timed(lambda _: (session.run("refine"), wait_for(lambda: not session.busy)))
    timer.stop()
    return seconds, np.diff(ticks).max()


def peer(script, group):
    for model, name in (("dinov2", "Convpaint, DINOv2"), ("vgg", "Convpaint, default")):
        command = [sys.executable, script, model, group]
        *_, each, _ = subprocess.run(command, capture_output=True, check=True).stdout.split()
        yield name, {"Python": float(each)}


def load_models(images, settings):
    cosegment(open_group(images)[:2], settings=settings, no_cache=True)
    return ()


def from_python(images, settings):
    def to_files(out, settings=settings):
        return write_run(prepare(images, settings), out)

    load_models(images, settings)
    seconds = {
        "Python": timed(lambda _: cosegment(images, settings=settings)),
        "Files to files": timed(to_files),
    }
    if settings == Settings():
        other = settings.changed({"refine.crf_weight": 1})  # No masks to reuse.
        seconds["Rerun"] = timed(to_files, to_files)
        seconds["Rerun, features only"] = timed(to_files, lambda out: to_files(out, other))
    return seconds


def measure(viewer, images, settings):
    seconds, count = apart(from_python, images, settings), len(open_group(images))
    session_of(viewer).runs.start_job(lambda _: load_models(images, settings))
    wait_for(lambda: not session_of(viewer).busy)
    seconds["Widget"], stall = widget(viewer, images, settings)
    seconds["Command line"] = command_line(images, settings)
    return {name: value / count for name, value in seconds.items()} | {"Longest stall": stall}


def report(viewer, title, images, variants, script=None):
    rows = {name: measure(viewer, images, VARIANTS[name]) for name in variants}
    rows["Bare backbone"] = {"Python": apart(bare_backbone, images)}
    if script:
        rows |= peer(script, images.parent)
    print(f"\n{title}: {len(open_group(images))} images")
    columns = dict.fromkeys(column for row in rows.values() for column in row)
    print_table({c: {name: row[c] for name, row in rows.items() if c in row} for c in columns}, 3)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="+", type=Path)
    parser.add_argument("--fields", type=Path)
    parser.add_argument("--peer", type=Path)
    parser.add_argument("--only", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    arguments = parser.parse_args()
    (first, *others), script = arguments.groups, arguments.peer
    usual = [name for name in ("default", "fast") if name in arguments.only]
    print_table({"Seconds": start_up(first / "images") | when_busy(first / "images")}, 2)
    viewer = napari.Viewer()
    viewer.window.add_plugin_dock_widget("napari-coseg", "Co-segment")
    report(viewer, first.name, first / "images", arguments.only, script)
    for group in others:
        report(viewer, group.name, group / "images", usual, script)
    with tempfile.TemporaryDirectory() as made:
        small = inputs.thumbnails(first, Path(made, "small"))
        report(viewer, "Thumbnails", small, usual, script)
        large = inputs.large_photos(first / "images", 20, Path(made, "large"))
        report(viewer, "24 megapixels", large, usual)
        if arguments.fields:
            report(viewer, arguments.fields.name, arguments.fields / "images", ["default"], script)
            long = inputs.stack(arguments.fields / "images", 200, Path(made, "long.tif"))
            report(viewer, "A 16-bit stack", long, ["default"])
