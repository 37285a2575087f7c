"""Groups in which a second kind of object recurs, so that only strokes can tell which is wanted."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from napari_coseg.training.data.scenes import Layer, Scenes


class RivalScenes(Scenes):
    """The rival is another kind of object, or the same kind in another team's colours."""

    def _group(self, size: int, aspect: float) -> list[list[Layer]]:
        rng = self.rng
        if rng.random() < 0.45:
            return super()._group(size, aspect)
        pools = [self._pool(rng.choice(["class", "similar", "similar", "same"]))[1] for _ in "ab"]
        shirts = np.zeros((2, 3))
        if teams_differ_by_shirt := rng.random() < 0.5:
            pools[1] = pools[0]
            while np.abs(shirts[0] - shirts[1]).max() < 0.45:
                shirts = rng.beta(0.4, 0.4, (2, 3)) * 0.85 + 0.08
        scenes = []
        for _ in range(size):
            teams = [*rng.permutation(2), *rng.integers(2, size=rng.integers(2))]
            teams = [0] if rng.random() < 0.2 else teams
            scene: list[Layer] = []
            for team in teams:
                source, reach = rng.choice(pools[team]), rng.uniform(0.2, 0.65)
                if scene:
                    scene.append(self._paste(source, aspect, reach, team == 0))
                else:
                    scene.append(self._crop(source, aspect, team == 0))
                scene[-1].shirt = shirts[team] if teams_differ_by_shirt else None
            scenes.append(scene)
        return scenes

    def _draw(
        self, layers: list[Layer], shape: tuple[int, int], outside: str
    ) -> tuple[Tensor, Tensor]:
        pixels, is_common = super()._draw(layers, shape, outside)
        warps = self._tensor([layer.warp for layer in layers])
        y = F.affine_grid(warps, [len(layers), 1, *shape], align_corners=False)[:, None, :, :, 1]
        y = 1 - ((y + 1) % 4 - 2).abs()  # Mirrored, as the image is.
        boxes = self._tensor(self.bank.boxes[[layer.source for layer in layers]])
        _, top, _, bottom = boxes.T[..., None, None, None]
        down = (y - top) / (bottom - top)
        dyed = self._tensor([layer.shirt is not None for layer in layers])[:, None, None, None]
        cover = pixels[:, 3:] * dyed * torch.sigmoid(60 * (0.27 - (down - 0.48).abs()))
        shirts = self._tensor([np.zeros(3) if x.shirt is None else x.shirt for x in layers])
        light = pixels[:, :3].mean(1, keepdim=True)
        usual = (light * cover).sum((2, 3), True) / (cover.sum((2, 3), True) + 1)
        colours = (shirts[..., None, None] + 0.7 * (light - usual)).clamp(0, 1)
        pixels[:, :3] = pixels[:, :3].lerp(colours, cover)
        return pixels, is_common
