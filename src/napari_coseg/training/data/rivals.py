"""Groups in which a second kind of object recurs, so that only strokes can tell which is wanted."""

import numpy as np

from napari_coseg.training.data.layers import Layer, Placer, Scene
from napari_coseg.training.data.scenes import Scenes


class RivalScenes(Scenes):
    """The rival is another kind of object, or the same kind in another team's colours."""

    def _group(self, size: int, placer: Placer) -> list[Scene]:
        rng = self.rng
        if rng.random() < 0.45:
            return super()._group(size, placer)
        pools = [self._pool(rng.choice(["class", "similar", "similar", "same"])) for _ in "ab"]
        shirts = np.zeros((2, 3))
        if teams_differ_by_shirt := rng.random() < 0.5:
            pools[1] = pools[0]
            while np.abs(shirts[0] - shirts[1]).max() < 0.45:
                shirts = rng.beta(0.4, 0.4, (2, 3)) * 0.85 + 0.08
        scenes = []
        for _ in range(size):
            teams = [*rng.permutation(2), *rng.integers(2, size=rng.integers(2))]
            teams = [0] if rng.random() < 0.2 else teams
            layers: list[Layer] = []
            for team in teams:
                source, reach = rng.choice(pools[team]), rng.uniform(0.2, 0.65)
                if layers:
                    layers.append(placer.paste(source, reach, team == 0))
                else:
                    layers.append(placer.crop(source, team == 0))
                layers[-1].shirt = shirts[team] if teams_differ_by_shirt else None
            scenes.append(Scene(layers))
        return scenes
