"""How time and memory grow with the size of a group.

Usage: python benchmarks/scale.py FOLDER [OPTION...]
       python benchmarks/scale.py long-stack [OPTION...]
       python benchmarks/scale.py first-mask [--set=STAGE.FIELD=VALUE...]

FOLDER gives the time and peak memory of `coseg run` for 90 and 900 variations of its photos, and
with workers. long-stack gives them for OME-Zarr stacks of 3 and 34 GB. Options go to `coseg run`.

first-mask gives the time to the first mask of OME-Zarr stacks of 100 and 10,000 planes, the best of
three. The command is a whole new process; Python and the widget have their models loaded. It needs
a display, for the widget.
"""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import inputs
import psutil
from common import print_table, wait_for

from napari_coseg import Settings, cosegment
from napari_coseg.api import prepare
from napari_coseg.pipeline.results import Wanted

LONG_SIDE, LONG_COUNTS = 2048, (400, 4000)
FIRST_SIDE, FIRST_COUNTS = 256, (100, 10_000)
REPEATS = 3


@contextlib.contextmanager
def empty_cache():
    """Yield a scratch folder, which also holds the cache."""
    with tempfile.TemporaryDirectory() as scratch:
        os.environ |= {"COSEG_CACHE": f"{scratch}/cache", "COSEG_CACHE_MB": ""}
        yield Path(scratch)


def start_command(images, out, options):
    command = [sys.executable, "-m", "napari_coseg", "run", images, "-o", out, *options]
    return psutil.Popen(command, stdout=subprocess.DEVNULL)


def run(images, *options):
    """Return the seconds, and the most gigabytes that all its processes held at once."""
    with empty_cache() as scratch:
        start, peak = time.perf_counter(), 0
        process = start_command(images, scratch / "out", options)
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            time.sleep(0.2)
        assert process.returncode == 0
        return time.perf_counter() - start, peak / 1e9


def print_rows(rows, headings):
    columns = enumerate(headings)
    print_table({name: {row: cells[i] for row, cells in rows.items()} for i, name in columns}, 2)


def photos(folder, made, options):
    rows = {}
    for count in (90, 900):
        images = inputs.photos(folder, count, made / str(count))
        rows[f"{count} photos"] = run(images, *options)
    rows["900 photos, 2 workers"] = run(images, "--workers=2", *options)
    print_rows(rows, ("Seconds", "Peak GB"))


def long_stack(made, options):
    rows = {}
    for count in LONG_COUNTS:
        stack = inputs.zarr_stack(count, LONG_SIDE, made / f"{count}.zarr")
        gigabytes = count * LONG_SIDE**2 * 2 / 1e9
        rows[f"{count} planes, {gigabytes:.1f} GB"] = run(stack, *options)
    print_rows(rows, ("Seconds", "Peak GB"))


def timed(action):
    """Return the seconds that something takes by the clock, and those of this process's CPU."""
    with empty_cache():
        start, cpu = time.perf_counter(), time.process_time()
        action()
        return time.perf_counter() - start, time.process_time() - cpu


def first_in_python(values, stack):
    """A stack of 100 planes is masked whole before `cosegment` returns."""
    return timed(lambda: cosegment(stack, set=values).masks[0])


def first_from_pipeline(values, stack):
    return timed(lambda: next(prepare(stack, Settings().changed(values)).all_results(Wanted())))


def first_by_command(options, stack):
    """A stack's TIFF is written last, so its first mask is the first that is kept for resuming."""
    with empty_cache() as scratch:
        start, process = time.perf_counter(), start_command(stack, scratch / "out", options)
        while not any(scratch.glob("out/.resume/*.npz")):
            assert process.poll() is None
            time.sleep(0.01)
        seconds, cpu = time.perf_counter() - start, process.cpu_times()
        process.kill()
        process.wait()
        return seconds, cpu.user + cpu.system


def first_in_widget(values, stack):
    import napari
    from qtpy.QtTest import QTest

    from napari_coseg.ui.session import session_of

    viewer = napari.Viewer()
    viewer.open(str(stack), plugin="napari-coseg")
    viewer.window.add_plugin_dock_widget("napari-coseg", "Co-segment")
    session = session_of(viewer)
    session.change(values)
    QTest.qWait(1000)  # Until the new layer is drawn.

    def press_run():
        session.run("refine", reread=True)
        wait_for(lambda: bool(session.workspace.results))

    times = timed(press_run)
    viewer.close()
    return times


def first_mask(made, options):
    values = dict(option.removeprefix("--set=").split("=") for option in options)
    stacks = {n: inputs.zarr_stack(n, FIRST_SIDE, made / f"{n}.zarr") for n in FIRST_COUNTS}
    ways = {
        "cosegment": partial(first_in_python, values),
        "Pipeline": partial(first_from_pipeline, values),
        "Command": partial(first_by_command, options),
        "Widget": partial(first_in_widget, values),
    }
    rows = {}
    for name, way in ways.items():
        for count, stack in stacks.items():
            rows[f"{name}, {count} planes"] = min(way(stack) for _ in range(REPEATS))
    print_rows(rows, ("Seconds", "CPU seconds"))


if __name__ == "__main__":
    what, *options = sys.argv[1:]
    measures = {"long-stack": long_stack, "first-mask": first_mask}
    with tempfile.TemporaryDirectory() as made:
        measures.get(what, partial(photos, Path(what)))(Path(made), options)
