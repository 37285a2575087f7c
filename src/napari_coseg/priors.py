"""The steps behind the saliency stage: which prior a group gets, and those for fields."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from napari_coseg import photo_priors, stages
from napari_coseg.arrays import Bytes, Floats, shape_of, shrunk
from napari_coseg.intensity import levels
from napari_coseg.learned import LearnedField
from napari_coseg.models.catalog import DEFAULT_BACKBONE
from napari_coseg.photo_priors import is_flat
from napari_coseg.steps import Steps, step

_FAINTEST = 0.12
"""A field is never stretched as if it had less than this share of its group's contrast."""
_MOST_FIELD_PIXELS = 40_000_000


class Plan(NamedTuple):
    """How a group is seen. All but the prior concern fields only."""

    prior: str
    scale: float = 1.0
    width: float = 0.0
    """Of a typical object, in pixels at that scale."""
    area: float = 0.0
    least_contrast: tuple[tuple[str, float], ...] = ()
    """For each kind of values that the group's images have."""

    def __str__(self) -> str:
        if self.prior != "field":
            return f"the {self.prior} prior"
        width = f", for objects about {self.width / self.scale:.0f} px wide" * (self.width > 0)
        return f"the field prior at scale {self.scale:g}{width}"


@step("saliency", of_group=True)
def plan(steps: Steps) -> Plan:
    """Return the prior and the scale that the settings name, or else that suit the group."""
    settings, learned = steps.settings.saliency, steps.learned
    prior, scale = settings.prior, settings.scale
    if isinstance(learned, LearnedField):
        prior, scale = "field", scale or learned.scale
    elif prior == "auto" and (
        learned or steps.given.get("saliency") or not _looks_like_field(steps)
    ):
        prior = "learned"
    if prior not in ("auto", "field"):
        return Plan(prior)
    chosen = _plan_field(steps, scale)
    return Plan("learned") if prior == "auto" and _is_close_up(steps, chosen) else chosen


def image(steps: Steps, index: int) -> Bytes:
    """Return an image at its working size: a photo shrunk, or a field at its objects' scale."""
    chosen = plan(steps)
    return _field_image(steps, index, chosen) if chosen.prior == "field" else steps.photo(index)


def prior(steps: Steps, index: int) -> Floats:
    """Return the probability of the object by the group's prior."""
    name = plan(steps).prior
    if name != "field" and is_flat(steps, index):
        return np.zeros(shape_of(steps.photo(index)), np.float32)
    return PRIORS[name](steps, index)


def is_stranger(steps: Steps, index: int) -> bool:
    """Say whether the learned prior finds that an image lacks its group's object."""
    is_seen = plan(steps).prior == "learned" and not is_flat(steps, index)
    return is_seen and photo_priors.first_look(steps, index, None).stranger


def is_mixed(steps: Steps) -> bool:
    """Say whether the learned prior finds no one kind of object that most images share."""
    compares = plan(steps).prior == "learned" and steps.settings.saliency.use_group
    return compares and photo_priors.company(steps, None)[1].mixed


# Fields of many small objects


@step(None)
def normalised(steps: Steps, index: int, chosen: Plan) -> Floats:
    """Return a field as its network takes it."""
    member = steps.group[index]
    shape = shrunk(stages.field.scaled(member.shape, chosen.scale), _MOST_FIELD_PIXELS)
    values, kind = member.floats(shape)
    return stages.field.normalise(values, dict(chosen.least_contrast).get(kind, 0))


@step(None)
def field(steps: Steps, index: int, chosen: Plan) -> Floats:
    """Return a field's probabilities of objects, and of their cores."""
    maps = stages.field.predict(normalised(steps, index, chosen))
    maps[0] = stages.field.without_specks(maps[0], chosen.area)
    return maps


@step(None)
def _field_image(steps: Steps, index: int, chosen: Plan) -> Bytes:
    return stages.field.for_display(normalised(steps, index, chosen))


def _looks_like_field(steps: Steps) -> bool:
    patches, chosen = steps.settings.saliency.patches, steps.sample(8)
    odds = []
    for index in steps.each("Looking at the images", chosen):
        if not is_flat(steps, index):
            odds.append(stages.field.likelihood(steps.features(index, DEFAULT_BACKBONE, patches)))
        if len(odds) >= 2 and abs(np.mean(odds)) > 1.5:
            break
    return bool(odds and np.mean(odds) > 0.5)


@step(None, of_group=True)
def _plan_field(steps: Steps, scale: float) -> Plan:
    def whole(index: int) -> tuple[Floats, str]:
        return steps.group[index].floats(steps.group[index].shape)

    contrasts: dict[str, list[float]] = {}
    noisiness = {}
    for index in steps.each("Measuring contrast", steps.sample(8)):
        values, kind = whole(index)
        _, contrast, noise = levels(values)
        contrasts.setdefault(kind, []).append(contrast)
        noisiness[index] = noise / contrast if contrast else 1.0
    clearest = [whole(index)[0] for index in sorted(noisiness, key=noisiness.__getitem__)[:2]]
    sizes = stages.field.choose_scale(clearest, (scale,) if scale else stages.field.SCALES)
    floors = (
        (kind, _FAINTEST * float(np.quantile(found, 0.75))) for kind, found in contrasts.items()
    )
    return Plan("field", *sizes, tuple(floors))


def _is_close_up(steps: Steps, chosen: Plan) -> bool:
    """Say whether the images hold a few large things each, which the photo head masks better."""
    sample = [i for i in steps.sample(8) if not is_flat(steps, i)]
    for index in sample[:2]:
        features = steps.features(index, DEFAULT_BACKBONE, steps.settings.saliency.patches)
        # fusion-dino takes more of a crowd of cells for objects, which would hide a close-up.
        one = stages.saliency.look(
            steps.photo(index), features, stages.saliency.default_head(False)
        )
        salient = stages.saliency.predict(one, shape_of(steps.photo(index)))
        if not stages.field.is_close_up(salient, field(steps, index, chosen)[0]):
            return False
    return True


PRIORS: dict[str, Callable[[Steps, int], Floats]] = {
    "learned": photo_priors.by_head,
    "field": lambda steps, index: field(steps, index, plan(steps))[0],
    "classical": lambda steps, index: stages.classical_saliency.detect(steps.photo(index)),
    "network": photo_priors.network,
}
