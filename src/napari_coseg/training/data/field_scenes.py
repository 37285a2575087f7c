"""Training scenes for the field network: real kinds at random scales, and generated fields."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from napari_coseg.arrays import Floats, Ints, resize, shape_of
from napari_coseg.images.intensity import Levels, as_floats, grey_of, levels
from napari_coseg.stages import field
from napari_coseg.training.data import field_optics
from napari_coseg.training.data.examples import Example
from napari_coseg.training.data.field_blemishes import Scene, blemish
from napari_coseg.training.data.field_targets import geometry, typical_width
from napari_coseg.training.data.textures import SIDE, Rng, blur, log_uniform

_REAL_SHARE = 0.5
_USUAL_WIDTHS = 7, 42
"""Objects are masked at these widths, in pixels."""
_ALL_WIDTHS = 2, 150
"""Beyond the usual widths the network has only to tell how wide they are."""
_MOST_ZOOM = 3.5


class RealField(NamedTuple):
    """A labelled image."""

    image: Floats
    """(Y, X, 1 or 3) in 0..1."""
    labels: Ints
    width: float
    """Of its typical object; 0 where objects are not told apart, or there are none."""


@dataclass(frozen=True)
class Kind:
    """The images of one kind of specimen and contrast."""

    fields: list[RealField]
    has_instances: bool

    @classmethod
    def read(cls, examples: Sequence[Example]) -> "Kind":
        """Read a group's examples, with their instances if they have them."""
        fields, has_instances = [], examples[0].instances is not None
        for example in examples:
            image = as_floats(example.member.raw())[..., :3]
            if np.ptp(image, axis=2).max() == 0:
                image = image[..., :1]
            image = (image / max(float(image.max()), 1e-6)).astype(np.float16)
            labels = (example.instances or example.mask)().astype(np.int32)
            fields.append(RealField(image, labels, typical_width(labels) if has_instances else 0))
        return cls(fields, has_instances)


class TrainingScene(NamedTuple):
    """A scene as the network is taught it."""

    maps: Floats
    """(SIDE, SIDE, 9) float16: four inputs; the mask, depth and width; and two loss weights."""
    width: float
    """Of its typical object."""

    @property
    def is_usual(self) -> bool:
        """Whether its objects have a width at which they would be masked."""
        return _USUAL_WIDTHS[0] / 2 < self.width < _USUAL_WIDTHS[1] * 1.3


class FieldScenes:
    """Makes scenes. A kind's share of them grows slowly with its number of images.

    Kinds without instances teach less, and count half.
    """

    def __init__(self, kinds: Sequence[Kind]) -> None:
        self._kinds = kinds
        shares = np.array([len(kind.fields) ** 0.35 * (1 + kind.has_instances) for kind in kinds])
        self._shares = shares / shares.sum()

    def scene(self, rng: Rng, width: float) -> tuple[Floats, Ints, bool]:
        """Return an image with objects about this wide, its labels, and whether those are whole."""
        if not self._kinds or rng.random() > _REAL_SHARE:
            generated = field_optics.generate(rng, width)
            image, labels = blemish(rng, *generated, is_real=False)
            return image, labels, True
        kind = self._kinds[rng.choice(len(self._kinds), p=self._shares)]
        image, labels = _crop(rng, kind.fields[rng.integers(len(kind.fields))], width)
        if kind.has_instances and rng.random() < 0.2:
            image = _with_faint_objects(rng, image, labels)
        image, labels = blemish(rng, _recoloured(rng, image), labels, is_real=True)
        return image, labels, kind.has_instances

    def for_training(self, rng: Rng) -> TrainingScene:
        """Return a scene of a random width, with its targets."""
        width = log_uniform(rng, *(_USUAL_WIDTHS if rng.random() < 0.75 else _ALL_WIDTHS))
        image, labels, has_instances = self.scene(rng, width)
        # A scene is a small part of a frame, whose levels would be measured on all of it.
        background, contrast, noise = levels(image)
        if rng.random() < 0.5 or not labels.any():
            contrast = max(contrast * rng.lognormal(0.15 if labels.any() else 0.8, 0.5), 6 * noise)
        if rng.random() < 0.25:
            background = background + np.float32(contrast * rng.normal(0, 0.3))
        inputs = field.normalise_by(image, Levels(background, contrast, noise))

        inside, found = labels > 0, geometry(labels)
        depth_weight = (0.3 + 0.7 * inside + 3 * found.seams) * has_instances
        is_measured = np.full(inside.shape, has_instances)
        maps = np.dstack([inputs, inside, found.depth, found.width, depth_weight, is_measured])
        if has_instances and inside.any():
            width = float(np.median(found.width[inside]))
        return TrainingScene(maps.astype(np.float16), width)


def _crop(rng: Rng, real: RealField, width: float) -> Scene:
    """Cut a turned square from a real image, scaled so that its objects have about this width."""
    shape = shape_of(real.labels)
    zoom = width / real.width if real.width else log_uniform(rng, 0.3, 1.5)
    zoom = float(np.clip(zoom, SIDE / 4 / min(shape), _MOST_ZOOM))
    middle = rng.uniform(0.2, 0.8, 2) * shape
    if real.labels.any() and rng.random() < 0.6:
        place = rng.choice(np.flatnonzero(real.labels))
        middle = np.unravel_index(place, shape) + rng.normal(0, SIDE / 5 / zoom, 2)
    reach = int(0.85 * SIDE / zoom) + 2
    start = (middle - reach).clip(0, np.array(shape) - 8).astype(int)
    window = np.s_[start[0] : start[0] + 2 * reach, start[1] : start[1] + 2 * reach]
    image, labels = real.image[window].astype(np.float32), real.labels[window].astype(np.float32)
    middle = middle - start
    if zoom < 0.7:  # Warping alone would alias.
        small = max(1, round(len(labels) * zoom)), max(1, round(labels.shape[1] * zoom))
        image, labels = resize(image, small), resize(labels, small, labels=True)
        middle, zoom = middle * zoom, 1.0

    warp = np.array(cv2.getRotationMatrix2D((0, 0), rng.uniform(0, 360), zoom), float)
    warp[:, 0] *= rng.lognormal(0, 0.4 if rng.random() < 0.25 else 0.12)
    warp[:, 2] = SIDE / 2 - warp[:, :2] @ middle[::-1]
    size, mirror = (SIDE, SIDE), cv2.BORDER_REFLECT
    pixels = cv2.warpAffine(image, warp, size, None, cv2.INTER_LINEAR, mirror)
    objects = cv2.warpAffine(labels, warp, size, None, cv2.INTER_NEAREST, mirror)
    colour = np.dstack([pixels] * 3) if pixels.ndim == 2 else pixels
    return colour.astype(np.float32), objects.astype(np.int32)


def _with_faint_objects(rng: Rng, image: Floats, labels: Ints) -> Floats:
    """Return an image in which some objects stand out far less from the background."""
    if (labels > 0).mean() > 0.6:
        return image
    factors = np.exp(-2 * rng.random(labels.max() + 1) ** 2).astype(np.float32)
    inside = labels > 0
    nearby = blur(factors[labels] * inside + 1e-3, 2) / (blur(inside, 2) + 1e-3)
    background = np.median(image[~inside], axis=0)
    return background + (image - background) * nearby[..., None]


def _recoloured(rng: Rng, image: Floats) -> Floats:
    """Return an image under another gamma, and perhaps inverted, in grey, or in other dyes."""
    image = image.clip(1e-4) ** np.float32(rng.lognormal(0, 0.25))
    if rng.random() < 0.2:
        image = np.dstack([grey_of(image)] * 3)
    if rng.random() < 0.15:
        image = image.max() + 0.1 - image
    if rng.random() < 0.2:
        image = image[..., rng.permutation(3)]
    if rng.random() < 0.2:
        image = image ** rng.lognormal(0, 0.35, 3).astype(np.float32)
    if rng.random() < 0.1:
        image = image * rng.uniform(0.05, 1, 3).astype(np.float32)
    return image
