"""The one trainer: any network of `registry.RECIPES`, with resume, a held-out score and a card."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch
from torch import Tensor

from napari_coseg import registry
from napari_coseg.errors import CosegError
from napari_coseg.files import check_writable, write_atomically
from napari_coseg.io import ownership
from napari_coseg.models import catalog
from napari_coseg.models.network_files import Stored, encode_model, read_model
from napari_coseg.progress import Progress, silent
from napari_coseg.training.data.examples import Example, split
from napari_coseg.training.history import Point, plot
from napari_coseg.training.loop import DivergedError, Loop
from napari_coseg.training.recipe import Choices, Recipe, Task

CHECKPOINTS = 10


def train(
    examples: Sequence[Example], out: Path, choices: Choices, progress: Progress = silent
) -> Iterator[list[Point]]:
    """Train, yielding the history at each checkpoint. An unfinished `out` is resumed.

    `out` always holds the last good checkpoint, which works as a model.
    """
    check_writable(out.parent)
    earlier = _unfinished(out)
    name, weights = _starting_point(choices)
    taught, held = split(examples, choices.held_out, choices.seed, choices.hold_out)
    for example in held:
        example.read()  # A bad one should not come to light only after training.
    torch.manual_seed(choices.seed)
    task = Task(taught, held, choices, weights, progress)
    recipe: Recipe = registry.resolve(registry.RECIPES[name])(task)
    card = _card(name, task, recipe)
    loop = Loop(recipe.networks, recipe.groups, choices.steps or recipe.steps, choices.rate)

    def score() -> float | None:
        with torch.no_grad():
            return recipe.score(loop.averaged()) if held else None

    history = []
    if earlier:
        _check_same(earlier.card, card, out)
        loop.resume(earlier.training)
        history = [Point(*point) for point in earlier.card["history"]]
    elif not choices.from_scratch:
        history = [Point(0, None, score())]
    yield history

    losses = []
    while loop.done < loop.steps:
        progress("Training", loop.done, loop.steps)
        # Seeded step by step, so that a resumed training ends as an unbroken one does.
        rng = np.random.default_rng([choices.seed, loop.done])
        torch.manual_seed(rng.integers(2**62))
        try:
            losses.append(loop.step(recipe.losses(loop.done, rng)))
        except DivergedError as error:
            kept = f"{out} keeps step {history[-1].step}" if out.exists() else "Nothing was written"
            raise CosegError(f"{error} {kept}. Train again with a lower rate.") from error
        if loop.done % math.ceil(loop.steps / CHECKPOINTS) == 0 or loop.done == loop.steps:
            history, losses = [*history, Point(loop.done, fmean(losses), score())], []
            state = loop.state() if loop.done < loop.steps else {}
            content = encode_model(loop.averaged(), card | {"history": history}, state)
            write_atomically(out, content, durable=True)
            picture = out.with_suffix(".training.png")
            if ownership.may_write(picture):
                ownership.write(picture, plot(history))
            yield history


def _unfinished(out: Path) -> Stored | None:
    if not out.exists():
        return None
    refusal = CosegError(f"{out} exists, and training would replace it. Choose another name.")
    try:
        stored = read_model(out)
    except CosegError:
        raise refusal from None
    if not stored.training:
        raise refusal
    return stored


def _starting_point(choices: Choices) -> tuple[str, Mapping[str, Tensor]]:
    """Return the name of the recipe, and the weights to start from."""
    model = choices.model
    if choices.alone and not (choices.from_scratch and model == "fusion-dino"):
        raise CosegError("Only fusion-dino, from scratch, can be trained on each image alone.")
    if choices.from_scratch:
        if model not in registry.RECIPES:
            raise CosegError(f"From scratch, the model is one of {', '.join(registry.RECIPES)}.")
        return model, {}
    if model in registry.RECIPES:
        return model, read_model(catalog.weights_file(model)).weights
    stored = read_model(catalog.network_file(model).path)
    if stored.recipe not in registry.RECIPES:
        raise CosegError(f"{model} is not a model from coseg train.")
    return stored.recipe, stored.weights


def _card(name: str, task: Task, recipe: Recipe) -> dict[str, Any]:
    choices = replace(task.choices, model=Path(task.choices.model).name, rate=1.0)
    card = {
        "recipe": name,
        "choices": asdict(choices),
        "images": {"taught": len(task.taught), "held out": len(task.held)},
        "groups": sorted({example.group[1] for example in task.taught}),
        "data": recipe.data,
    }
    return json.loads(json.dumps(card))  # As it will be read back.


def _check_same(earlier: Mapping[str, Any], card: Mapping[str, Any], out: Path) -> None:
    choices = earlier.get("choices", {})
    is_same = all(card["choices"].get(name) == value for name, value in choices.items())
    if not is_same or any(earlier.get(key) != card[key] for key in ("images", "data")):
        raise CosegError(
            f"{out} is an unfinished training with other images or options. "
            "Choose another name, or delete it."
        )
