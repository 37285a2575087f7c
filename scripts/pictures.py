"""Redraw the manual's screenshots, from the sample photos and from generated cells.

Usage: python scripts/pictures.py [FOLDER]. Needs a display of at least 1366 x 768.
"""

import os
import sys
import tempfile
from pathlib import Path

import napari
import numpy as np
import tifffile
from PIL import Image
from qtpy.QtTest import QTest

from napari_coseg.arrays import resize
from napari_coseg.training.data import field_layouts, field_optics
from napari_coseg.ui import opening, review
from napari_coseg.ui.session import session_of


def write_cells(folder):
    """Write six calibrated wells, each with nuclei in one channel and a marker in another."""
    for number in range(6):
        rng = np.random.default_rng([3, number])
        labels = scattered(rng)
        specimen = field_optics.Specimen(rng, labels, 7)
        dna = specimen.dome() * specimen.texture(0.2) * specimen.each(0.2)
        marker = specimen.dome() * specimen.some(0.4) * specimen.each(0.5)
        channels = [rng.poisson(60 + 700 * resize(one, (448, 448))) for one in (dna, marker)]
        metadata = {"axes": "CYX", "unit": "um", "Labels": ["DNA", "marker"]}
        path = folder / f"well_B0{number + 1}.tif"
        tifffile.imwrite(
            path, np.uint16(channels), imagej=True, resolution=(1.6, 1.6), metadata=metadata
        )


def scattered(rng):
    while True:
        labels = field_layouts.nuclei(rng, 7)
        if 35 < len(np.unique(labels)) < 70:
            return labels


class Window:
    def __init__(self, out):
        self.out, self.viewer = out, napari.Viewer()
        self.viewer.window.resize(1366, 768)
        self.bench = self.viewer.window.add_plugin_dock_widget("napari-coseg", "Co-segment")[1]
        self.session = session_of(self.viewer)

    def press(self, step, button):
        self.bench.show_step(step)
        self.bench.buttons[button].native.click()
        self.wait()

    def wait(self):
        QTest.qWait(300)
        while self.session.busy:
            QTest.qWait(50)

    def save(self, name):
        self.viewer.reset_view()
        QTest.qWait(1200)
        picture = self.viewer.screenshot(canvas_only=False, flash=False)
        Image.fromarray(picture[..., :3]).save(self.out / name, quality=82)


def photos(out):
    window = Window(out)
    window.viewer.open_sample("napari-coseg", "motorcycle")
    window.session.chosen().go_to(0)
    window.press("Mask", "Run")
    window.save("gallery.jpg")
    review.accept(window.session, [1, 2])
    window.wait()
    window.press("Correct", "Object")
    height, width = window.session.chosen().group[0].shape
    window.session.chosen().layers["strokes"].paint((0, 0.42 * height, 0.8 * width), 2)
    window.wait()
    window.save("correcting.jpg")
    window.viewer.close()


def cells(out, folder):
    write_cells(folder)
    window = Window(out)
    opening.open_folder(window.session, folder)
    window.press("Mask", "Run")
    window.save("cells.jpg")
    window.press("Objects", "Find objects")
    window.session.chosen().mark_object(11)
    window.bench.objects.table.selectRow(11)
    window.save("objects.jpg")
    window.viewer.close()


if __name__ == "__main__":
    out = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[1] / "docs/images"
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["COSEG_RECOVERY"] = f"{scratch}/recovery"
        (folder := Path(scratch, "cells")).mkdir()
        photos(out)
        cells(out, folder)
