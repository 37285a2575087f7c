"""coseg view"""

from napari_coseg.cli import options
from napari_coseg.cli.demo import why_no_window
from napari_coseg.errors import CosegError


def view(results: options.Results, images: options.MovedImages = None) -> None:
    """Open a run or a project in napari, to review and correct it."""
    from napari_coseg.io.runs import open_results

    project = open_results(results, images)
    if reason := why_no_window():
        raise CosegError(f"Cannot open napari: {reason}.")
    from napari_coseg.ui.launch import show_project

    show_project(project, results)
