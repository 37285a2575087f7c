"""Inputs of other sizes, made from a folder of images."""

import cv2
import numpy as np
import tifffile
import zarr
from PIL import Image

from napari_coseg.io.readers import image_files


def variations(folder, count, size=None):
    """Yield `count` photos, no two the same, at their own size or the given width and height."""
    photos = image_files(folder)
    for index in range(count):
        with Image.open(photos[index % len(photos)]) as photo:
            box = (index // len(photos), 0, *photo.size)
            yield np.asarray(photo.convert("RGB").resize(size or photo.size, Image.BILINEAR, box))


def photos(folder, count, out):
    out.mkdir(parents=True)
    for index, photo in enumerate(variations(folder, count)):
        Image.fromarray(photo).save(out / f"{index}.jpg", quality=92)
    return out


def large_photos(folder, count, out):
    """24 megapixels, with grain, so that they take as long to decode as a camera's."""
    out.mkdir(parents=True)
    grain = np.random.default_rng(0).integers(0, 16, (4000, 6000, 3), np.uint8)
    for index, large in enumerate(variations(folder, count, (6000, 4000))):
        Image.fromarray(np.minimum(large, 240) + grain).save(out / f"{index}.jpg", quality=92)
    return out


def thumbnails(group, out):
    """A group at 160 pixels, with its masks and scribbles."""
    for kind in ("images", "masks", "scribbles"):
        (out / kind).mkdir(parents=True)
        for path in image_files(group / kind):
            with Image.open(path) as image:
                size = [round(160 * side / max(image.size)) for side in image.size]
                small = image.resize(size, Image.LANCZOS if kind == "images" else Image.NEAREST)
                small.save(out / kind / path.name)
    return out / "images"


def stack(folder, count, path):
    """A time-lapse of a folder's 16-bit fields, drifting."""
    fields = [np.array(Image.open(file)) for file in image_files(folder)]
    planes = np.stack([np.roll(fields[t % len(fields)], t, 1) for t in range(count)])
    tifffile.imwrite(path, planes, imagej=True, metadata={"axes": "TYX"})
    return path


def zarr_stack(count, side, path):
    """A time-lapse of 16-bit discs as OME-Zarr. No two planes are the same, and they pack small."""
    group = zarr.open_group(path, mode="w")
    planes = group.create_array("0", shape=(count, side, side), chunks=(1, side, side), dtype="u2")
    axes = [{"name": name} for name in "tyx"]
    group.attrs["ome"] = {"multiscales": [{"axes": axes, "datasets": [{"path": "0"}]}]}
    for time in range(count):
        plane = np.full((side, side), 400, np.uint16)
        for centre in np.random.default_rng(time).integers(0, side, (12, 2)).tolist():
            cv2.circle(plane, centre, side // 20, 3000, thickness=-1)
        planes[time] = plane
    return path
