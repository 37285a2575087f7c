"""Made-up groups for a head on a frozen backbone, which runs only once on each scene.

A scene holds the objects of one or two images. Groups are dealt from the same scenes again and
again, so an object that is wanted in one group is a distractor in the next: only the other images
can tell which.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from napari_coseg.arrays import Ints, shrunk
from napari_coseg.images.group import WORKING_PIXELS
from napari_coseg.models import commonness
from napari_coseg.models.loading import as_batch, device, shrunk_by_area
from napari_coseg.models.sizes import DETAIL, EMBEDDING, PATCH, grid_for
from napari_coseg.pipeline.cache import Cache
from napari_coseg.pipeline.features import of_pixels
from napari_coseg.progress import Progress
from napari_coseg.training.data.scenes import ALIKE, Scenes

PATCHES = 432


class Dealt(NamedTuple):
    """Scenes of several groups, one group after the other."""

    features: Tensor
    descriptors: Tensor
    salient: Tensor
    """(B, 1, DETAIL y, DETAIL x) every object."""
    common: Tensor
    member: Tensor
    """(B,) 0 for a stranger."""
    pixels: Tensor | None
    """(B, 4, Y, X) in 0..1: red, green, blue and the common object."""


class FeatureScenes:
    """`count` scenes with their features, and a tenth as many on plain grounds.

    With `pixels`, for fine-tuning, it keeps their images and fine masks, and makes no plain ones.
    """

    def __init__(
        self, scenes: Scenes, count: int, progress: Progress, *, pixels: bool = False
    ) -> None:
        self._scenes, bank = scenes, scenes.bank
        grid = grid_for(1000, round(1000 * float(np.median(bank.aspect))), PATCHES)
        shape = grid[0] * PATCH, grid[1] * PATCH
        if pixels:  # As large as the network will see them.
            shape = shrunk((100 * shape[0], 100 * shape[1]), min(WORKING_PIXELS, bank.area))
        plain = 0 if pixels else count // 10
        self.sources = np.zeros((count + plain, 2), int)
        self._pixels: list[Tensor] = []
        self._features: list[Tensor] = []
        colours, masks, cache = [], [], Cache()
        for number in range(count + plain):
            progress("Making scenes", number, count + plain)
            if number < count:
                self.sources[number], scene = scenes.pair(number % len(bank.classes), shape)
            else:
                source = int(scenes.rng.integers(len(bank.classes)))
                self.sources[number], scene = scenes.studio(source, shape)
            image = (255 * scene.images[0]).round().byte().movedim(0, 2).contiguous().cpu().numpy()
            features = torch.from_numpy(of_pixels(image, PATCHES, cache)).to(device())
            self._features.append(features)
            described = commonness.describe(features[None], as_batch(image))
            colours.append(described[0, :, EMBEDDING:].half())
            both = torch.cat([scene.common, (scene.salient - scene.common).clamp(min=0)], 1)
            fine = [side * DETAIL for side in features.shape[:2]]
            masks.append(shrunk_by_area(both, fine)[0].half())
            if pixels:
                self._pixels.append((255 * torch.cat([scene.images, both], 1)[0]).round().byte())
        self._colours, self._masks = torch.stack(colours), torch.stack(masks)
        self.sources[self._masks.float().mean((2, 3)).cpu().numpy() < 0.001] = -1

    def deal(self, groups: int, size: int) -> Dealt:
        """Return `groups` groups of `size` scenes. Without pixels they are cropped a little."""
        rng = self._scenes.rng
        chosen, wanted = map(
            np.concatenate, zip(*(self._group(size) for _ in range(groups)), strict=True)
        )
        features = torch.stack([self._features[number] for number in chosen])
        at = torch.from_numpy(chosen).to(device())
        colours = self._colours[at].unflatten(1, features.shape[1:3])
        masks = self._masks[at].float()
        for axis in (1, 2):
            cut = int(rng.integers(4)) * (features.shape[axis] > 12 and not self._pixels)
            start, length = int(rng.integers(cut + 1)), features.shape[axis] - cut
            features, colours = (x.narrow(axis, start, length) for x in (features, colours))
            masks = masks.narrow(axis + 1, start * DETAIL, length * DETAIL)
        meaning = F.normalize(features[:, :, :, -1].float(), dim=-1)
        descriptors = torch.cat([meaning, colours.float()], -1).flatten(1, 2)
        is_wanted = torch.from_numpy(wanted).to(device()).float()

        def common(objects: Tensor) -> Tensor:
            return (objects * is_wanted[..., None, None]).sum(1, keepdim=True).clamp(max=1)

        pixels = None
        if self._pixels:
            fine = torch.stack([self._pixels[number] for number in chosen]) / 255
            pixels = torch.cat([fine[:, :3], common(fine[:, 3:])], 1)
        salient = masks.sum(1, keepdim=True).clamp(max=1)
        return Dealt(features, descriptors, salient, common(masks), is_wanted.amax(1), pixels)

    def _group(self, size: int) -> tuple[Ints, Ints]:
        """Return scenes, and for each of their two objects whether the group shares it."""
        rng, bank, sources = self._scenes.rng, self._scenes.bank, self.sources
        pool = self._scenes.pool()
        holds = np.isin(sources, [] if pool is None else pool)
        if not holds.any():  # Nothing in common: each scene keeps its own objects.
            alone = np.flatnonzero(sources[:, 1] < 0)
            chosen = rng.choice(alone if len(alone) else len(sources), size)
            return chosen, np.ones((size, 2), int)
        candidates = rng.permutation(np.flatnonzero(holds.any(1)))
        companions = np.where(holds, -1, sources)[candidates].max(1)
        if rng.random() < 0.4 and (companions >= 0).any():
            # One kind of distractor in up to half the scenes, as riders come with bicycles.
            likeness = bank.likeness[companions[companions >= 0][0], companions]
            recurring = np.flatnonzero((companions >= 0) & (likeness > ALIKE))[: size // 2]
            candidates = np.concatenate([candidates[recurring], np.delete(candidates, recurring)])
        chosen = np.resize(candidates, size)
        own = sources[chosen][holds[chosen]]
        strangers = rng.random(size) < 0.06 * self._scenes.clutter
        chosen[strangers] = rng.integers(len(sources), size=strangers.sum())
        present, kind = sources[chosen], bank.classes[own[0]]
        classes = bank.classes[present]
        is_like = bank.likeness[own][:, present].mean(0) > ALIKE
        is_like = np.where((classes >= 0) & (kind >= 0), classes == kind, is_like)
        return chosen, ((holds[chosen] | is_like) & (present >= 0)).astype(int)
