"""Open files that name their axes, or hold several frames, without loading them."""

import logging
from bisect import bisect_right
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
import tifffile
from PIL import ImageSequence

from napari_coseg import registry
from napari_coseg.arrays import Array
from napari_coseg.errors import UnreadableImageError, cause
from napari_coseg.images.units import calibrate
from napari_coseg.images.volume import AXES, MOST_PIXELS, LazyArray, Volume
from napari_coseg.io.decoding import opened

OPENERS = {suffix: row for suffixes, row in registry.READERS.items() for suffix in suffixes}
VIDEO_SUFFIXES = {suffix for suffix in OPENERS if OPENERS[suffix] == OPENERS[".mp4"]}

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # We name the cause, in one line.


def open_volumes(path: Path) -> list[Volume]:
    """Return a file's volumes, or none if it is a plain picture, for Pillow to read."""
    opener = OPENERS.get(path.suffix.lower())
    try:
        return registry.resolve(opener)(path) if opener else []
    except UnreadableImageError:
        raise
    except Exception as error:  # Decoders raise many kinds.
        raise UnreadableImageError(cause(error)) from error


def picture(_: Path) -> list[Volume]:
    """Leave a file to Pillow."""
    return []


def _known(axes: str) -> str:
    """Call every axis that we have no use for I."""
    return "".join(axis if axis in AXES else "I" for axis in axes.upper())


# TIFF


def open_tiff(path: Path) -> list[Volume]:
    """Open each series of a TIFF, unless it is a plain picture."""
    with tifffile.TiffFile(path) as file:
        everything = [s for s in file.series if not s.keyframe.is_reduced] or file.series
        if not everything:
            raise UnreadableImageError("it holds no image")
        volumes = []
        for number, series in enumerate(everything):
            steps, unit = _calibration(file, number)
            axes, page = _known(series.axes), series.keyframe
            if "S" in axes and page.photometric in (0, 1) and file.is_shaped:
                axes = axes.replace("S", "I" if axes[-1] != "S" else "C")
            is_picture = (
                set(axes) <= set("YXS") and page.bitspersample <= 8 and page.sampleformat == 1
            )
            needs_pillow = page.photometric not in (1, 2) or page.tags.valueof(274, 1) != 1
            if len(everything) == 1 and is_picture and (needs_pillow or not steps):
                return []
            at = path, path.stat().st_mtime_ns, file.series.index(series)
            data = LazyArray(series.shape, series.dtype, lambda key, at=at: _tiff_array(*at)[key])  # type: ignore[misc]
            several = number if len(everything) > 1 else None
            volumes.append(Volume(data, axes, path.name, path, None, steps, unit, several))
        return volumes


@lru_cache(maxsize=4)
def _tiff_array(path: Path, _modified: int, series: int) -> Any:
    import zarr

    return zarr.open(tifffile.imread(path, aszarr=True, series=series, level=0), mode="r")


def _calibration(file: tifffile.TiffFile, series: int) -> tuple[dict[str, float], str]:
    """Read OME's or ImageJ's calibration. Plain dots an inch are for printers, and are ignored."""
    if file.is_ome and file.ome_metadata:
        images = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]
        pixels = (images[series] if isinstance(images, list) else images)["Pixels"]
        sizes = {
            a: (pixels.get(f"PhysicalSize{a}"), pixels.get(f"PhysicalSize{a}Unit", "µm"))
            for a in "ZYX"
        }
        interval = pixels.get("TimeIncrement"), pixels.get("TimeIncrementUnit", "s")
        return calibrate({"T": interval, **sizes})
    imagej, (across, down) = file.imagej_metadata or {}, file.pages.first.resolution
    unit = str(imagej.get("unit", ""))
    return calibrate(
        {
            "T": (imagej.get("finterval"), str(imagej.get("tunit", "s"))),
            "Z": (imagej.get("spacing", 1), str(imagej.get("zunit", unit))),  # ImageJ omits a 1.
            "Y": (down and 1 / down, str(imagej.get("yunit", unit))),
            "X": (across and 1 / across, unit),
        }
    )


# OME-Zarr


def open_zarr(path: Path) -> list[Volume]:
    """Open the finest level of an OME-Zarr image."""
    import zarr

    root: Any = zarr.open_group(path, mode="r")
    scales = root.attrs.get("ome", root.attrs).get("multiscales")
    if not scales:
        raise UnreadableImageError(
            "it is not an OME-Zarr image; for a plate, name one of its fields"
        )
    finest = scales[0]["datasets"][0]
    described = [{"name": a} if isinstance(a, str) else a for a in scales[0].get("axes", "tczyx")]
    axes = _known("".join(a["name"] if len(a["name"]) == 1 else "I" for a in described))
    units = {axis: a.get("unit", "") for axis, a in zip(axes, described, strict=True)}
    sizes = np.ones(len(axes))
    for owner in (finest, scales[0]):
        for transform in owner.get("coordinateTransformations", ()):
            sizes *= transform.get("scale", 1)
    steps, unit = calibrate(
        {axis: (size, units[axis]) for axis, size in zip(axes, sizes, strict=True)}
    )
    return [Volume(root[finest["path"]], axes, path.name, path, None, steps, unit)]


# Animations and video


def open_animation(path: Path) -> list[Volume]:
    """Open the frames of a picture, if it has several."""
    with opened(path) as image:
        count, shape = getattr(image, "n_frames", 1), (image.height, image.width, 3)
    if count == 1:
        return []
    if count * shape[0] * shape[1] > 4 * MOST_PIXELS:
        raise UnreadableImageError(
            f"its frames exceed {4 * MOST_PIXELS // 10**6} megapixels in all"
        )

    at = path, path.stat().st_mtime_ns
    data = LazyArray((count, *shape), np.uint8, lambda key: _frames(*at)[key])
    return [Volume(data, "TYXS", path.name, path)]


@lru_cache(maxsize=4)
def _frames(path: Path, _modified: int) -> Array:
    """Each builds on the one before, so they are decoded together."""
    with opened(path) as image:
        return np.stack([np.asarray(x.convert("RGB")) for x in ImageSequence.Iterator(image)])


class _Video:
    """Decodes forward from the last frame, or from the keyframe before the one asked for."""

    def __init__(self, path: Path) -> None:
        import av

        self._path, self._file, self._lock = path, av.open(str(path)), Lock()
        self._stream = self._file.streams.video[0]
        packets = [
            (p.pts, p.is_keyframe)
            for p in self._file.demux(self._stream)
            if p.size and not p.is_discard
        ]
        self._times = sorted(time for time, _ in packets if time is not None)
        self._keys = sorted(time for time, is_key in packets if is_key and time is not None)
        self._frames: Any = None
        self._at = float("inf")
        self.interval = 1 / float(self._stream.average_rate or 1)
        self.shape = (len(self._times), *self.frame(0).shape)

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        return _Video, (self._path,)  # Another process opens the file for itself.

    def frame(self, index: int) -> Array:
        """Return one upright RGB frame."""
        with self._lock:
            time = self._times[index]
            start = self._keys[max(0, bisect_right(self._keys, time) - 1)]
            if not start <= self._at < time:
                self._file.seek(start, stream=self._stream)
                self._frames = self._file.decode(self._stream)
            self._at = float("inf")
            frame = next(frame for frame in self._frames if frame.pts >= time)
            self._at = frame.pts
            return np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90))


def open_video(path: Path) -> list[Volume]:
    """Open a video's frames."""
    video = _Video(path)
    data = LazyArray(video.shape, np.uint8, lambda key: video.frame(key[0])[key[1:]])
    return [Volume(data, "TYXS", path.name, path, steps={"T": video.interval})]
