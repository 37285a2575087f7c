"""Make up frames of one scene, as fixed, panning and orbiting cameras take them.

What moves against the scene is the object, and what stands in it is not. Where nothing moves but
the camera, the scene's own subject is the object. Things that stand are pasted just as often as
things that move, so that the seams of pasting tell nothing.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from napari_coseg.arrays import Floats, Ints
from napari_coseg.training.data.layers import Layer, Placer, Scene, random_exposure

Track = list[list[Layer]]
"""What one object adds to each frame."""
_SHOTS = {"watching": 0.33, "following": 0.42, "turntable": 0.07, "still life": 0.18}


@dataclass(frozen=True)
class Sequences:
    """Makes sequences of `size` frames. `similar` gives the images whose objects are like one's."""

    placer: Placer
    size: int
    similar: Callable[[int], Ints]

    def frames(self) -> list[Scene]:
        """Return one sequence, in no order."""
        rng = self.placer.rng
        shots = self._watching, self._following, self._turntable, self._still_life
        tracks = shots[rng.choice(len(shots), p=list(_SHOTS.values()))]()
        exposure = random_exposure(rng)
        flicker = rng.choice([0.003, 0.015, 0.05, 0.15], p=[0.4, 0.3, 0.2, 0.1])
        spread = flicker * np.array([0.5, 1, 1, 0, 0, 0.3, 0.3, 0.3])
        scenes = [
            Scene([layer for part in parts for layer in part], exposure * rng.lognormal(0, spread))
            for parts in zip(*tracks, strict=True)
        ]
        return [scenes[number] for number in rng.permutation(self.size)]

    # The shots

    def _watching(self) -> list[Track]:
        """A camera stays where it is, and things come and go."""
        rng = self.placer.rng
        cameras = self._cameras(travel=0, shake=rng.choice([0, 0, 0, 0.003, 0.012]))
        bend = rng.choice([0, 0, 0, 0.002, 0.006])
        first = self._any()
        tracks = [self._standing(self._background(first), cameras, bend)]
        tracks += self._props(first, cameras, bend)
        reach = np.exp(rng.uniform(np.log(0.1), np.log(0.65)))
        presence = rng.choice([1, 0.9, 0.75, 0.55])
        pools = [np.array([first]), self.similar(first), np.arange(len(self.placer.bank.classes))]
        pool = pools[rng.choice(3, p=[0.35, 0.45, 0.2])]
        for number in range(rng.choice([1, 1, 2, 3, 4] if reach < 0.35 else [1, 1, 2])):
            places = self._path(
                rng.uniform(0.8, 1.3), step=rng.choice([0.12, 0.3, 1.0]), pauses=0.15
            )
            sources = rng.choice(pool, self.size if rng.random() < 0.5 else 1)
            track = self._moving(sources, reach * rng.lognormal(0, 0.35), places)
            tracks.append(self._now_and_then(track, presence * (0.7 if number else 1)))
        return tracks

    def _following(self) -> list[Track]:
        """A camera pans with its subject, or circles it."""
        rng, subject = self.placer.rng, self._any()
        travel = np.exp(rng.uniform(np.log(0.1), np.log(5)))
        cameras = self._cameras(travel, shake=rng.choice([0.004, 0.015, 0.05]))
        bend, blur = rng.uniform(0.002, 0.035), rng.choice([0, 0, rng.random()])
        background = self._background(subject, vacated=rng.random() < 0.35)
        tracks = [self._standing(replace(background, blur=blur), cameras, bend)]
        tracks += self._props(subject, cameras, bend)
        if rng.random() < 0.25:  # A passer-by.
            track = self._moving([self._any()], rng.uniform(0.08, 0.3), self._path(1, 0.6), False)
            tracks.append(self._now_and_then(track, 0.3))
        reach = np.exp(rng.uniform(np.log(0.12), np.log(1.0)))
        sources = rng.choice(self.similar(subject)[:4], self.size)
        sources[rng.random(self.size) < rng.choice([1, 1, 0.5])] = subject
        places = self._path(rng.uniform(0.2, 0.7), step=rng.uniform(0.04, 0.25))
        tracks.append(self._moving(sources, reach, places))
        if rng.random() < 0.25:  # A second subject, which may ride on the first or go beside it.
            offset = rng.normal((0, -0.6), (0.6, 0.3)) * reach
            tracks.append(self._moving([self._any()], 0.7 * reach, places + offset))
        if rng.random() < 0.12:  # Something stands in front.
            post = self.placer.paste(self._any(), rng.uniform(0.15, 0.4), False)
            tracks.append(self._standing(post, cameras, bend, depth=1.3))
        return tracks

    def _turntable(self) -> list[Track]:
        """An object turns on the spot."""
        rng, subject = self.placer.rng, self._any()
        background = (
            self.placer.backdrop() if rng.random() < 0.6 else self._background(subject, True)
        )
        sources = rng.choice(self.similar(subject)[: rng.choice([1, 6])], self.size)
        places = np.tile(rng.normal(0, 0.08, 2), (self.size, 1))
        turning = self._moving(sources, rng.uniform(0.35, 0.85), places)
        return [[[background]] * self.size, turning]

    def _still_life(self) -> list[Track]:
        """Only the camera moves, if anything does. People may walk past a landmark."""
        rng = self.placer.rng
        is_fixed = rng.random() < 0.2
        travel, shake = (0, 0.002) if is_fixed else (rng.uniform(0, 0.7), rng.uniform(0.03, 0.15))
        cameras = self._cameras(travel, shake)
        scene = self.placer.crop(self._any(), True, rng.uniform(0.7, 1))
        tracks = [self._standing(scene, cameras, 0 if is_fixed else rng.uniform(0, 0.025))]
        for _ in range(0 if is_fixed else rng.choice([0, 0, 1, 2])):
            sources = rng.choice(self.similar(self._any()), self.size)
            track = self._moving(sources, rng.uniform(0.06, 0.25), self._path(0.9, 1), False)
            tracks.append(self._now_and_then(track, 0.45))
        return tracks

    # Their parts

    def _any(self) -> int:
        return int(self.placer.rng.integers(len(self.placer.bank.classes)))

    def _beside(self, subject: int) -> int:
        """Return any image, or often one of the subject's own kind: cars drive past parked cars."""
        rng = self.placer.rng
        return int(rng.choice(self.similar(subject))) if rng.random() < 0.3 else self._any()

    def _background(self, subject: int, vacated: bool = False) -> Layer:
        """Return a scene with or without its own subject, or the one that ours has `vacated`."""
        rng = self.placer.rng
        zoom = rng.uniform(0.6, 1) if rng.random() < 0.65 else rng.uniform(1, 2.5)
        layer = self.placer.crop(subject if vacated else self._beside(subject), False, zoom)
        return replace(layer, erased=vacated or rng.random() < 0.25)

    def _props(self, subject: int, cameras: Floats, bend: float) -> list[Track]:
        """Return things that stand in the scene. They may be as a crowd is: many, and restless."""
        rng, tracks = self.placer.rng, []
        is_crowd, pool = rng.random() < 0.25, self.similar(self._beside(subject))
        for _ in range(4 if is_crowd else rng.choice([0, 1, 1, 2])):
            source = rng.choice(pool) if is_crowd else self._beside(subject)
            at = cameras[rng.integers(self.size), :2, 2] + rng.uniform(-0.8, 0.8, 2)
            prop = self.placer.paste(
                source, rng.uniform(0.12, 0.3 if is_crowd else 0.55), False, at
            )
            restless = bend * (1.5 if is_crowd else 1)
            tracks.append(self._standing(prop, cameras, restless, 1 + 0.3 * rng.random() ** 2))
        return tracks

    def _cameras(self, travel: float, shake: float) -> Floats:
        """Return (size, 3, 3) maps from each frame to the scene, which pan, zoom and shake."""
        rng = self.placer.rng
        time = np.linspace(-0.5, 0.5, self.size)
        heading = rng.normal(0, (1, 0.25, 0.25))
        x, y, zoom = np.outer(heading / np.linalg.norm(heading), travel * time)
        cameras = np.tile(np.eye(3), (self.size, 1, 1))
        cameras[:, :2, :2] *= np.exp(zoom.clip(-0.4, 0.4))[:, None, None]
        cameras[:, :2, 2] = np.column_stack([x, y])
        cameras[:, :2] += rng.normal(0, shake, (self.size, 2, 3)) * [[0.7, 0.3, 1], [0.3, 0.7, 1]]
        return cameras

    def _path(self, extent: float, step: float, pauses: float = 0) -> Floats:
        """Return (size, 2) places of a random walk that bounces within the `extent`."""
        rng = self.placer.rng
        steps = step * (rng.normal(0, (0.8, 0.3)) + rng.normal(0, (0.6, 0.3), (self.size, 2)))
        steps[rng.random(self.size) < pauses] = 0
        walk = rng.uniform(-1, 1, 2) + steps.cumsum(0) / extent
        return extent * (1 - np.abs((walk + 1) % 4 - 2)) * (1, 0.7)

    def _standing(self, layer: Layer, cameras: Floats, bend: float, depth: float = 1) -> Track:
        """Return a part of the scene. With a `depth` above 1 it is nearer, and passes faster."""
        nearer = cameras.copy()
        nearer[:, :2, 2] *= depth
        return [[replace(layer.seen_by(camera), bend=bend)] for camera in nearer]

    def _moving(
        self, sources: Ints | list[int], reach: float, places: Floats, common: bool = True
    ) -> Track:
        """Return an object that changes its pose and its size on its way, perhaps with a shadow."""
        rng, track = self.placer.rng, []
        change = rng.uniform(0.1, 1)
        growth = np.exp(np.linspace(-0.5, 0.5, self.size) * rng.normal(0, 0.5))
        shadow, blur = rng.choice([0, rng.uniform(0.15, 0.7)]), rng.choice([0, 0, rng.random()])
        poses: dict[int, Layer] = {}
        for source, place, size in zip(np.resize(sources, self.size), places, growth, strict=True):
            if source not in poses or rng.random() < 0.4 * change:
                poses[source] = self.placer.paste(source, reach, common, np.zeros(2))
            posed = replace(poses[source], bend=min(0.07 * change * reach, 0.04), blur=blur)
            stretch = size * rng.lognormal(0, (0.18 * change, 0.06 * change))
            placed = posed.seen_by(_moved(place, stretch))
            track.append([self.placer.shadow(placed, shadow), placed] if shadow else [placed])
        return track

    def _now_and_then(self, track: Track, presence: float) -> Track:
        return [layers if self.placer.rng.random() < presence else [] for layers in track]


def _moved(place: Floats, stretch: Floats) -> Floats:
    """Return the camera that shows what is at the canvas's middle at a place, and stretched."""
    camera = np.diag([*1 / stretch, 1])
    camera[:2, 2] = -place / stretch
    return camera
