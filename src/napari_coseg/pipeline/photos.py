"""How photos are treated: their priors, which compare each photo with the others of its group."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from napari_coseg import stages
from napari_coseg.arrays import Bytes, Floats, Shape, resize, shape_of, shrunk
from napari_coseg.document.learned import LearnedPhotos
from napari_coseg.images.group import WORKING_PIXELS
from napari_coseg.images.intensity import Levels
from napari_coseg.models.catalog import NetworkFile, network_file
from napari_coseg.pipeline import features, routing
from napari_coseg.pipeline.context import Context, group_step, image_step

if TYPE_CHECKING:
    from napari_coseg.models.commonness import Summary
    from napari_coseg.models.fusion_vgg import FusionVGG
    from napari_coseg.models.network_files import Network
    from napari_coseg.models.saliency_head import Head
    from napari_coseg.stages.motion import MotionExamples
    from napari_coseg.stages.saliency import Encoding
    from napari_coseg.stages.strangers import GroupSimilarity

NEEDS_EDGE_NETWORK = True
_LEVELS = Levels(np.full(3, 0.45, np.float32), contrast=0.5, noise=0.02)
Model = NetworkFile | None
"""The file of a head; None is the default's."""


class Prediction(NamedTuple):
    """What a head makes of a whole photo."""

    probability: Floats
    in_group: bool
    """Whether the other photos had a say."""
    stranger: bool


# What `kinds.Treatment` asks for


def working_image(context: Context, index: int) -> Bytes:
    """Return the photo at the size of every stage's map."""
    return context.photo(index)


def detail_image(context: Context, index: int) -> Bytes:
    """Return the photo at the size at which it is mended and taught."""
    return context.photo(index)


def normalised(context: Context, index: int, shape: Shape) -> Floats:
    """Return the photo as the field network takes it. All get the same levels, and keep colours."""
    return stages.field.normalise_by(resize(context.photo(index), shape) / np.float32(255), _LEVELS)


def object_width(context: Context, index: int) -> float:
    """Return 0: the objects of photos have no usual width."""
    return 0.0


def superpixel_grid(context: Context, index: int) -> tuple[Bytes, int]:
    """Return the image to cut into superpixels, and how many to make."""
    settings, photo = context.settings.superpixels, context.photo(index)
    small = resize(photo, shrunk(shape_of(photo), settings.resolution**2))
    return small, WORKING_PIXELS // settings.size**2


def confidence(context: Context, index: int, probability: Floats, is_taught: bool) -> float:
    """Return the IoU that the mask would score if the probabilities were exact."""
    return stages.confidence.expected_iou(probability[::2, ::2])


# The priors


def classical_prior(context: Context, index: int) -> Floats:
    """Return the saliency by colour contrast."""
    return stages.classical_saliency.detect(context.photo(index))


def learned_prior(context: Context, index: int, model: Model = None) -> Floats:
    """Return a head's probability of the object."""
    if features.is_flat(context, index):
        return _nothing(context, index)
    settings = context.settings.saliency
    probability, in_group, _ = _predict(context, index, model)
    gate: Floats | float = 1.0
    examples = _motion_examples(context, model) if in_group and settings.use_motion else None
    if examples:
        embeddings = encoding(context, index, model).embeddings
        gate = stages.motion.gate(embeddings, examples, shape_of(probability))
    window = stages.second_look.window(probability * gate) if settings.second_look else None
    if window:
        closer = _predict_window(context, index, window, model, in_group)
        probability = stages.second_look.blend(probability, closer, window)
    return probability * gate


@image_step("saliency")
def network_prior(context: Context, index: int) -> Floats:
    """Return the deep model's probability of the object."""
    model, photo = network_file(context.settings.saliency.model), context.photo(index)
    fusion, detail = _network(model)
    if features.is_flat(context, index):
        return _nothing(context, index)
    if isinstance(fusion, stages.network.FusionVGG):
        own, shared = _vgg_encoding(context, index, fusion), _mean_vgg_encoding(context, fusion)
        return stages.network.predict(own, shared, shape_of(photo), fusion)
    probability = learned_prior(context, index, model)
    if detail is None:
        return probability
    return stages.refinement.edges(stages.refinement.Draft(photo, probability), detail)


def is_stranger(context: Context, index: int) -> bool:
    """Say whether the learned prior finds that a photo lacks its group's object."""
    return not features.is_flat(context, index) and _predict(context, index, None).stranger


def is_mixed(context: Context) -> bool:
    """Say whether the learned prior finds no one kind of object that most photos share."""
    return context.settings.saliency.use_group and _group_summary(context, None)[1].mixed


def encoding(context: Context, index: int, model: Model = None) -> "Encoding":
    """Return what a head makes of one photo alone."""
    return _encoding(context, index, context.settings.saliency.patches, _head(context, model))


def summary(context: Context, model: Model = None) -> "Summary":
    """Return the prototypes of the photos that stand for the group."""
    settings, chosen = context.settings.saliency, tuple(_references(context))
    return _summary(context, chosen, settings.patches, settings.rounds, _head(context, model))


@group_step("saliency")
def _references(context: Context) -> list[int]:
    chosen = routing.sample(context, routing.Kind.PHOTO)
    return [index for index in chosen if not features.is_flat(context, index)] or chosen


@group_step("features")
def _summary(
    context: Context, chosen: tuple[int, ...], patches: int, rounds: int, head: "Head"
) -> "Summary":
    indices = context.each("Comparing images", chosen)
    encodings = [_encoding(context, index, patches, head) for index in indices]
    return stages.saliency.summarise(encodings, rounds)


@image_step("features")
def _encoding(context: Context, index: int, patches: int, head: "Head") -> "Encoding":
    deep = features.of_image(context, index, patches)
    return stages.saliency.look(context.photo(index), deep, head)


@group_step("saliency")
def _group_summary(context: Context, model: Model) -> tuple["Summary", "GroupSimilarity"]:
    """Return the group's prototypes with any that were learned, and how alike they are."""
    prototypes = summary(context, model)
    if isinstance(context.learned, LearnedPhotos):
        prototypes = stages.saliency.joined(prototypes, context.learned.references)
    return prototypes, stages.strangers.of_group(prototypes)


@image_step("saliency")
def _predict(context: Context, index: int, model: Model) -> Prediction:
    encoded, shape = encoding(context, index, model), shape_of(context.photo(index))
    if not context.settings.saliency.use_group:
        return Prediction(stages.saliency.predict(encoded, shape), False, False)
    prototypes, similarity = _group_summary(context, model)
    own = _place_among_references(context, index)
    probability = stages.saliency.predict(encoded, shape, group=prototypes, own=own)
    likeness = stages.strangers.likeness(encoded, probability, similarity, own)
    stranger = similarity.is_stranger(likeness)
    # A stranger's mask is what the user may want back, so it must have one.
    if similarity.is_on_its_own(likeness) or (stranger and (probability > 0.5).mean() < 0.01):
        return Prediction(stages.saliency.predict(encoded, shape), False, stranger)
    return Prediction(probability, True, stranger)


def _predict_window(
    context: Context, index: int, window: tuple[slice, slice], model: Model, in_group: bool
) -> Floats:
    """Predict a window of the photo, cut from a copy that is large enough, and mirrored."""
    photo, member = context.photo(index), context.group[index]
    patches = max(48, context.settings.saliency.second_look)
    pixels = patches * features.PATCH_PIXELS * photo.size // photo[window].size
    shape = shrunk(member.shape, pixels)
    source = member.read(shape) if shape[0] > 1.2 * len(photo) else photo
    scale = len(source) / len(photo)
    rows, columns = (slice(round(s.start * scale), round(s.stop * scale)) for s in window)
    crop = np.ascontiguousarray(source[rows, columns][:, ::-1])
    deep = features.of_pixels(crop, patches, context.cache)
    encoded = stages.saliency.look(crop, deep, _head(context, model))
    prototypes = _group_summary(context, model)[0] if in_group else None
    own = _place_among_references(context, index)
    mirrored = stages.saliency.predict(encoded, shape_of(photo[window]), group=prototypes, own=own)
    return mirrored[:, ::-1]


def _place_among_references(context: Context, index: int) -> int | None:
    """Return a photo's place among the references, if it or a copy of it is one."""
    survey, references = context.survey(), enumerate(_references(context))
    return next((place for place, other in references if survey.are_alike(index, other)), None)


@group_step("saliency")
def _motion_examples(context: Context, model: Model) -> "MotionExamples | None":
    chosen = _references(context)

    def describe(number: int) -> tuple[Floats, Floats]:
        context.progress("Looking for motion", number, len(chosen))
        probability = _predict(context, chosen[number], model).probability
        return probability, encoding(context, chosen[number], model).embeddings

    return stages.motion.learn([context.photo(index) for index in chosen], describe)


@image_step("features")
def _vgg_encoding(context: Context, index: int, network: "FusionVGG") -> Floats:
    return stages.network.encode(context.photo(index), network)


@group_step("features")
def _mean_vgg_encoding(context: Context, network: "FusionVGG") -> Floats:
    chosen = context.each("Comparing images", context.survey().sample())
    return stages.network.summarise(_vgg_encoding(context, index, network) for index in chosen)


def _nothing(context: Context, index: int) -> Floats:
    return np.zeros(shape_of(context.photo(index)), np.float32)


def _network(model: NetworkFile) -> "Network":
    from napari_coseg.models import network_files

    return network_files.network(model)


def _head(context: Context, model: Model) -> "Head":
    if model is None:
        return stages.saliency.default_head(context.settings.saliency.two_heads)
    fusion = _network(model).fusion
    assert not isinstance(fusion, stages.network.FusionVGG)
    return fusion
