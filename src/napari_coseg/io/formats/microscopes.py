"""The makers' own formats: Zeiss CZI, Nikon ND2, Leica LIF, and MRC."""

import weakref
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from napari_coseg.arrays import Array
from napari_coseg.images.units import calibrate
from napari_coseg.images.volume import LazyArray, Volume
from napari_coseg.io.formats.lazy import Handle, by_frames, known, numbered

_LEICA_AXES = str.maketrans("λΛ", "CC")
"""A scan through the spectrum gives channels."""


def open_czi(path: Path) -> list[Volume]:
    """Open each scene, with the tiles of a mosaic put together."""
    from czifile import CziFile

    handle = Handle(CziFile, path)
    with CziFile(path) as file:
        about, axes, dtype = (
            file.metadata(raw=False)["ImageDocument"]["Metadata"],
            file.axes,
            file.dtype,
        )
        entries = file.filtered_subblock_directory
        blocks = {n: (e.start, e.shape) for n, e in enumerate(entries) if e.shape == e.stored_shape}
    distances = _listed(_at(about, "Scaling", "Items", "Distance"))
    sizes = {one["Id"]: (one.get("Value"), "m") for one in distances}
    dimensions = _at(about, "Information", "Image", "Dimensions")
    sizes["T"] = _at(dimensions, "T", "Positions", "Interval", "Increment") or None, "s"
    names = [str(one.get("Name", "")) for one in _listed(_at(dimensions, "Channels", "Channel"))]
    scenes: dict[int, dict[int, Any]] = {}
    for number, block in blocks.items():
        scenes.setdefault(block[0][axes.index("S")] if "S" in axes else 0, {})[number] = block
    volumes = []
    for _, own in sorted(scenes.items()):
        starts, shapes = (np.array(part) for part in zip(*own.values(), strict=True))
        origin = starts.min(0)
        shape = (starts + shapes).max(0) - origin
        lead = [axis for axis in range(len(axes) - 3) if shape[axis] > 1]
        tiles: dict[tuple[int, ...], list[Any]] = {}
        for number, start in zip(own, starts - origin, strict=True):
            tiles.setdefault(tuple(start[lead].tolist()), []).append((number, *start[-3:-1]))
        frame = shape[-3:].tolist()
        read = partial(_czi_frame, handle, tiles, frame, dtype)
        data = by_frames(shape[lead].tolist(), frame if frame[2] > 1 else frame[:2], dtype, read)
        letters = known("".join(axes[axis] for axis in lead)) + "YX" + ("S" if frame[2] > 1 else "")
        volumes.append(
            Volume(
                data, letters, path.name, path, None, *calibrate(sizes), channel_names=tuple(names)
            )
        )
    return numbered(volumes)


def open_nd2(path: Path) -> list[Volume]:
    """Open each stage position."""
    from nd2 import ND2File

    with ND2File(path) as file:
        sizes, dtype = dict(file.sizes), file.dtype
        channels = [] if file.is_legacy else file.metadata.channels or []
        names = tuple(one.channel.name for one in channels)
        is_calibrated = channels[0].volume.axesCalibrated if channels else (False,) * 3
        voxel = zip("XYZ", file.voxel_size(), is_calibrated, strict=True)
        given: dict[str, Any] = {axis: (step, "µm") for axis, step, is_known in voxel if is_known}
        for loop in file.experiment:
            if loop.type == "TimeLoop":
                given["T"] = loop.parameters.periodDiff.avg or loop.parameters.periodMs, "ms"
    loops = {axis: size for axis, size in sizes.items() if axis not in ("C", "Y", "X", "S")}
    frame = {axis: size for axis, size in sizes.items() if axis not in loops}
    lead, handle = {axis: size for axis, size in loops.items() if axis != "P"}, Handle(_Nd2, path)

    def read(position: int, place: tuple[int, ...]) -> Array:
        at = {"P": position, **dict(zip(lead, place, strict=True))}
        number = np.ravel_multi_index([0, *(at[axis] for axis in loops)], [1, *loops.values()])
        return handle.use(lambda nikon: np.array(nikon.file.read_frame(int(number))))

    volumes = []
    for position in range(sizes.get("P", 1)):
        data = by_frames([*lead.values()], [*frame.values()], dtype, partial(read, position))
        axes = known("".join([*lead, *frame]))
        volumes.append(
            Volume(data, axes, path.name, path, None, *calibrate(given), channel_names=names)
        )
    return numbered(volumes)


def open_lif(path: Path) -> list[Volume]:
    """Open each image of a Leica project."""
    from liffile import LifFile

    handle, volumes = Handle(LifFile, path), []

    def read(number: int, axes: list[str], place: tuple[int, ...]) -> Array:
        at = dict(zip(axes, place, strict=True))
        return handle.use(lambda leica: leica.images[number].frame(**at))

    with LifFile(path) as file:
        for number, image in enumerate(file.images):
            if image.is_flim or not {"Y", "X"} <= set(image.dims):
                continue
            lead = {axis: size for axis, size in image.sizes.items() if axis not in "YXS"}
            frame = {axis: size for axis, size in image.sizes.items() if axis in "YXS"}
            data = by_frames(
                [*lead.values()], [*frame.values()], image.dtype, partial(read, number, [*lead])
            )
            axes = "".join([*lead, *frame])
            spaced = {a: at for a, at in image.coords.items() if a in "TZYX" and len(at) > 1}
            sizes = {
                a: (float(at[1] - at[0]), "s" if a == "T" else "m") for a, at in spaced.items()
            }
            letters = known(axes if "C" in axes else axes.translate(_LEICA_AXES))
            volumes.append(Volume(data, letters, path.name, path, None, *calibrate(sizes)))
    return numbered(volumes)


def open_mrc(path: Path) -> list[Volume]:
    """Open an electron microscope's image, stack of images, or volume."""
    import mrcfile

    handle = Handle(partial(mrcfile.mmap, permissive=True), path)
    with mrcfile.mmap(path, permissive=True) as file:
        shape, dtype, voxel = file.data.shape, file.data.dtype, file.voxel_size
        axes = ("IZYX" if file.is_volume() or file.is_volume_stack() else "IYX")[-len(shape) :]
    sizes = {axis: (float(voxel[axis.lower()]), "angstrom") for axis in axes if axis != "I"}
    data = LazyArray(shape, dtype, lambda key: handle.use(lambda mrc: np.array(mrc.data[key])))
    return [Volume(data, axes, path.name, path, None, *calibrate(sizes))]


class _Nd2:
    """An ND2 file that closes itself when it is let go, which the library asks for."""

    def __init__(self, path: Path) -> None:
        from nd2 import ND2File

        self.file = ND2File(path)
        weakref.finalize(self, self.file.close)


def _czi_frame(
    handle: Handle,
    tiles: dict[tuple[int, ...], list[Any]],
    shape: list[int],
    dtype: Any,
    place: tuple[int, ...],
) -> Array:
    frame = np.zeros(shape, dtype)
    for number, top, left in tiles.get(place, ()):
        tile = handle.use(partial(_czi_tile, number))
        frame[top : top + tile.shape[0], left : left + tile.shape[1]] = tile
    return frame


def _czi_tile(number: int, file: Any) -> Array:
    tile = file.filtered_subblock_directory[number].data_segment().data()
    return tile.reshape(tile.shape[-3:])


def _at(tree: Any, *names: str) -> Any:
    for name in names:
        tree = tree.get(name) or {}
    return tree


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []
