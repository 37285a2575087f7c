"""The one place where an image is taken for a photo or for a microscopy field."""

from enum import Enum

import numpy as np

from napari_coseg import stages
from napari_coseg.arrays import Floats
from napari_coseg.document.learned import LearnedField
from napari_coseg.errors import CosegError
from napari_coseg.models import catalog
from napari_coseg.pipeline import features
from napari_coseg.pipeline.context import Context, group_step, image_step


class Kind(Enum):
    """Each kind's value is its default prior."""

    PHOTO = "learned"
    FIELD = "field"


def kind_of(context: Context, index: int) -> Kind:
    """Return an image's kind. The planes of a stack, and blank images, go with their group."""
    kinds = kinds_present(context)
    if len(kinds) == 1 or context.group[index].place or features.is_flat(context, index):
        return kinds[0]
    own = _probabilities(context, index)[stages.routing.PHOTO]
    return _kind(float(own), _of_sample(context)[:, stages.routing.PHOTO])


@group_step("saliency")
def kinds_present(context: Context) -> list[Kind]:
    """Return the kinds in the group's sample, the commonest first."""
    told = _told(context)
    if told is not None:
        return [told]
    photos = _of_sample(context)[:, stages.routing.PHOTO]
    if not len(photos):
        return [Kind.PHOTO]
    kinds = [_kind(0.5, photos)]
    if not all(member.place for member in context.group):
        kinds += [_kind(float(own), photos) for own in photos]
    return list(dict.fromkeys(kinds))


def prior_name(context: Context, kind: Kind) -> str:
    """Return the prior that images of a kind get."""
    named = context.settings.saliency.prior
    return kind.value if named == "auto" else named


@group_step("saliency")
def sample(context: Context, kind: Kind) -> list[int]:
    """Return the images of the group's sample that are of a kind, or else all of the sample."""
    everything = context.survey().sample()
    return [index for index in everything if kind_of(context, index) is kind] or everything


def tissue_probability(context: Context) -> float:
    """Return how much the group looks like vessels, membranes or other things that no prior knows.

    It is 0 where the user has said what kind the images are, since the router then does not run.
    """
    if _told(context) is not None or not len(_of_sample(context)):
        return 0.0
    return float(_of_sample(context)[:, stages.routing.TISSUE].mean())


def _kind(own: float, photos: Floats) -> Kind:
    return Kind.PHOTO if stages.routing.is_photo(own, photos) else Kind.FIELD


def _told(context: Context) -> Kind | None:
    """Return the kind that follows from the settings or from what the user has given."""
    prior, named = context.settings.saliency.prior, None
    if prior != "auto":
        named = Kind.FIELD if prior == Kind.FIELD.value else Kind.PHOTO
    if context.learned is None:
        return named or (Kind.PHOTO if context.overrides.saliency else None)
    learned = Kind.FIELD if isinstance(context.learned, LearnedField) else Kind.PHOTO
    if named not in (None, learned):
        raise CosegError(
            f"What was learned comes from {learned.name.lower()}s, and cannot be used with "
            f"saliency.prior={prior}. Set the prior to auto."
        )
    return learned


@group_step("features")
def _of_sample(context: Context) -> Floats:
    """Return the router's (N, 3) probabilities for the sampled images that are not blank."""
    chosen = [i for i in context.survey().sample() if not features.is_flat(context, i)]
    if not chosen:
        return np.zeros((0, 3))
    catalog.fetch(catalog.DEFAULT_BACKBONE, context.progress)
    context.progress("Looking at the images", 0, len(chosen))
    return stages.routing.classify([context.photo(index) for index in chosen])


@image_step("features")
def _probabilities(context: Context, index: int) -> Floats:
    return stages.routing.classify([context.photo(index)])[0]
