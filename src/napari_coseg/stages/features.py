"""Deep features of one image."""

import torch

from napari_coseg.arrays import Bytes, Floats, resize, shape_of
from napari_coseg.models import backbones
from napari_coseg.models.catalog import DEFAULT_BACKBONE
from napari_coseg.models.loading import as_batch


@torch.inference_mode()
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
    network = backbones.backbone(backbone)
    rows, columns = backbones.grid_for(*shape_of(image), patches)
    pixels = resize(image, (rows * network.stride, columns * network.stride))
    features: Floats = network(as_batch(pixels))[0].half().cpu().numpy()
    return features
