"""A pixel classifier that a few strokes or masks teach in seconds.

It is the mean of small perceptrons, one for each description of `pixel_features`. Fitted together,
the richest description would learn the examples by heart; apart, their mistakes cancel.
Their logit is added to the prior's, as far as the examples show the prior to be right.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import expit, softmax
from torch import Tensor
from torch.nn import functional as F

from napari_coseg.arrays import Array, Bools, Bytes, Floats, Ints, Shape, logit, resize, shape_of
from napari_coseg.document.labels import OBJECT, UNMARKED
from napari_coseg.document.learned import Classifier, Perceptron
from napari_coseg.models.triton_guard import isolate_triton
from napari_coseg.progress import Progress, silent
from napari_coseg.stages.pixel_features import Description

_THRESHOLD_SLOPE, _THRESHOLD_OFFSET = 0.65, -1.9
"""Of the threshold, against the logit that is typical of the object's strokes."""
HIDDEN = 32
_BATCH = 512
_MASK_THRESHOLD, _MOST_LOWERED = -0.5, -2.5
"""In logits. Without a prior, a classifier that masks have taught finds too little elsewhere."""
_SHARPNESS = 1.6
"""The noise of training leaves the perceptrons less sure than they have reason to be."""


class _Schedule(NamedTuple):
    rate: float
    noise: float
    """Added to the standardised features, given masks. Strokes show less, and get more."""


_SCHEDULES = {
    "filters": _Schedule(1e-2, 0.2),
    "network": _Schedule(2e-3, 0.7),
    "deep": _Schedule(2e-3, 1.2),
}
_NOISE_FOR_STROKES = 2.3


class Pixels(NamedTuple):
    """N sampled pixels of the examples."""

    features: Mapping[str, Floats]
    """(N, channels) for each description."""
    prior: Floats
    labels: Bytes
    """As in strokes. An unmarked pixel stands for the prior's own answer."""
    weights: Floats
    is_drawn: Bools
    """Whether the user's own stroke covers it, and not just what that stroke selects."""


def sample(description: Description, places: Ints, shape: Shape) -> Floats:
    """Return (N, channels) features at (N, 2) rows and columns of an image of this shape."""
    grid = torch.from_numpy((2 * (places + 0.5) / shape - 1)[:, ::-1].astype(np.float32))
    columns = [
        F.grid_sample(_tensor(one), grid[None, None], "bilinear", "border", False)[0, :, 0].T
        for one in description
    ]
    return torch.cat(columns, 1).half().numpy()


def fit(
    pixels: Pixels,
    classes: tuple[int, ...],
    trust: float,
    *,
    from_masks: bool,
    steps: int = 200,
    progress: Progress = silent,
) -> Classifier:
    """Fit a classifier.

    Parameters
    ----------
    pixels : what to learn from
    classes : the numbers of the object and of any further classes
    trust : from 0 to 1, how far the prior is kept
    from_masks : whether some examples are whole masks, which show where outlines lie
    steps : of gradient descent, for each perceptron
    """
    is_marked = pixels.labels != UNMARKED
    # Without a prior to keep, an unmarked pixel is more likely background than not.
    inside = np.where(is_marked, pixels.labels >= OBJECT, trust * pixels.prior)
    numbers = np.searchsorted(classes, np.maximum(pixels.labels, OBJECT))
    offsets = trust * _logit(pixels.prior)
    targets = _Targets(*map(torch.from_numpy, (np.float32(inside), numbers, np.float32(offsets))))
    perceptrons = {}
    for done, (name, features) in enumerate(pixels.features.items()):
        progress("Learning from the examples", done, len(pixels.features))
        rate, noise = _SCHEDULES[name]
        schedule = _Schedule(rate, noise if from_masks else _NOISE_FOR_STROKES * noise)
        perceptrons[name] = _fit_one(
            features, targets, pixels.weights, len(classes), schedule, steps
        )
    stroked = (pixels.labels >= OBJECT) & pixels.is_drawn
    if from_masks or not stroked.any():
        return Classifier(perceptrons, classes, trust, (1 - trust) * _MASK_THRESHOLD * from_masks)
    # The rarer the object, the higher its strokes score against the unmarked pixels, and the
    # higher its outline lies (Elkan and Noto 2008).
    scores = [_on_pixels(one, pixels.features[name][stroked]) for name, one in perceptrons.items()]
    typical = float(np.median(np.mean(scores, axis=0) + offsets[stroked]))
    return Classifier(
        perceptrons,
        classes,
        trust,
        threshold=(1 - trust) * (_THRESHOLD_SLOPE * typical + _THRESHOLD_OFFSET),
    )


def calibrated(classifier: Classifier, answers: Sequence[Array], area: float) -> Classifier:
    """Lower a classifier's threshold if, on other images, it finds less than its examples hold.

    One that has learned its examples too well is unsure of everything else.

    Parameters
    ----------
    classifier : from `fit`
    answers : its (Y, X) probabilities on a few other images
    area : the share of an example that the object covers
    """
    if not answers:
        return classifier
    level = np.median([np.quantile(one[::2, ::2], 1 - area) for one in answers])
    change = max(_MOST_LOWERED, float(logit(np.clip(level, 1e-4, 0.5))) / _SHARPNESS)
    return classifier._replace(threshold=classifier.threshold + (1 - classifier.trust) * change)


@torch.inference_mode()
def predict(
    classifier: Classifier, descriptions: Mapping[str, Description], prior: Floats
) -> dict[int, Floats]:
    """Return the probability of each class, in the shape of the (Y, X) `prior`."""
    outputs = np.zeros((1 + len(classifier.classes), *prior.shape), np.float32)
    for name, perceptron in classifier.perceptrons.items():
        found = _on_image(perceptron, descriptions[name], shape_of(prior))
        for total, one in zip(outputs, found, strict=True):
            total += resize(one, shape_of(prior)) / len(classifier.perceptrons)
    logits = outputs[0] + classifier.trust * _logit(prior) - classifier.threshold
    inside = expit(_SHARPNESS * logits)
    if len(classifier.classes) == 1:
        return {OBJECT: inside}
    return dict(zip(classifier.classes, inside * softmax(2 * outputs[1:], axis=0), strict=True))


class _Targets(NamedTuple):
    inside: Tensor
    classes: Tensor
    offsets: Tensor


def _fit_one(
    features: Floats,
    targets: _Targets,
    weights: Floats,
    classes: int,
    schedule: _Schedule,
    steps: int,
) -> Perceptron:
    isolate_triton()
    generator = torch.Generator().manual_seed(0)
    inputs = torch.from_numpy(features)
    some = inputs[:: max(1, len(inputs) // 4000)].float()
    mean, deviation = some.mean(0), some.std(0, correction=0)
    deviation += 0.3 * deviation.median() + 1e-4
    first = 0.2 * torch.randn(HIDDEN, len(mean), generator=generator) / len(mean) ** 0.5
    parameters = [
        first,
        torch.zeros(HIDDEN),
        torch.zeros(1 + classes, HIDDEN),
        torch.zeros(1 + classes),
    ]
    optimiser = torch.optim.AdamW([one.requires_grad_() for one in parameters], fused=True)
    chances = torch.from_numpy(weights)
    batches = torch.multinomial(chances, steps * _BATCH, True, generator=generator)
    noise = schedule.noise * torch.randn(4 * _BATCH, len(mean), generator=generator)
    noise -= mean / deviation
    for step, chosen in enumerate(batches.view(steps, _BATCH)):
        start = 37 * step % (3 * _BATCH)
        noisy = noise[start : start + _BATCH].addcdiv(inputs[chosen].float(), deviation)
        outputs = F.linear(F.gelu(F.linear(noisy, *parameters[:2])), *parameters[2:])
        inside, numbers, offsets = (target[chosen] for target in targets)
        loss = F.binary_cross_entropy_with_logits(outputs[:, 0] + offsets, inside)
        loss += (inside * F.cross_entropy(outputs[:, 1:], numbers, reduction="none")).mean()
        optimiser.param_groups[0]["lr"] = schedule.rate * min(
            1, (step + 1) / 10, 2 - 2 * step / steps
        )
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    first, first_bias, second, second_bias = (one.detach() for one in parameters)
    folded = first / deviation, first_bias - first @ (mean / deviation), second, second_bias
    return Perceptron(*(one.numpy() for one in folded))


def _on_pixels(perceptron: Perceptron, features: Floats) -> Floats:
    first, first_bias, second, second_bias = map(torch.tensor, perceptron)
    hidden = F.gelu(F.linear(torch.from_numpy(features).float(), first, first_bias))
    return F.linear(hidden, second, second_bias)[:, 0].numpy()


def _on_image(perceptron: Perceptron, description: Description, shape: Shape) -> Sequence[Floats]:
    """The first layer is linear, so it can be applied to each map before that is enlarged."""
    first, first_bias, second, second_bias = map(torch.tensor, perceptron)
    parts = first.split([len(one) for one in description], 1)
    hidden = first_bias[None, :, None, None]
    for maps, part in sorted(zip(description, parts, strict=True), key=lambda x: x[0][0].size):
        projected = torch.einsum("hc,bcyx->bhyx", part, _tensor(maps))
        hidden = projected.add_(F.interpolate(hidden, projected.shape[2:], mode="bilinear"))
    if hidden.shape[2] < shape[0] // 4:
        hidden = F.interpolate(hidden, (shape[0] // 4, max(1, shape[1] // 4)), mode="bilinear")
    outputs = torch.einsum("oh,bhyx->oyx", second, F.gelu(hidden)) + second_bias[:, None, None]
    return list(outputs.numpy())


def _tensor(maps: Floats) -> Tensor:
    return torch.from_numpy(maps)[None].float()


def _logit(prior: Floats) -> Floats:
    return logit(prior, 0.02)
