"""One image layer with its document, its results, and the layers that draw them."""

import weakref
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
from napari.components import ViewerModel
from napari.layers import Layer

from napari_coseg.arrays import Bytes, Packed, painted_over
from napari_coseg.document.annotations import Annotations
from napari_coseg.document.document import Document
from napari_coseg.document.history import Action
from napari_coseg.document.objects import Objects
from napari_coseg.document.results import ImageResult
from napari_coseg.document.work import Work
from napari_coseg.images.group import ImageGroup, sequences
from napari_coseg.io.projects import Project
from napari_coseg.pipeline import keys
from napari_coseg.pipeline.pipeline import Pipeline
from napari_coseg.pipeline.survey import Findings
from napari_coseg.ui.layers import sources
from napari_coseg.ui.layers.boxes import Boxes, BoxLayer
from napari_coseg.ui.layers.object_layers import ObjectLayers
from napari_coseg.ui.layers.outputs import OUTPUTS
from napari_coseg.ui.layers.result_layers import Callbacks, ResultLayers
from napari_coseg.ui.layers.stand_ins import StandIns
from napari_coseg.ui.object_editing import ObjectEdit


class _Paintable(NamedTuple):
    """How a layer's paint is drawn from the document, and put back."""

    paint: Callable[[Annotations], Packed | None]
    commit: Callable[[Document, Mapping[int, Packed | None]], None]


@lru_cache(maxsize=1024)
def _strokes_as_paint(strokes: Packed | None) -> Packed | None:
    if strokes is None:
        return None
    values = strokes.unpack()
    return Packed.of(values + (values > 0).view(np.uint8))


def _commit_strokes(document: Document, paint: Mapping[int, Packed | None]) -> None:
    def as_strokes(painted: Packed) -> Packed:
        return Packed.of(painted_over(np.zeros(painted.shape, np.uint8), painted))

    document.set_strokes({index: one and as_strokes(one) for index, one in paint.items()})


_PAINTABLE = {
    "side": _Paintable(lambda one: one.side_paint, Document.set_side_paint),
    "masks": _Paintable(lambda one: one.coarse_paint, Document.set_coarse_paint),
    "refine": _Paintable(lambda one: None if one.absent else one.edits, Document.set_edits),
    "strokes": _Paintable(lambda one: _strokes_as_paint(one.strokes), _commit_strokes),
}


class Workspace:
    """The document is the truth, so deleting a result layer loses nothing."""

    def __init__(
        self, viewer: ViewerModel, source: Layer, work: Work, callbacks: Callbacks
    ) -> None:
        self._viewer, self.source = weakref.ref(viewer), source
        self.shape = sources.plane_shape(source)
        self.document = Document(sources.group_of(source), work)
        self.layers = ResultLayers(viewer, source, self.group, callbacks)
        self.stand_ins = StandIns(source)
        self.results: dict[int, ImageResult] = {}
        """The last mask that the pipeline made of each image while it was not locked."""
        self.before_marks: dict[int, ImageResult] = {}
        """The results from before those marks that no finished run has followed yet."""
        self.changed: set[int] = set()
        """The images that the last marks have changed."""
        self.objects = Objects()
        self._objects_key: str | None = None
        self.outlines: bool | None = None
        """Whether masks show as outlines. None leaves that to the kind of image."""
        self.object_layers = ObjectLayers(source)
        self.boxes: BoxLayer | None = None
        self._painted = partial(callbacks.painted, source)
        self.made_from: dict[str, str] = {}
        """The key of each output whose images all come from one run."""
        self.survey: Findings | None = None
        self._drawn: dict[str, dict[int, Packed]] = {}
        self._keyed: list[tuple[Work, Findings, Pipeline]] = []

    @property
    def viewer(self) -> ViewerModel:
        viewer = self._viewer()
        assert viewer is not None
        return viewer

    @property
    def group(self) -> ImageGroup:
        return self.document.group

    @property
    def work(self) -> Work:
        return self.document.work

    # The images

    @property
    def shown(self) -> int:
        """The index of the image on screen."""
        return sources.shown_index(self.viewer, self.source)

    def go_to(self, index: int) -> None:
        """Bring an image on screen."""
        sources.go_to(self.viewer, self.source, index)

    def middle_of_view(self) -> tuple[float, float]:
        """Return the (y, x) point of the image that is in the middle of the canvas."""
        y, x = self.source.corner_pixels[:, -2:].mean(0).tolist()
        height, width = self.group[self.shown].shape
        return min(y, height - 1), min(x, width - 1)

    @property
    def is_marking(self) -> bool:
        """Whether the user has taken up a tool that mends."""
        return "strokes" in self.layers or self.boxes is not None

    def is_of(self, layer: Layer | None) -> bool:
        """Say whether this is the workspace of a layer, whose data has kept its shape."""
        return layer is self.source and self.shape == sources.plane_shape(self.source)

    def reread(self, *, pixels: bool) -> None:
        """Take the source's calibration as it is now and, with `pixels`, its values."""
        self.document.group = [replace(member) for member in sources.group_of(self.source)]
        self.layers.follow_source(self.group)
        if pixels:
            self.survey = None

    # What is up to date

    def key(self, output: str, work: Work | None = None) -> str | None:
        """Return the key that an output should have, or None until the inputs have been read."""
        if self.survey is None or not self.survey.is_complete:
            return None
        return self._key(output, work or self.work, Pipeline.group_key)

    def gives_the_same(self, output: str, work: Work) -> bool:
        """Say whether some work gives the same output as the work as it is now."""
        if self.survey is None:
            return work is self.work
        theirs, ours = (
            self._key(output, one, Pipeline.group_step_key) for one in (work, self.work)
        )
        return theirs == ours

    def _key(self, output: str, work: Work, of_stage: Callable[[Pipeline, str], str]) -> str | None:
        if self.survey is None or self.stand_ins.unread:
            return None
        if output == "instances":
            edits = {i: (one.edits, one.objects) for i, one in work.annotations.items()}
            given = sorted(edits.items()), work.settings.objects, work.class_names
            volume = self.group[0].volume
            calibration = volume and (volume.axes, volume.steps, volume.unit)
            return keys.hashed(self._key("refine", work, of_stage), given, calibration)
        return of_stage(self._pipeline_for_keys(work, self.survey), OUTPUTS[output].stage)

    def is_up_to_date(self, output: str) -> bool:
        """Say whether an output was made from the inputs as they are now."""
        return output in self.made_from and self.made_from[output] == self.key(output)

    def forget_keys(self) -> None:
        """Work the keys out again, since a model's file may have changed."""
        self._keyed = []

    def _pipeline_for_keys(self, work: Work, survey: Findings) -> Pipeline:
        for known_work, known_survey, pipeline in self._keyed:
            if known_work is work and known_survey is survey:
                return pipeline
        pipeline = Pipeline.of(self.group, work, surveyed=survey)
        self._keyed = [(work, survey, pipeline), *self._keyed[:1]]
        return pipeline

    def project(self) -> Project:
        """Return the work and the masks as they are now. Later changes do not touch it."""
        key, is_current = self.made_from.get("refine", ""), self.is_up_to_date("refine")
        return Project(self.group, self.work, dict(self.results), key, is_current)

    # From the document to the layers, and back

    def layer(self, output: str) -> Layer:
        """Return an output's layer, adding it if there is none."""
        if output not in self.layers:
            self.layers.add(output)
            self._drawn.pop(output, None)
            if self.outlines is not None:
                self.show_outlines(self.outlines)
            self.draw()
        return self.layers[output]

    def box_layer(self) -> BoxLayer:
        """Return the layer of boxes, adding it if there is none."""
        if self.boxes is None:
            self.boxes = BoxLayer(self.source, self._painted)
            self.boxes.draw(self._boxes_in_document())
            self.viewer.add_layer(self.boxes.layer)
        return self.boxes

    def show(self, output: str, index: int, values: Packed) -> None:
        """Put one image's result into the layer of any output but the final masks."""
        self.layer(output)
        self.layers.put(output, index, values)

    def show_result(self, index: int, result: ImageResult) -> None:
        """Take in one image's final result."""
        if not self.work.of(index).is_locked:
            self.results[index] = result
        self.layer("refine")
        self.layers.put("refine", index, self.base_mask(index))

    def show_outlines(self, outlines: bool) -> None:
        """Draw the masks and the objects as outlines, or filled."""
        self.outlines = outlines
        width = max(1, max(self.shape[-2:]) // 500) if outlines else 0
        for output in {"refine", "instances"} & self.layers.keys():
            self.layers[output].contour, self.layers[output].opacity = width, 1 if width else 0.5

    def show_objects(self, objects: Objects) -> None:
        """Take in the objects that a run has found."""
        self.objects, self._objects_key = objects, self.made_from.get("instances")
        for index, labels in objects.labels.items():
            self.show("instances", index, labels)
        self.describe_shown_objects()
        self.mark_object(None)
        self.object_layers.draw_tracks(self.viewer, self.group, objects)

    def show_edited_objects(self, changed: Mapping[int, Packed]) -> None:
        """Show the labels that the user has just edited, ahead of the run that measures them."""
        labels, unfiltered = self.objects.labels, self.objects.unfiltered
        self.objects = replace(
            self.objects, labels={**labels, **changed}, unfiltered={**unfiltered, **changed}
        )
        self._objects_key = self.key("instances")
        for index, packed in changed.items():
            self.show("instances", index, packed)

    @property
    def has_current_objects(self) -> bool:
        """Whether the objects' labels follow from the work as it is, though their rows may lag."""
        return self._objects_key is not None and self._objects_key == self.key("instances")

    def describe_shown_objects(self) -> None:
        """Give napari the rows to show under the mouse: labels differ from image to image."""
        if "instances" in self.layers:
            rows = [self.objects.rows[row] for row in self.rows_of(self.shown)]
            brief = (
                {name: [row[name] for row in rows] for name in list(rows[0])[:5]} if rows else {}
            )
            self.layers["instances"].features = {"index": [row["label"] for row in rows], **brief}

    def rows_of(self, index: int) -> list[int]:
        """Return the rows of the objects that an image shows: those of its frame."""
        frames = (
            layers for one in sequences(self.group, self.objects.labels) for layers in one.values()
        )
        planes = next(
            (set(layers.values()) for layers in frames if index in layers.values()), set()
        )
        return [row for row, place in enumerate(self.objects.places) if place.image in planes]

    def mark_object(self, row: int | None) -> None:
        """Point out the object of a row, or none."""
        self.object_layers.mark(self.viewer, self.group, self.objects, row)

    def shown_mask(self, index: int) -> Bytes:
        """Return an image's mask with the user's edits."""
        return self.work.of(index).shown_mask(self.base_mask(index), self.group[index].shape)

    def base_mask(self, index: int) -> Packed | None:
        """Return the mask over which an image's edits lie."""
        one = self.work.of(index)
        if one.absent:
            return one.locked_mask(self.group[index].shape)
        result = self.results.get(index)
        return one.accepted or (result.mask if result else one.imported)

    def draw(self) -> None:
        """Bring the layers into line with the document. A stroke that is under way stays."""
        self.stand_ins.unlink_unless_in(self.work.overrides)
        self.layers.name_classes(self.work.class_names)
        self.layers.colour_classes(self.work.class_colours)
        if "refine" in self.layers:
            for index in range(len(self.group)):
                self.layers.put("refine", index, self.base_mask(index))
        if self.boxes is not None:
            self.boxes.draw(self._boxes_in_document())
            self.boxes.layer.feature_defaults["teaches"] = self.work.settings.strokes.teach_group
        for output in _PAINTABLE.keys() & self.layers.keys():
            wanted = self._paint_in_document(output)
            self.layers.set_paint(output, _changes(self._drawn.get(output, {}), wanted))
            self._drawn[output] = wanted

    def draw_all_work(self) -> None:
        """Draw, with a layer for each kind of paint that the document holds."""
        for output in _PAINTABLE:
            if self._paint_in_document(output):
                self.layer(output)
        if self._boxes_in_document():
            self.box_layer()
        self.draw()

    def take_paint(self) -> None:
        """Put what the user has painted into the document."""
        for output in [name for name in _PAINTABLE if name in self.layers]:
            painted = self.layers.paint(output)
            if painted is not None:
                changes = _changes(self._drawn.get(output, {}), painted)
                self._drawn[output] = painted
                if changes:
                    _PAINTABLE[output].commit(self.document, changes)
        painted = self.layers.paint("instances") if "instances" in self.layers else None
        for index, paint in (painted or {}).items():
            self.layers.set_paint("instances", {index: None})
            if index in self.objects.labels:
                edit = ObjectEdit(self, index)
                edit.paint(paint.unpack())
                edit.commit(Action("Paint", index))
        if self.boxes is not None:
            before, self.boxes.drawn = self.boxes.drawn, self.boxes.read()
            moved = _changes(before, self.boxes.drawn)
            if moved:
                self.document.set_boxes({index: own or () for index, own in moved.items()})

    def _boxes_in_document(self) -> Boxes:
        return {index: one.boxes for index, one in self.work.annotations.items() if one.boxes}

    def _paint_in_document(self, output: str) -> dict[int, Packed]:
        paint = {i: _PAINTABLE[output].paint(one) for i, one in self.work.annotations.items()}
        return {index: packed for index, packed in paint.items() if packed}


def _changes(before: Mapping[int, Any], after: Mapping[int, Any]) -> dict[int, Any]:
    indices = before.keys() | after.keys()
    return {index: after.get(index) for index in indices if before.get(index) != after.get(index)}
