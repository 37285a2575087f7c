"""Train or fine-tune a fusion network into a file, with a held-out score and checkpoints."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import groupby
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

import numpy as np
import torch

from napari_coseg.arrays import digest
from napari_coseg.cache import FeatureCache
from napari_coseg.errors import CosegError
from napari_coseg.evaluation.scores import iou
from napari_coseg.files import check_writable, write_atomically
from napari_coseg.memo import Memo
from napari_coseg.models import catalog
from napari_coseg.models.edge_net import EdgeNet
from napari_coseg.models.fusion_dino import FusionDino
from napari_coseg.models.fusion_vgg import FusionVGG
from napari_coseg.models.loading import device, load
from napari_coseg.models.network_files import Network, Stored, encode_network, read_network
from napari_coseg.pipeline import Pipeline
from napari_coseg.progress import Progress, silent
from napari_coseg.settings import Settings
from napari_coseg.training import fusion_dino_recipe, fusion_vgg_recipe
from napari_coseg.training.bank import load_bank
from napari_coseg.training.examples import Example, split
from napari_coseg.training.history import Point, plot
from napari_coseg.training.loop import DivergedError, Loop
from napari_coseg.training.scenes import Scenes

CHECKPOINTS = 10


@dataclass(frozen=True)
class Choices:
    """How to train. `coseg train --help` describes each."""

    model: str = catalog.DEFAULT_NETWORK
    from_scratch: bool = False
    alone: bool = False
    steps: int | None = None
    held_out: float = 0.1
    rate: float = 1.0
    seed: int = 0


def train(
    examples: Sequence[Example], out: Path, choices: Choices, progress: Progress = silent
) -> Iterator[list[Point]]:
    """Train, yielding the history at each checkpoint. An unfinished `out` is resumed.

    `out` always holds the last good checkpoint, which works as a model.
    """
    check_writable(out.parent)
    earlier = _unfinished(out)
    torch.manual_seed(choices.seed)
    network = _start(choices)
    taught, held = split(examples, choices.held_out, choices.seed)
    for example in held:
        example.read()  # A bad one should not come to light only after training.
    catalog.fetch(catalog.DEFAULT_BACKBONE, progress)
    bank = load_bank(taught, progress)
    card = {
        "choices": asdict(replace(choices, model=Path(choices.model).name, rate=1.0)),
        "images": {"taught": len(taught), "held out": len(held)},
        "data": digest(bank.pixels.cpu().numpy()),
    }
    if earlier and any(earlier.card.get(key) != value for key, value in card.items()):
        raise CosegError(
            f"{out} is an unfinished training with other images or options. "
            "Choose another name, or delete it."
        )

    scenes = Scenes(bank, choices.seed)
    if isinstance(network.fusion, FusionDino):
        recipe = fusion_dino_recipe.recipe(network.fusion, network.detail, scenes, progress)
    else:
        recipe = fusion_vgg_recipe.recipe(network.fusion, scenes, choices.from_scratch)
    parts = {name: part for name, part in network._asdict().items() if part}
    loop = Loop(parts, recipe.groups, choices.steps or recipe.steps, choices.rate)
    judge = _Judge(held, progress)
    if earlier:
        loop.resume(earlier.training)
        history = [Point(*point) for point in earlier.card["history"]]
    else:
        history = [] if choices.from_scratch else [Point(0, None, judge.score(choices.model))]
    yield history

    losses = []
    while loop.done < loop.steps:
        progress("Training", loop.done, loop.steps)
        # Seeded step by step, so that a resumed training ends as an unbroken one does.
        scenes.rng = np.random.default_rng([choices.seed, loop.done])
        torch.manual_seed(scenes.rng.integers(2**62))
        try:
            losses.append(loop.step(recipe.losses()))
        except DivergedError as error:
            kept = f"{out} keeps step {history[-1].step}" if out.exists() else "Nothing was written"
            raise CosegError(f"{error} {kept}. Train again with a lower rate.") from error
        if loop.done % math.ceil(loop.steps / CHECKPOINTS) == 0 or loop.done == loop.steps:
            averaged = Network(*map(loop.averaged, parts))  # type: ignore[arg-type]
            point, losses = Point(loop.done, fmean(losses), judge.score_network(averaged)), []
            history = [*history, point]
            state = loop.state() if loop.done < loop.steps else {}
            content = encode_network(averaged, card | {"history": history}, state)
            write_atomically(out, content, durable=True)
            write_atomically(out.with_suffix(".training.png"), plot(history))
            yield history


def _unfinished(out: Path) -> Stored | None:
    if not out.exists():
        return None
    try:
        if (stored := read_network(out)).training:
            return stored
    except CosegError:
        pass
    raise CosegError(f"{out} exists, and training would replace it. Choose another name.")


def _start(choices: Choices) -> Network:
    """Return the networks to train. Fine-tuning fusion-dino takes the edge network along."""
    if choices.alone and not (choices.from_scratch and choices.model == "fusion-dino"):
        raise CosegError("Only fusion-dino, from scratch, can be trained on each image alone.")
    if choices.from_scratch:
        if choices.model not in catalog.NETWORKS:
            raise CosegError(f"From scratch, the model is one of {', '.join(catalog.NETWORKS)}.")
        is_dino = choices.model == "fusion-dino"
        network = Network(FusionDino(not choices.alone) if is_dino else FusionVGG())
    else:
        network = read_network(catalog.network_file(choices.model).path).network
        if isinstance(network.fusion, FusionDino) and network.detail is None:
            edges = load(EdgeNet, catalog.SHIPPED / catalog.file_name("edge-net"))
            network = network._replace(detail=edges)
    for part in filter(None, network):
        part.to(device(), memory_format=torch.channels_last).train().requires_grad_()  # type: ignore[call-overload]
    return network


class _Judge:
    """Scores a model on the held-out images, as `coseg evaluate --model` would."""

    def __init__(self, held: Sequence[Example], progress: Progress) -> None:
        self._groups = [list(group) for _, group in groupby(held, lambda example: example.group)]
        self._pipelines = [
            Pipeline([e.member for e in group], cache=FeatureCache(), memo=Memo(20))
            for group in self._groups
        ]
        self._progress = progress

    def score_network(self, network: Network) -> float | None:
        with TemporaryDirectory() as folder:
            (path := Path(folder, catalog.file_name("checkpoint"))).write_bytes(
                encode_network(network, {}, {})
            )
            return self.score(str(path))

    def score(self, model: str) -> float | None:
        settings = Settings().changed({"masks.method": "network", "saliency.model": model})
        scores = []
        for examples, pipeline in zip(self._groups, self._pipelines, strict=True):
            pipeline = replace(pipeline, settings=settings, progress=self._progress)
            scores += [
                iou(pipeline.refined(i) >= 128, examples[i].mask() != 0) for i in pipeline.run()
            ]
        return fmean(scores) if scores else None
