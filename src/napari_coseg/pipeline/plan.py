"""What was found out about a group as a whole, and how to tell the user."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from napari_coseg.arrays import Bools
from napari_coseg.pipeline import coarse, fields, photos, results, routing
from napari_coseg.pipeline.context import Context
from napari_coseg.pipeline.routing import Kind


class Plan(NamedTuple):
    """How a group was masked. Its text names all that had a say."""

    prior: str
    """That of most of its images."""
    scale: float
    """By how much its fields were resized."""
    object_width: float
    """Of the typical object of its fields, in the images' own pixels; 0 without fields."""
    mixed: bool
    """Whether its photos share no one kind of object, so that each keeps its own."""
    description: str

    def __str__(self) -> str:
        return self.description

    @property
    def has_fields(self) -> bool:
        """Whether some of the images were taken for microscopy."""
        return self.object_width > 0

    @property
    def remarks(self) -> list[str]:
        """What else the user should know, in sentences."""
        return (
            ["The images share no one kind of object, so each keeps its own."] if self.mixed else []
        )


def plan(context: Context) -> Plan:
    """Return how the group is masked."""
    kinds = routing.kinds_present(context)
    scale, width = fields.group_sizes(context) if Kind.FIELD in kinds else (1.0, 0.0)
    methods = dict.fromkeys(_method(context, kind, width) for kind in kinds)
    description = " and ".join(methods)
    if context.learned:
        description += ", with what another group has learned"
    mixed = Kind.PHOTO in kinds and _is_mixed(context)
    return Plan(routing.prior_name(context, kinds[0]), scale, width, mixed, description)


def _method(context: Context, kind: Kind, object_width: float) -> str:
    settings, prior = context.settings, routing.prior_name(context, kind)
    model = f"the model {Path(settings.saliency.model).name}"
    if context.overrides.coarse:
        return "your own masks"
    if settings.masks.method == "network":
        return model
    if context.overrides.saliency:
        source = "your own prior"
    elif prior == "network":
        source = model
    elif kind is Kind.FIELD:
        source = f"the microscopy model, for objects about {object_width:.0f} px wide"
    elif prior == "learned":
        source = "the photo model"
    else:
        source = f"the {prior} prior"
    return f"MvSGC on {source}" if settings.masks.method == "mvsgc" else source


def _is_mixed(context: Context) -> bool:
    """It is cached with the results, so that a rerun need not compare the photos again."""

    def compute() -> Bools:
        return np.array(coarse.uses_learned_prior(context, Kind.PHOTO) and photos.is_mixed(context))

    cache = results.cache_of_results(context)
    return bool(cache.get(context.shared_key("refine"), compute) if cache else compute())
