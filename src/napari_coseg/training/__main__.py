"""Train the default's own networks: python -m napari_coseg.training RECIPE DATASET... -o OUT"""

from pathlib import Path
from typing import Annotated, Literal

import torch
import typer

from napari_coseg.training import default_recipe, strokes_recipe
from napari_coseg.training.bank import load_bank
from napari_coseg.training.examples import find_examples
from napari_coseg.training.rivals import RivalScenes
from napari_coseg.training.scenes import Scenes

_RECIPES = {
    "default": (default_recipe.train, Scenes),
    "strokes": (strokes_recipe.train, RivalScenes),
}


def main(
    recipe: Literal["default", "strokes"],
    datasets: list[Path],
    out: Annotated[Path, typer.Option("--out", "-o")],
    steps: int = 4000,
    images: Annotated[int, typer.Option(min=4, help="Images in a step.")] = 64,
    clutter: Annotated[float, typer.Option(help="How often objects are pasted in.")] = 1.0,
    seed: int = 0,
) -> None:
    """Train on data sets laid out as for `coseg evaluate`."""
    torch.manual_seed(seed)
    out.mkdir(parents=True, exist_ok=True)
    train, scenes = _RECIPES[recipe]
    train(scenes(load_bank(find_examples(datasets)), seed, clutter), steps, images, out)


if __name__ == "__main__":
    typer.run(main)
