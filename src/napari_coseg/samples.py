"""Sample groups, cut from the stereo pair that scikit-image bundles (Middlebury 2014)."""

from skimage import data

from napari_coseg.arrays import Array
from napari_coseg.images.group import ImageGroup, from_arrays

_VIEWS = {  # Which camera, and which rows and columns of its picture.
    "left": (0, slice(None), slice(None)),
    "right": (1, slice(None), slice(None)),
    "front": (0, slice(20, 490), slice(330, 741)),
    "rear": (1, slice(60, 460), slice(0, 520)),
    "mirrored": (0, slice(30, 480), slice(720, 50, -1)),
    "small": (1, slice(0, 500, 2), slice(740, 0, -2)),
}


def motorcycle() -> ImageGroup:
    """Return six views of a motorcycle, of different sizes."""
    pair = data.stereo_motorcycle()
    return from_arrays([pair[camera][y, x] for camera, y, x in _VIEWS.values()], list(_VIEWS))


def motorcycle_with_depth() -> tuple[ImageGroup, list[Array]]:
    """Return the views of the left camera and their disparity: large is near, with holes."""
    disparity = data.stereo_motorcycle()[2]
    views = {name: disparity[y, x] for name, (camera, y, x) in _VIEWS.items() if camera == 0}
    return [member for member in motorcycle() if member.name in views], list(views.values())
