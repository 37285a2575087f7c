"""From what is in the viewer to a project, and back."""

from dataclasses import replace

import numpy as np
from napari.layers import Image, Labels

from napari_coseg.arrays import Packed
from napari_coseg.io.projects import EDITS, FULL_SIZE, RESULTS, SET_ASIDE, Project
from napari_coseg.settings import OPTIONS
from napari_coseg.steps import Given
from napari_coseg.ui import layers
from napari_coseg.ui.session import Session
from napari_coseg.ui.stacks import MapStack
from napari_coseg.ui.workspace import PAINT_KINDS, Workspace


def snapshot(session: Session, workspace: Workspace, *, results: bool) -> Project:
    """Return the user's work, and the masks if `results`. Later changes do not touch it."""
    maps = {
        **workspace.given(),
        EDITS: workspace.paint("refine"),
        SET_ASIDE: dict(workspace.set_aside),
    }
    if results and (stack := workspace.stack("refine")) is not None:
        maps[RESULTS] = dict(stack.results)
    return Project(
        workspace.group,
        session.settings,
        {kind: of_kind for kind, of_kind in maps.items() if of_kind},
        dict(workspace.class_names),
        dict(workspace.confidences) if results else {},
        workspace.learned,
        up_to_date=session.state("refine") == "up to date",
        strangers=frozenset(workspace.strangers if results else ()),
    )


def apply(project: Project, session: Session) -> None:
    """Put a project into the session's workspace, whose images must be the project's.

    Where both have work on the same image, the project's takes its place.
    """
    workspace, maps = session.workspace, project.maps
    assert workspace is not None
    session.cancel()
    session.settings = session.settings.changed({key: project.settings[key] for key in OPTIONS})
    workspace.accepted |= maps.get("accepted", {})
    workspace.set_aside |= maps.get(SET_ASIDE, {})
    workspace.present |= maps.get("present", {})
    workspace.strangers |= project.strangers
    workspace.confidences |= project.confidences
    workspace.class_names.update(project.class_names)
    workspace.learned = project.learned
    for kind in maps.keys() - {*FULL_SIZE, "present"}:
        session.stand_in(kind, _add_stand_in(workspace, kind, dict(maps[kind])))
    for index, result in {**maps.get(RESULTS, {}), **workspace.accepted}.items():
        workspace.show("refine", index, result)
    strokes = {index: _as_paint(values) for index, values in maps.get("strokes", {}).items()}
    paint = {name: maps.get(kind, {}) for name, kind in {**PAINT_KINDS, "refine": EDITS}.items()}
    for name, of_layer in {**paint, "strokes": strokes}.items():
        if of_layer:
            layer = workspace.layer(name)
            for index, packed in of_layer.items():
                layer.data.set_paint(index, packed)
            layer.refresh()
    if RESULTS in maps and project.up_to_date:
        session.take_as_done("refine")
    else:
        session.run("refine")


def with_newer(older: Project, now: Given, at_first: Given) -> Project:
    """Return recovered work under whatever the user has done since the maps were `at_first`."""
    maps = {kind: dict(of_kind) for kind, of_kind in older.maps.items()}
    for kind, of_kind in now.items():
        for index, packed in of_kind.items():
            if packed != at_first.get(kind, {}).get(index):
                under = maps.setdefault(kind, {}).get(index)
                if under and kind != "accepted":
                    packed = Packed.of(np.where(top := packed.unpack(), top, under.unpack()))
                maps[kind][index] = packed
    return replace(older, maps=maps)


def clear(workspace: Workspace) -> None:
    """Remove the user's paint and marks."""
    workspace.accepted.clear()
    workspace.set_aside.clear()
    workspace.present.clear()
    for name in (*PAINT_KINDS, "refine", "strokes"):
        for index in workspace.paint(name):
            workspace.layers[name].data.set_paint(index, None)
            workspace.layers[name].refresh()


def _as_paint(values: Packed) -> Packed:
    strokes = values.unpack()
    return Packed.of(strokes + (strokes > 0).view(np.uint8))


def _add_stand_in(workspace: Workspace, kind: str, maps: dict[int, Packed]) -> Image | Labels:
    stack = MapStack(workspace.group, workspace.lead, next(iter(maps.values())).dtype)
    stack.results = maps
    keywords = {"name": f"own {kind}", "visible": False, **layers.placement(workspace.source)}
    is_image = kind in ("saliency", "depth")
    layer = Image(stack, rgb=False, **keywords) if is_image else Labels(stack, **keywords)
    workspace.viewer.add_layer(layer)
    return layer
