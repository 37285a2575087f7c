"""Deep features of one image."""

from napari_coseg.arrays import Bytes, Floats, resize, shape_of
from napari_coseg.models import runtime
from napari_coseg.models.catalog import DEFAULT_BACKBONE
from napari_coseg.models.sizes import PATCH, grid_for


def extract(image: Bytes, *, backbone: str = DEFAULT_BACKBONE, patches: int = 432) -> Floats:
    """Run a frozen backbone on an image, keeping its aspect.

    Parameters
    ----------
    image : (Y, X, 3) uint8
    backbone : a name that `coseg models` lists
    patches : about how many cells the result has

    Returns
    -------
    (y, x, layers, channels) float16, the deepest layer last.

    Examples
    --------
    >>> extract(np.zeros((300, 400, 3), np.uint8)).shape
    (18, 24, 4, 384)
    """
    network = None
    if backbone != DEFAULT_BACKBONE:
        from napari_coseg.models import backbones

        network = backbones.backbone(backbone)
    stride = PATCH if network is None else network.stride
    rows, columns = grid_for(*shape_of(image), patches)
    pixels = resize(image, (rows * stride, columns * stride))
    return runtime.run("features", pixels[None], network=network)[0][0]
