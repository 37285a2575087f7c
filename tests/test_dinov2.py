from functools import partial

import pytest
import torch

from napari_coseg.models import catalog
from napari_coseg.models.backbones import normalise
from napari_coseg.models.dinov2 import BLOCKS, Dinov2
from napari_coseg.models.loading import as_batch, load
from napari_coseg.models.triton_guard import isolate_triton


@pytest.mark.parametrize(("precision", "least"), [(torch.float32, 0.9999), (torch.bfloat16, 0.995)])
def test_the_features_are_those_of_timm(photos, precision, least):
    isolate_triton()
    import timm

    name, path = (
        catalog.BACKBONES["dinov2-small"].repository.removeprefix("timm/"),
        catalog.fetch("dinov2-small"),
    )
    theirs = load(partial(timm.create_model, name, dynamic_img_size=True), path)
    ours = load(partial(Dinov2, 384), path)
    ours.compute_in(precision)
    images = normalise(as_batch(photos[0][:140, :196]))
    expected = theirs.forward_intermediates(
        images, indices=BLOCKS, norm=True, intermediates_only=True, output_fmt="NLC"
    )
    found = ours(images).flatten(1, 2)
    assert torch.cosine_similarity(found, torch.stack(expected, 2), dim=-1).mean() > least
