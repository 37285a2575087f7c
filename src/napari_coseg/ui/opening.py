"""Bring things into a session: a folder, further images, and masks from other programs."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import zip_longest
from pathlib import Path

from napari.layers import Layer

from napari_coseg.errors import CosegError, CosegWarning, counted
from napari_coseg.images.group import ImageGroup, in_channels
from napari_coseg.io.imports import read_annotations
from napari_coseg.io.imports.drawing import Imported
from napari_coseg.io.projects import moved_to
from napari_coseg.io.readers import open_group
from napari_coseg.progress import Progress
from napari_coseg.ui.layers.image_layers import layers_for
from napari_coseg.ui.layers.stacks import ValueStack
from napari_coseg.ui.saving import saver_of
from napari_coseg.ui.session import Session
from napari_coseg.ui.workspace import Workspace


def open_folder(session: Session, folder: Path) -> None:
    """Add the layers of a folder's images, and work on those."""
    layers = [session.viewer.add_layer(Layer.create(*data)) for data in layers_for(str(folder))]
    session.choose(layers[0])
    session.chosen().go_to(0)


def add_images(session: Session, files: list[Path]) -> None:
    """Add files to the group. Work that was done on them earlier comes back."""
    group = _pictures(session.chosen())
    known, volume = {member.path for member in group}, group[0].volume
    added = [m for m in open_group(files, None, volume and volume.channels) if m.path not in known]
    for member in added:
        if member.shape == (0, 0):
            raise CosegError(f"{member.path} cannot be read as an image.")
    _regroup(session, [*group, *added], f"Added {counted(len(added), 'image')}.")


def remove_shown_image(session: Session) -> None:
    """Take the image on screen out of the group."""
    workspace = session.chosen()
    group, index = _pictures(workspace), workspace.shown
    if len(group) == 1:
        raise CosegError("A group needs one image at least.")
    # The group is no longer its whole folder, so a project must not take the image in again.
    rest = [replace(member, from_folder=False) for i, member in enumerate(group) if i != index]
    _regroup(session, rest, f"Removed {group[index].name}. Add images… brings it back.")
    session.chosen().go_to(min(index, len(rest) - 1))


def import_masks(session: Session, source: Path) -> None:
    """Read annotations off the GUI thread, and take them in as one step of the history."""
    session.update()
    workspace = session.chosen()
    group, names = workspace.group, workspace.work.class_names

    def take(imported: Imported, problems: list[str]) -> None:
        with session.editing(follow=False) as document:
            document.import_annotations(imported.annotations, imported.class_names)
            workspace.draw_all_work()
        session.run("refine")
        session.report(
            f"Imported the masks of {counted(len(imported.annotations), 'image')}.", problems
        )

    def job(_: Progress) -> Iterator[Callable[[], object]]:
        with warnings.catch_warnings(record=True, action="always", category=CosegWarning) as caught:
            imported = read_annotations(source, group, names)
        yield partial(take, imported, [str(warning.message) for warning in caught or ()])

    session.runs.start_job(job)


def _pictures(workspace: Workspace) -> ImageGroup:
    if any(member.path is None or member.place for member in workspace.group):
        raise CosegError("Only a group of separate image files can have images added or removed.")
    return workspace.group


def _regroup(session: Session, group: ImageGroup, outcome: str) -> None:
    session.update()
    old = session.chosen()
    channels = [layer for layer in session.candidates() if _is_another_channel(layer, old)]
    if any(session.has_work_on(layer) for layer in channels):
        raise CosegError("You have worked on several channels, whose images must stay the same.")
    project = moved_to(old.project(), group)
    for layer in channels:
        own = in_channels(group, layer.data.group[0].volume.channels)
        layer.data = ValueStack(own, (len(own),))
    saver_of(session).replace_images(project)
    session.tell(outcome)


def _is_another_channel(layer: Layer, workspace: Workspace) -> bool:
    if layer is workspace.source or not isinstance(layer.data, ValueStack):
        return False
    pairs = zip_longest(layer.data.group, workspace.group)
    return all(
        a and b and a.volume and b.volume and a.volume.data is b.volume.data for a, b in pairs
    )
