"""The steps that `runtime.run` knows. Each maps a network and batches to batches.

Pixels come as (B, Y, X, 3) uint8, and whatever is not pixels or features is float32.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from napari_coseg.models import backbones, change, commonness, router
from napari_coseg.models.catalog import BACKBONES
from napari_coseg.models.edge_net import EdgeNet
from napari_coseg.models.field_net import FieldNet
from napari_coseg.models.loading import in_precision, shipped
from napari_coseg.models.saliency_head import Evidence, Head, SaliencyHead
from napari_coseg.models.sizes import DETAIL, MIDDLE_WIDTH

_SHIPPED: dict[str, Any] = {
    "router": router.Router,
    "saliency-head": SaliencyHead,
    "edge-net": EdgeNet,
    "field-net": FieldNet,
}
Outputs = tuple[Tensor, ...]


def network(name: str | None) -> nn.Module | None:
    """Return a backbone or a shipped network, loading it once."""
    if name is None:
        return None
    return backbones.backbone(name) if name in BACKBONES else shipped(_SHIPPED[name], name)


def features(backbone: backbones.Backbone, pixels: Tensor) -> Outputs:
    """Return (B, y, x, layers, channels) float16 features."""
    return (backbone(_as_images(pixels)).half(),)


def route(classifier: router.Router, features: Tensor) -> Outputs:
    """Return the (B, 3) probabilities of the router's classes, and the gists that they are from."""
    gists = router.gist(features)
    return classifier(gists).softmax(1), gists


def encode(head: Head, features: Tensor, samples: Tensor, colours: Tensor) -> Outputs:
    """Return the hidden state, saliency, descriptors and sketch of each image alone.

    `samples` are pixels picked at COLOUR_SAMPLES a patch, and `colours` are averaged to DETAIL.
    """
    features = features.float()
    with in_precision():
        hidden, logits = head.alone(features)
    descriptors = commonness.describe(features, _as_images(samples))
    sketch = change.sketch(features, _as_images(colours))
    return hidden.float(), logits.float().sigmoid().flatten(1), descriptors, *sketch


def summarise(_: None, descriptors: Tensor, belief: Tensor) -> Outputs:
    """Return each image's `commonness.Summary`."""
    return tuple(commonness.summarise(descriptors, belief))


def compare(
    _: None,
    saliency: Tensor,
    colours: Tensor,
    keys: Tensor,
    other_colours: Tensor,
    other_keys: Tensor,
    usable: Tensor,
) -> Outputs:
    """Return each image's `change.Change` against other frames."""
    others = change.Sketch(other_colours, other_keys)
    return tuple(change.measure(change.Sketch(colours, keys), saliency, others, usable))


def decide(
    head: Head,
    hidden: Tensor,
    saliency: Tensor,
    descriptors: Tensor,
    fine_change: Tensor,
    coarse_change: Tensor,
    prototypes: Tensor,
    prototype_saliency: Tensor,
    prototype_area: Tensor,
    usable: Tensor,
) -> Outputs:
    """Return the object's logits, its probability by patch, and the probability of a stranger."""
    references = commonness.Summary(prototypes, prototype_saliency, prototype_area)
    compared = descriptors, saliency, references, usable
    changed = change.Change(fine_change, coarse_change)
    evidence = Evidence(commonness.cues(*compared), commonness.agreement(*compared), changed)
    with in_precision():
        logits, stranger = head.in_group(hidden, saliency, evidence)
    belief = F.avg_pool2d(logits.float().sigmoid(), DETAIL).flatten(1)
    return logits.float()[:, 0], belief, stranger.float().sigmoid()


def edges(edge_net: EdgeNet, pixels: Tensor, probability: Tensor) -> Outputs:
    """Return the logits of a (B, Y, X) probability that has been moved onto the image's edges."""
    with in_precision():
        return (edge_net(_as_images(pixels), probability[:, None]).float()[:, 0],)


def field(field_net: FieldNet, normalised: Tensor, widths: Tensor) -> Outputs:
    """Return (B, 4, Y, X): the maps of `stages.field.FieldMaps`, for (B, Y, X, 4) fields."""
    objects, depth, octaves, trust = field_net(normalised.movedim(3, 1), widths).unbind(1)
    maps = objects.sigmoid(), depth.sigmoid(), MIDDLE_WIDTH * 2**octaves, trust.sigmoid()
    return (torch.stack(maps, 1),)


def field_layers(field_net: FieldNet, normalised: Tensor, widths: Tensor) -> Outputs:
    """Return the field network's first two logits and its hidden layers, in float16."""
    outputs, hidden = field_net.with_hidden(normalised.movedim(3, 1), widths)
    return outputs[:, :2].clamp(-6, 6).half(), hidden.half()


def _as_images(pixels: Tensor) -> Tensor:
    return pixels.movedim(3, 1).float() / 255
