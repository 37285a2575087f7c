"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from napari_coseg.errors import CosegError
from napari_coseg.settings import OPTIONS, PRESETS


def _short_for(key: str) -> str:
    return f"{OPTIONS[key].label}: {OPTIONS[key].allowed}. {OPTIONS[key].help}"


Preset = Annotated[str, Option(metavar="NAME", help=f"Start from: {', '.join(PRESETS)}.")]
SettingsFile = Annotated[
    Path | None, Option("--settings", metavar="FILE", help="Settings, as a run writes them.")
]
Method = Annotated[str | None, Option(metavar="NAME", help=_short_for("masks.method"))]
Backbone = Annotated[str | None, Option(metavar="NAME", help=_short_for("views.backbone"))]
Model = Annotated[str | None, Option(metavar="NAME|FILE", help=_short_for("saliency.model"))]
Refiner = Annotated[str | None, Option(metavar="NAME", help=_short_for("refine.method"))]
Assignments = Annotated[
    list[str] | None,
    Option("--set", metavar="STAGE.FIELD=VALUE", help=f"Change any of: {', '.join(OPTIONS)}."),
]
Results = Annotated[Path, Argument(metavar="OUT", help="A run's folder, or a .coseg project.")]
MovedImages = Annotated[
    Path | None, Option("--images", metavar="DIR", help="Where the images are, if they have moved.")
]
Overwrite = Annotated[
    bool,
    Option("--overwrite", help="Also replace files that we did not write, or that were edited."),
]
NoCache = Annotated[
    bool,
    Option("--no-cache", help="Neither read nor write the cache. A run still resumes from OUT."),
]


def parse_assignments(assignments: list[str] | None) -> dict[str, str]:
    """Return the values of --set by their keys."""
    values = {}
    for assignment in assignments or ():
        key, equals, value = assignment.partition("=")
        if not equals:
            raise CosegError(f"--set takes STAGE.FIELD=VALUE, not {assignment!r}.")
        values[key.strip()] = value
    return values
