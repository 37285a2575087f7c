"""How photos are treated: their priors, which compare each photo with the others of its group."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from napari_coseg import stages
from napari_coseg.arrays import Bytes, Floats, Shape, resize, shape_of, shrunk
from napari_coseg.document.learned import LearnedPhotos
from napari_coseg.images.group import WORKING_PIXELS
from napari_coseg.images.intensity import Levels
from napari_coseg.models.catalog import NetworkFile, network_file
from napari_coseg.pipeline import features, parallel, routing
from napari_coseg.pipeline.context import Context, group_step, image_step
from napari_coseg.stages.strangers import Verdict

if TYPE_CHECKING:
    from napari_coseg.models.fusion_dino import FusionDino
    from napari_coseg.models.fusion_vgg import FusionVGG
    from napari_coseg.models.network_files import Network
    from napari_coseg.stages.motion import Frames
    from napari_coseg.stages.saliency import Encoding, Summary

NEEDS_EDGE_NETWORK = True
_LEVELS = Levels(np.full(3, 0.45, np.float32), contrast=0.5, noise=0.02)
Model = NetworkFile | None
"""The file of a head; None is the default's."""


class Prediction(NamedTuple):
    """What a head makes of a whole photo."""

    probability: Floats
    in_group: bool
    """Whether the other photos had a say."""
    verdict: Verdict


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
    probability, in_group, _ = _predict(context, index, model)
    looks_again = context.settings.saliency.second_look
    window = stages.second_look.window(probability) if looks_again else None
    if window is None:
        return probability
    closer = _predict_window(context, index, window, model, in_group)
    return stages.second_look.blend(probability, closer, window)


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


def verdict(context: Context, index: int) -> Verdict:
    """Say whether the learned prior finds that a photo lacks its group's object."""
    return (
        Verdict.MEMBER
        if features.is_flat(context, index)
        else _predict(context, index, None).verdict
    )


def is_mixed(context: Context) -> bool:
    """Say whether the learned prior finds no one kind of object that most photos share."""
    uses_group = context.settings.saliency.use_group
    return uses_group and stages.strangers.is_mixed(_with_learned(context, None))


def encoding(context: Context, index: int, model: Model = None) -> "Encoding":
    """Return what a head makes of one photo alone."""
    return _encoding(context, index, context.settings.saliency.patches, _head(model))


@group_step("saliency")
def summary(context: Context, model: Model = None) -> "Summary":
    """Return the prototypes of the photos that stand for the group."""
    _reference_encodings(context, model)  # Made here, with progress, if motion has not.
    encodings = parallel.mapped(lambda i: _in_its_scene(context, i, model), _references(context))
    rounds = context.settings.saliency.rounds
    return stages.saliency.summarise(list(encodings), rounds, mapper=parallel.mapped)


@group_step("saliency")
def _references(context: Context) -> list[int]:
    chosen = routing.sample(context, routing.Kind.PHOTO)
    return [index for index in chosen if not features.is_flat(context, index)] or chosen


def _reference_encodings(context: Context, model: Model) -> list["Encoding"]:
    chosen = _references(context)
    indices = context.each("Comparing images", chosen)
    return list(parallel.of_images(context.group, lambda i: encoding(context, i, model), indices))


@image_step("features")
def _encoding(context: Context, index: int, patches: int, head: "FusionDino | None") -> "Encoding":
    deep = features.of_image(context, index, features.fitting(context, index, patches))
    return stages.saliency.look(context.photo(index), deep, head)


@group_step("saliency")
def _frames(context: Context) -> dict[Shape, "Frames"]:
    return stages.motion.frames(_reference_encodings(context, None))


@image_step("saliency")
def _in_its_scene(context: Context, index: int, model: Model) -> "Encoding":
    """Return a photo's encoding with its measures of change, which only the default head reads."""
    encoded = encoding(context, index, model)
    if model is not None or not context.settings.saliency.use_motion:
        return encoded
    return stages.motion.compared(
        encoded, _frames(context), _place_among_references(context, index)
    )


@group_step("saliency")
def _with_learned(context: Context, model: Model) -> "Summary":
    """Return the group's prototypes, followed by any that were learned."""
    prototypes = summary(context, model)
    if isinstance(context.learned, LearnedPhotos):
        return stages.saliency.joined(prototypes, context.learned.references)
    return prototypes


@image_step("saliency")
def _predict(context: Context, index: int, model: Model) -> Prediction:
    shape, judged = shape_of(context.photo(index)), Verdict.MEMBER
    if context.settings.saliency.use_group:
        group, own = _with_learned(context, model), _place_among_references(context, index)
        decision = stages.saliency.decide(_in_its_scene(context, index, model), group, own)
        probability = decision.probability(shape)
        judged = stages.strangers.verdict(
            decision.strangeness, group, _companions(context, index, model)
        )
        # A stranger's mask is what the user may want back, so it must have one.
        if judged is Verdict.MEMBER or (probability > 0.5).mean() >= 0.01:
            return Prediction(probability, True, judged)
    alone = stages.saliency.predict(encoding(context, index, model), shape)
    return Prediction(alone, False, judged)


def _companions(context: Context, index: int, model: Model) -> Floats:
    """Return how like a photo's subject those of the other references are."""
    likeness = _subjects(context, model) @ stages.strangers.subject(encoding(context, index, model))
    own = _place_among_references(context, index)
    return likeness if own is None else np.delete(likeness, own)


@group_step("saliency")
def _subjects(context: Context, model: Model) -> Floats:
    return np.array([stages.strangers.subject(one) for one in _reference_encodings(context, model)])


def _predict_window(
    context: Context, index: int, window: tuple[slice, slice], model: Model, in_group: bool
) -> Floats:
    """Predict a window of the photo, cut from a copy that is large enough, and mirrored."""
    photo, member = context.photo(index), context.group[index]
    patches = max(features.FEWEST_PATCHES, context.settings.saliency.second_look)
    pixels = patches * features.PATCH_PIXELS * photo.size // photo[window].size
    shape = shrunk(member.shape, pixels)
    source = member.read(shape) if shape[0] > 1.2 * len(photo) else photo
    scale = len(source) / len(photo)
    rows, columns = (slice(round(s.start * scale), round(s.stop * scale)) for s in window)
    crop = np.ascontiguousarray(source[rows, columns][:, ::-1])
    deep = features.of_pixels(crop, patches, context.cache)
    encoded, prototypes = stages.saliency.look(crop, deep, _head(model)), None
    if in_group:
        prototypes = _with_learned(context, model)
        change = _in_its_scene(context, index, model).change
        shares = [(s.start / n, s.stop / n) for s, n in zip(window, shape_of(photo), strict=True)]
        encoded = encoded._replace(
            change=stages.motion.mirrored_window(change, shares, encoded.grid)
        )
    own = _place_among_references(context, index)
    mirrored = stages.saliency.predict(encoded, shape_of(photo[window]), group=prototypes, own=own)
    return mirrored[:, ::-1]


def _place_among_references(context: Context, index: int) -> int | None:
    """Return a photo's place among the references, if it or a copy of it is one."""
    survey, references = context.survey(), enumerate(_references(context))
    return next((place for place, other in references if survey.are_alike(index, other)), None)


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


def _head(model: Model) -> "FusionDino | None":
    if model is None:
        return None
    fusion = _network(model).fusion
    assert not isinstance(fusion, stages.network.FusionVGG)
    return fusion
