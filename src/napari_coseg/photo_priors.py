"""The steps behind the trained priors for photos: heads on DINOv2 features, and fusion-vgg."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from napari_coseg import stages
from napari_coseg.arrays import Floats, shape_of, shrunk
from napari_coseg.learned import LearnedPhotos
from napari_coseg.models.catalog import DEFAULT_BACKBONE, NetworkFile, network_file
from napari_coseg.steps import MOST_SAMPLED, PATCH_PIXELS, Steps, step

if TYPE_CHECKING:
    from napari_coseg.models.commonness import Summary
    from napari_coseg.models.network_files import Network
    from napari_coseg.models.saliency_head import Head
    from napari_coseg.stages.kinship import Kinship
    from napari_coseg.stages.motion import Lesson
    from napari_coseg.stages.saliency import Look

Model = NetworkFile | None
"""The file of a head; None is the default's."""


class FirstLook(NamedTuple):
    probability: Floats
    in_group: bool
    """Whether the other images had a say."""
    stranger: bool


def look(steps: Steps, index: int, model: Model = None) -> "Look":
    """Return what a head makes of one image alone."""
    return _look(steps, index, steps.settings.saliency.patches, _head(steps, model))


def references(steps: Steps, model: Model = None) -> tuple[list[int], "Summary"]:
    """Return the images that stand for the group, and their summary."""
    settings = steps.settings.saliency
    return _references(steps, settings.patches, settings.rounds, _head(steps, model))


@step("saliency", of_group=True)
def company(steps: Steps, model: Model) -> tuple["Summary", "Kinship"]:
    """Return the references, with any that were learned, and how alike they are."""
    summary = references(steps, model)[1]
    if isinstance(steps.learned, LearnedPhotos):
        summary = stages.saliency.joined(summary, steps.learned.references)
    return summary, stages.kinship.of_group(summary)


@step("saliency")
def first_look(steps: Steps, index: int, model: Model) -> FirstLook:
    """Return what a head makes of the whole image, in its group."""
    one, shape = look(steps, index, model), shape_of(steps.photo(index))
    if not steps.settings.saliency.use_group:
        return FirstLook(stages.saliency.predict(one, shape), False, False)
    (summary, kinship), own = company(steps, model), _place(steps, index, model)
    found = stages.saliency.predict(one, shape, group=summary, own=own)
    likeness = stages.kinship.likeness(one, found, kinship, own)
    stranger = kinship.is_stranger(likeness)
    # A stranger's mask is what the user may want back, so it must have one.
    if kinship.is_on_its_own(likeness) or (stranger and (found > 0.5).mean() < 0.01):
        return FirstLook(stages.saliency.predict(one, shape), False, stranger)
    return FirstLook(found, True, stranger)


def by_head(steps: Steps, index: int, model: Model = None) -> Floats:
    """Return a head's probability of the object."""
    settings, (found, in_group, _) = steps.settings.saliency, first_look(steps, index, model)
    gate: Floats | float = 1.0
    if in_group and settings.use_motion and (lesson := _scenery(steps, model)):
        gate = stages.motion.gate(look(steps, index, model).meanings, lesson, shape_of(found))
    if settings.second_look and (window := stages.second_look.window(found * gate)):
        closer, shape = _look_closer(steps, index, window, model), shape_of(found[window])
        summary, own = (
            (company(steps, model)[0], _place(steps, index, model)) if in_group else (None, None)
        )
        second = stages.saliency.predict(closer, shape, group=summary, own=own)
        found = stages.second_look.blend(found, second[:, ::-1], window)
    return found * gate


@step("saliency")
def network(steps: Steps, index: int) -> Floats:
    """Return the deep model's probability of the object."""
    model, photo = network_file(steps.settings.saliency.model), steps.photo(index)
    fusion, detail = _opened(model)
    if is_flat(steps, index):
        return np.zeros(shape_of(photo), np.float32)
    if isinstance(fusion, stages.network.FusionVGG):
        encodings = _encoding(steps, index, model), _mean_encoding(steps, model)
        return stages.network.predict(*encodings, shape_of(photo), fusion)
    found = by_head(steps, index, model)
    return stages.refinement.edges(photo, found, network=detail) if detail else found


@step(None)
def is_flat(steps: Steps, index: int) -> bool:
    """Say whether an image is blank, in which a network would still find something."""
    return stages.classical_saliency.is_flat(steps.photo(index))


def _opened(model: NetworkFile) -> "Network":
    from napari_coseg.models import network_files

    return network_files.network(model)


def _head(steps: Steps, model: Model) -> "Head":
    head: Any = model and _opened(model).fusion
    return head or stages.saliency.default_head(steps.settings.saliency.two_heads)


@step(None)
def _look(steps: Steps, index: int, patches: int, head: "Head") -> "Look":
    features = steps.features(index, DEFAULT_BACKBONE, patches)
    return stages.saliency.look(steps.photo(index), features, head)


@step(None, of_group=True)
def _references(
    steps: Steps, patches: int, rounds: int, head: "Head"
) -> tuple[list[int], "Summary"]:
    chosen = steps.sample(MOST_SAMPLED)
    chosen = [index for index in chosen if not is_flat(steps, index)] or chosen
    looks = [_look(steps, index, patches, head) for index in steps.each("Comparing images", chosen)]
    return chosen, stages.saliency.summarise(looks, rounds)


def _place(steps: Steps, index: int, model: Model) -> int | None:
    """Return an image's place among the references, if it or a copy of it is one."""
    digests = steps.survey().digests
    theirs = [digests[other] for other in references(steps, model)[0]]
    return theirs.index(digests[index]) if digests[index] in theirs else None


@step("saliency", of_group=True)
def _scenery(steps: Steps, model: Model) -> "Lesson | None":
    chosen = references(steps, model)[0]

    def seen(number: int) -> tuple[Floats, Floats]:
        steps.progress("Looking for motion", number, len(chosen))
        index = chosen[number]
        return first_look(steps, index, model).probability, look(steps, index, model).meanings

    return stages.motion.learn([steps.photo(index) for index in chosen], seen)


def _look_closer(steps: Steps, index: int, window: tuple[slice, slice], model: Model) -> "Look":
    """Look at a window of the photo, cut from a copy that is large enough, and mirrored."""
    photo, patches = steps.photo(index), max(48, steps.settings.saliency.second_look)
    member = steps.group[index]
    shape = shrunk(member.shape, patches * PATCH_PIXELS * photo.size // photo[window].size)
    source = member.read(shape) if shape[0] > 1.2 * len(photo) else photo
    scale = len(source) / len(photo)
    rows, columns = (slice(round(s.start * scale), round(s.stop * scale)) for s in window)
    crop = np.ascontiguousarray(source[rows, columns][:, ::-1])
    features = steps.features_of(crop, DEFAULT_BACKBONE, patches)
    return stages.saliency.look(crop, features, _head(steps, model))


@step(None)
def _encoding(steps: Steps, index: int, model: NetworkFile) -> Floats:
    fusion: Any = _opened(model).fusion
    return stages.network.encode(steps.photo(index), fusion)


@step(None, of_group=True)
def _mean_encoding(steps: Steps, model: NetworkFile) -> Floats:
    chosen = steps.each("Comparing images", steps.sample(MOST_SAMPLED))
    return stages.network.summarise(_encoding(steps, index, model) for index in chosen)
