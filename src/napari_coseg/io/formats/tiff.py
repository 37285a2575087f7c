"""The TIFF family, through tifffile: ImageJ, OME, Micro-Manager, MetaMorph, LSM and slides."""

import logging
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from napari_coseg.arrays import Array
from napari_coseg.errors import UnreadableImageError
from napari_coseg.images.volume import LazyArray, Volume
from napari_coseg.io.decoding import turned
from napari_coseg.io.formats import tiff_metadata
from napari_coseg.io.formats.lazy import Handle, known, numbered

_NO_SPECIMEN = ("thumbnail", "label", "macro", "overview")
_ORIENTATION = 274

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # We name the cause, in one line.


def open_tiff(path: Path) -> list[Volume]:
    """Open each series that has pixels in this file, unless it is a picture for Pillow."""
    with _opened(path) as file:
        if not file.series:
            raise UnreadableImageError("it holds no image")
        wanted = [one for one in file.series if _is_specimen(one)] or file.series
        if len(wanted) == 1 and _needs_pillow(file, wanted[0]):
            return []
        volumes = [_volume(path, file, one) for one in wanted]
    return numbered([volume for volume in volumes if path in (volume.files or [path])])


def _opened(path: Path) -> tifffile.TiffFile:
    """Micro-Manager's own index has no calibration, so its OME metadata is read instead."""
    file = tifffile.TiffFile(path)
    if file.is_ome and "BinaryOnly" in (file.ome_metadata or "")[-1000:]:
        with file:  # Another file of the set describes it.
            name = tifffile.xml2dict(file.ome_metadata or "")["OME"]["BinaryOnly"]["MetadataFile"]
        master = path.with_name(Path(name).name)
        if not master.is_file():
            raise UnreadableImageError(f"it is part of {master.name}, which is not beside it")
        if master.suffix == ".ome":
            return tifffile.TiffFile(path, omexml=master.read_text("utf-8"))
        return tifffile.TiffFile(master)
    if file.is_ome and file.is_micromanager:
        file.close()
        return tifffile.TiffFile(path, is_mmstack=False)
    return file


def _is_specimen(series: Any) -> bool:
    return not series.keyframe.is_reduced and series.name.lower() not in _NO_SPECIMEN


def _needs_pillow(file: tifffile.TiffFile, series: Any) -> bool:
    """A microscope's palette is only how its values were shown. A picture's holds its colours."""
    page = series.keyframe
    if set(series.axes) - set("YXS") or file.is_imagej or file.is_ome or page.bitspersample > 8:
        return False
    if page.photometric == PHOTOMETRIC.PALETTE:
        return bool((np.diff(page.colormap.astype(int)) < 0).any())
    if page.photometric == PHOTOMETRIC.YCBCR:
        return not page.is_jfif and page.compression != tifffile.COMPRESSION.JPEG
    return page.photometric in (PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.CIELAB)


def _volume(path: Path, file: tifffile.TiffFile, series: Any) -> Volume:
    number = file.series.index(series)
    described = tiff_metadata.describe(file, series)
    pages = series.pages if series.is_multifile else [series.keyframe]
    names = dict.fromkeys(page.parent.filehandle.name for page in pages if page)
    files = tuple(path.with_name(name) for name in names) if [*names] != [path.name] else ()
    levels = []
    for level, one in enumerate(series.levels):
        data, axes = _array(Handle(_pixels, path, number, level), one, file.is_shaped)
        levels.append(Volume(data, axes, path.name, path, files=files, **described))
    return replace(levels[0], levels=tuple(level.data for level in levels))


def _pixels(path: Path, number: int, level: int) -> Any:
    """Return a series as something to index: its one page, or else a lazy array."""
    file = _opened(path)
    series = file.series[number].levels[level]
    if len(series.pages) == 1 and series.size == series.keyframe.size:
        return _Page(path, number, level)
    import zarr

    return zarr.open(file.series[number].aszarr(level=level), mode="r")


class _Page:
    """Reads a single page afresh each time, and so holds neither its pixels nor its file."""

    def __init__(self, path: Path, number: int, level: int) -> None:
        self._place = path, number, level

    def __getitem__(self, key: Any) -> Array:
        path, number, level = self._place
        with _opened(path) as file:
            return file.series[number].levels[level].asarray()[key]


def _array(handle: Handle, series: Any, is_shaped: bool) -> tuple[LazyArray, str]:
    """Return a series as it is meant to be seen: upright, and in grey, channels or RGB."""
    page, axes, shape = series.keyframe, known(series.axes), list(series.shape)
    stored = LazyArray(series.shape, series.dtype, lambda key: handle.use(lambda x: x[key]))
    extra = tuple(page.extrasamples)
    is_alpha = len(extra) == 1 and extra[0] != EXTRASAMPLE.UNSPECIFIED
    is_grey = page.photometric in (PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.MINISBLACK)
    is_cmyk = page.photometric == PHOTOMETRIC.SEPARATED and page.samplesperpixel == 4
    kept = 3 if is_cmyk else 1 if is_grey and is_alpha else page.samplesperpixel
    if "S" in axes and kept > 1 and (is_grey or (extra and not is_alpha)):
        is_stack = is_grey and is_shaped and axes[-1] != "S"  # tifffile's guess for (3, Y, X).
        axes = axes.replace("S", "I" if is_stack or "C" in axes else "C")
    orientation = page.tags.valueof(_ORIENTATION, 1)
    if orientation == 1 and kept == page.samplesperpixel:
        return stored, axes
    rows, samples = axes.index("Y"), series.axes.find("S")
    if orientation > 4:
        shape[rows], shape[rows + 1] = shape[rows + 1], shape[rows]
    if samples >= 0:
        shape[samples] = kept
    read = partial(_converted, stored, (rows, rows + 1, samples), orientation, kept, is_cmyk)
    return LazyArray(tuple(shape), series.dtype, read), axes


def _converted(
    stored: LazyArray,
    places: tuple[int, int, int],
    orientation: int,
    samples: int,
    is_cmyk: bool,
    key: tuple[Any, ...],
) -> Array:
    """`places` are those of the axes Y, X and S, the last -1 if there is none."""
    whole = [
        slice(None) if axis in places else at if isinstance(at, slice) else slice(at, at + 1)
        for axis, at in enumerate(key)
    ]
    inner = [place for place in places if place >= 0]
    values = np.moveaxis(stored[tuple(whole)], inner, range(len(inner)))
    if is_cmyk:
        white = np.iinfo(values.dtype).max
        values = ((white - values[:, :, :3]) * (1 - values[:, :, 3:] / white)).astype(values.dtype)
    values = turned(values[:, :, :samples] if len(inner) == 3 else values, orientation)
    rest = [
        at if axis in places else slice(None) if isinstance(at, slice) else 0
        for axis, at in enumerate(key)
    ]
    return np.moveaxis(values, range(len(inner)), inner)[tuple(rest)]
