"""Tell a blank image, in which a network would still find something."""

import cv2
import numpy as np

from napari_coseg.arrays import Bytes, resize


def is_flat(image: Bytes) -> bool:
    """Say whether an 8-bit RGB image shows nothing: one colour throughout, or only noise."""
    rows, columns = max(1, image.shape[0] // 8), max(1, image.shape[1] // 8)
    blocks = resize(image[: rows * 8, : columns * 8], (rows, columns)).reshape(-1, 3)
    if np.ptp(blocks[:, 1]) > 180:  # Nearly every photo, quickly.
        return False
    deviation = cv2.meanStdDev(image)[1].ravel()
    if min(rows, columns) < 3:
        return bool((deviation < 1).all())
    # Noise evens out over blocks of 8 x 8 pixels; anything else does not.
    return bool((np.ptp(blocks, axis=0) < np.maximum(3, 1.4 * deviation)).all())
