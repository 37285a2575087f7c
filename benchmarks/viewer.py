"""How quickly a real napari window answers sliders, clicks, object edits and steps.

Usage: python benchmarks/viewer.py FOLDER [--large N]

With --large, FOLDER's photos are enlarged into N files of 24 megapixels first. Needs a display.
"""

import argparse
import os
import resource
import tempfile
import time
from pathlib import Path

import inputs
import napari
import numpy as np
from common import print_table, wait_for
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication

from napari_coseg.io.imports import read_annotations
from napari_coseg.ui import review
from napari_coseg.ui.object_tools import tools_of
from napari_coseg.ui.session import session_of


def response(session, output, action, whole=True):
    """Return the seconds until the image on screen has its new result, and until all have."""
    workspace, drawn = session.workspace, []
    method = "show_result" if output == "refine" else "show"
    show = getattr(workspace, method)

    def watched(*arguments):
        show(*arguments)
        if arguments[:-1] in [(workspace.shown,), (output, workspace.shown)]:
            drawn.append(time.perf_counter())

    setattr(workspace, method, watched)
    start = time.perf_counter()
    action()
    wait_for(lambda: drawn and not (whole and session.busy))
    delattr(workspace, method)
    return drawn[0] - start, time.perf_counter() - start


def strokes(session, whole):
    review.take_brush(session, 1)
    layer, times = session.workspace.layers["strokes"], []
    for index in range(5):
        session.workspace.go_to(index)
        QTest.qWait(2500)  # The user looks at the image.
        height, width = session.workspace.group[index].shape

        def draw(index=index, height=height, width=width):
            place = index, height // 2, width // 2
            layer.paint(place, 1 if session.workspace.layers["refine"].data[place] else 2)

        times.append(response(session, "refine", draw, whole))
    return np.median(times, axis=0)


def object_edits(viewer):
    """Return the seconds until a deleted one of 5,000 objects has left the layer and the table."""
    grid = np.arange(1, 71 * 71 + 1, dtype=np.uint32).reshape(71, 71)
    labels = np.kron(grid, np.pad(np.ones((14, 14), np.uint32), 3))
    session = session_of(viewer)
    session.choose(viewer.add_image(np.uint8(200 * (labels > 0))))
    with session.editing(follow=False) as document:
        imported = read_annotations([labels], document.group)
        document.import_annotations(imported.annotations, {})
    session.run("instances")
    wait_for(lambda: not session.busy)
    tools, times = tools_of(session), []
    for place in range(10, 110, 20):
        start = time.perf_counter()
        tools.use("Delete", [(place, place)])
        shown = time.perf_counter() - start
        wait_for(lambda: not session.busy)
        times.append((shown, time.perf_counter() - start))
    return np.median(times, axis=0)


def steps(session):
    times = []
    for index in range(10, min(30, len(session.workspace.group))):
        start = time.perf_counter()
        session.workspace.go_to(index)
        times.append(time.perf_counter() - start)
        QApplication.processEvents()
        times[-1] = times[-1], time.perf_counter() - start
        QTest.qWait(500)  # The user looks at the image.
    return np.median(times, axis=0)


def measure(folder, large):
    viewer = napari.Viewer()
    viewer.open(str(folder), plugin="napari-coseg")
    viewer.window.add_plugin_dock_widget("napari-coseg", "Co-segment")
    session = session_of(viewer)
    rows = {"Run": response(session, "refine", lambda: session.run("refine"))}
    rows["Step (second column: with drawing)"] = steps(session)
    rows["Click"] = strokes(session, whole=not large)
    session.runs.cancel()
    if not large:
        while session.workspace.document.history.undo():
            pass
        for name in ("refine", "strokes"):
            viewer.layers.remove(session.workspace.layers[name])
        session.change({"masks.method": "mvsgc"})
        response(session, "masks", lambda: session.run("masks", "side"))
        sweeps = {
            "side.foreground": (0.5, 0.8, 0.9),
            "mvsgc.lam": (0, 20, 300),
            "mvsgc.gamma": (2, 9, 50),
        }
        for key, values in sweeps.items():
            changes = (
                lambda key=key, value=value: session.change({key: value}) for value in values
            )
            rows[f"{key}, slowest"] = np.max(
                [response(session, "masks", c) for c in changes], axis=0
            )
        rows["Deleting one of 5,041 objects: layer, then table"] = object_edits(viewer)
    columns = "This image (s)", "All images (s)"
    print_table({name: {row: t[i] for row, t in rows.items()} for i, name in enumerate(columns)}, 3)
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--large", type=int, metavar="N")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["COSEG_CACHE"] = os.environ["COSEG_RECOVERY"] = f"{scratch}/state"
        count, folder = arguments.large, arguments.folder
        measure(
            inputs.large_photos(folder, count, Path(scratch, "large")) if count else folder,
            bool(count),
        )
