"""SAM 2.1 tiny (Ravi et al. 2024), which outlines whatever some points or a box lie on."""

from functools import cache
from typing import Any, NamedTuple

import torch
from safetensors.torch import load_file
from torch import Tensor

from napari_coseg.models import backbones, catalog
from napari_coseg.models.loading import device, in_precision
from napari_coseg.models.triton_guard import isolate_triton

SIDE = 512
"""Half the side that it was trained at. That takes a fifth of the time, and loses little."""
MASK_SIDE = SIDE // 4


class Answer(NamedTuple):
    """The network's alternatives for one prompt."""

    logits: Tensor
    """(N, MASK_SIDE, MASK_SIDE)"""
    scores: Tensor
    """(N,) the IoU that it expects of each."""


@torch.inference_mode()
def encode(images: Tensor) -> list[Tensor]:
    """Return the features of a (1, 3, SIDE, SIDE) image in 0..1."""
    with in_precision():
        features = network().get_image_embeddings(backbones.normalise(images))
    return [level.float() for level in features]


@torch.inference_mode()
def decode(
    features: list[Tensor],
    points: Tensor,
    labels: Tensor,
    mask: Tensor | None = None,
    *,
    alternatives: bool = True,
) -> Answer:
    """Answer a prompt.

    Parameters
    ----------
    features : from `encode`
    points : (N, 2) as (x, y), from 0 to SIDE
    labels : (N,) 1 on the object, 0 off it, and 2 and 3 for the first and last corner of its box
    mask : (MASK_SIDE, MASK_SIDE) logits of a mask to improve
    alternatives : give three masks, from a part to the whole, rather than one
    """
    with in_precision():
        found = network()(
            image_embeddings=features,
            input_points=points.to(device())[None, None],
            input_labels=labels.to(device())[None, None],
            input_masks=None if mask is None else mask.to(device())[None, None],
            multimask_output=alternatives,
        )
    return Answer(found.pred_masks[0, 0].float().cpu(), found.iou_scores[0, 0].float().cpu())


@cache
def network() -> Any:
    """Load the network once, downloading it if need be."""
    path = catalog.fetch(catalog.SAM)
    isolate_triton()
    from transformers import Sam2Config, Sam2Model

    config = Sam2Config(
        vision_config={"backbone_feature_sizes": [[SIDE // n] * 2 for n in (4, 8, 16)]},
        prompt_encoder_config={"image_size": SIDE},
    )
    with torch.device("meta"):
        model: Any = Sam2Model(config)
    try:
        weights = load_file(path, device=str(device()))
        model.load_state_dict({name: weights[name] for name in model.state_dict()}, assign=True)
    except Exception as error:
        raise catalog.damaged(path, error) from error
    return model.eval().requires_grad_(False)
