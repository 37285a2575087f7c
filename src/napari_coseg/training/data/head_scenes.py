"""All that the saliency head learns from: groups of photos, clutter, and frames of one scene."""

from dataclasses import replace

import numpy as np

from napari_coseg.arrays import Floats, Ints, Shape
from napari_coseg.training.data.bank import Bank
from napari_coseg.training.data.further_objects import FurtherObjects
from napari_coseg.training.data.layers import Placer, Scene
from napari_coseg.training.data.rendering import Renderer
from napari_coseg.training.data.scenes import ALIKE, UNLIKE, Scenes
from napari_coseg.training.data.sequences import Sequences

SEQUENCES, CLUTTER = 0.28, 0.12
"""The shares of the groups that are frames of one scene, and that share a further object."""
_SAME_THING = 0.5
_CANDIDATES, _TRIES = 80, 6


class HeadScenes(Scenes):
    """In cluttered groups the common object lies beside the subject of each photo."""

    def __init__(self, bank: Bank, further: FurtherObjects, seed: int) -> None:
        super().__init__(bank, seed)
        self._further = further

    def _renderer(self, shape: Shape) -> Renderer:
        return replace(super()._renderer(shape), further=self._further.bits)

    def _group(self, size: int, placer: Placer) -> list[Scene]:
        chance = self.rng.random()
        if chance < SEQUENCES:
            return Sequences(placer, size, self._similar).frames()
        if chance < SEQUENCES + CLUTTER and len(self._further.sources):
            for _ in range(_TRIES):
                if scenes := self._sharing_a_further_object(size, placer):
                    return scenes
        return super()._group(size, placer)

    def _sharing_a_further_object(self, size: int, placer: Placer) -> list[Scene]:
        """Return no scenes if a random further object has too few of its kind."""
        rng, further = self.rng, self._further
        likeness = further.embeddings @ further.embeddings[rng.integers(len(further.sources))]
        alike = np.flatnonzero(likeness > _SAME_THING)
        objects = self._among_unlike_subjects(
            alike[np.argsort(-likeness[alike])[:_CANDIDATES]], size
        )
        if len(objects) < max(3, size // 2):
            return []
        kind = further.embeddings[objects].mean(0)
        kind /= np.linalg.norm(kind)
        as_subject = self.bank.embeddings @ kind
        subjects, others = np.flatnonzero(as_subject > 0.6), np.flatnonzero(as_subject < UNLIKE)
        scenes = []
        for number, one in enumerate(np.resize(objects, size)):
            source, box = further.sources[one], further.boxes[one]
            if len(subjects) and rng.random() < 0.3:
                layers = [placer.crop(rng.choice(subjects), True)]
            elif len(others) and (number >= len(objects) or rng.random() < 0.1):
                pasted = placer.paste(source, rng.uniform(0.12, 0.45), True, box=box)
                layers = [placer.crop(rng.choice(others), False)]
                layers.append(replace(pasted, further=further.bit[one]))
            else:
                is_subject_too = as_subject[source] > _SAME_THING
                photo = placer.crop(source, is_subject_too, rng.uniform(0.65, 1), box)
                layers = [photo, replace(photo, common=True, further=self._bits_like(source, kind))]
            scenes.append(Scene(layers))
        return scenes

    def _among_unlike_subjects(self, objects: Ints, most: int) -> list[int]:
        """Keep the objects of photos whose subjects differ, so that only the objects are common."""
        sources = self._further.sources[objects]
        are_alike = self.bank.likeness[np.ix_(sources, sources)] > ALIKE
        kept: list[int] = []
        for place, source in enumerate(sources):
            if source not in sources[kept] and are_alike[place, kept].sum() <= len(kept) // 4:
                kept.append(place)
            if len(kept) == most:
                break
        return objects[kept].tolist()

    def _bits_like(self, source: int, kind: Floats) -> int:
        """Return the bits of all of a photo's further objects that are of a kind."""
        further = self._further
        own = slice(*np.searchsorted(further.sources, [source, source + 1]))
        likeness = further.embeddings[own] @ kind
        return int(further.bit[own][likeness >= min(_SAME_THING, likeness.max())].sum())
