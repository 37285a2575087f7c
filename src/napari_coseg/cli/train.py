"""coseg train"""

from pathlib import Path
from typing import Annotated

import typer

from napari_coseg import registry
from napari_coseg.cli.console import progress_bar, say
from napari_coseg.models import catalog

_SHIPPED = ", ".join(registry.RECIPES)


def train(
    datasets: Annotated[
        list[Path],
        typer.Argument(metavar="DATASET...", help="Holds images/ and masks/, or groups that do."),
    ],
    out: Annotated[
        str | None,
        typer.Option(
            "--out",
            "-o",
            metavar="NAME|FILE",
            help="A name for it, or a .safetensors file. By default the data set's name.",
        ),
    ] = None,
    model: Annotated[
        str,
        typer.Option(
            metavar="NAME|FILE", help=f"The network to start from: {_SHIPPED}, or one of yours."
        ),
    ] = catalog.DEFAULT_NETWORK,
    from_scratch: Annotated[
        bool, typer.Option("--from-scratch", help="Start from the backbone's weights only.")
    ] = False,
    alone: Annotated[
        bool, typer.Option("--alone", help="Leave out the fusion across images, for comparison.")
    ] = False,
    steps: Annotated[
        int | None, typer.Option(min=1, max=10**6, help="By default, suited to the data.")
    ] = None,
    held_out: Annotated[
        float, typer.Option(min=0, max=0.5, help="The share of images kept for scoring.")
    ] = 0.1,
    hold_out: Annotated[
        list[str] | None,
        typer.Option(metavar="GROUP", help="Keep this whole group for scoring instead."),
    ] = None,
    rate: Annotated[float, typer.Option(min=0, help="A factor on the learning rate.")] = 1.0,
    seed: Annotated[int, typer.Option(min=0, max=2**32)] = 0,
) -> None:
    """Fine-tune or train a network. If it is stopped, the same command resumes it."""
    from napari_coseg.training import trainer
    from napari_coseg.training.data.examples import find_examples
    from napari_coseg.training.recipe import Choices

    out = out or datasets[0].resolve().name
    path, shown = catalog.new_network_path(out), 0
    choices = Choices(
        model, from_scratch, alone, steps, held_out, rate, seed, tuple(hold_out or ())
    )
    with progress_bar() as progress:
        for history in trainer.train(find_examples(datasets), path, choices, progress):
            for step, loss, iou in history[shown:]:
                figures = [] if loss is None else [f"loss {loss:.3f}"]
                figures += [] if iou is None else [f"held-out IoU {iou:.1f}"]
                say(", ".join([f"Step {step}", *figures]))
            shown = len(history)
    is_fusion = model in catalog.NETWORKS or model not in registry.RECIPES
    say(f"Wrote {path}. Use it with: --model {out}" if is_fusion else f"Wrote {path}.")
