"""Co-segment a group from Python."""

import os
import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from napari_coseg.document.annotations import Annotations, Overrides
from napari_coseg.document.learned import Learned
from napari_coseg.errors import CosegError, CosegWarning
from napari_coseg.images.group import Member
from napari_coseg.io.imports import read_annotations
from napari_coseg.io.learned_file import read_learned
from napari_coseg.io.maps import at_working_size, read_maps, read_strokes
from napari_coseg.io.readers import open_group
from napari_coseg.io.settings_file import read_settings
from napari_coseg.pipeline.cache import Cache
from napari_coseg.pipeline.pipeline import Pipeline
from napari_coseg.progress import Progress, silent
from napari_coseg.result import Result
from napari_coseg.settings import PRESETS, Settings

if TYPE_CHECKING:
    from distributed import Client

PathLike = str | os.PathLike[str]


def cosegment(
    images: Any,
    strokes: Any = None,
    *,
    preset: str = "default",
    settings: Settings | PathLike | None = None,
    method: str | None = None,
    backbone: str | None = None,
    model: PathLike | None = None,
    refine: str | None = None,
    set: Mapping[str, object] | None = None,
    masks: Any = None,
    depth: Any = None,
    axes: str | None = None,
    channels: Any = None,
    level: int | None = None,
    separate_files: bool = False,
    learned: Learned | PathLike | None = None,
    instances: bool = False,
    no_cache: bool = False,
    client: "Client | None" = None,
    progress: Progress = silent,
) -> Result:
    """Mask what a group of images has in common.

    Parameters
    ----------
    images : a folder, image files, a list of arrays, or a stack (N, Y, X) or (N, Y, X, 3)
    strokes : maps of 0 nothing, 1 background, 2 object, 3 and up further classes, for any of the
        images: a folder, a list with an array or None an image, or a dict by index or name
    preset : the settings to start from; each of the next six changes them, in this order
    settings : a `Settings`, or a settings file such as a run writes
    method, backbone, refine : short for masks.method, views.backbone and refine.method
    model : "fusion-dino", "fusion-vgg" or a trained model; the method is then "network" by default
    set : any settings, as {"stage.field": value}
    masks : finished masks, given as strokes are, or a file or folder of COCO, YOLO, Fiji ROIs or
        GeoJSON; they are kept with their classes and objects, and teach the group
    depth : depth maps, given likewise
    axes : a letter for each axis of a stack, such as "TCYX"; by default those that its file names
    channels : which to use, counted from 0; by default all
    level : which level of a slide's pyramid to mask, where 0 is the finest
    separate_files : do not join files whose names hold channels, planes or times
    instances : also split the masks into objects, and measure them
    learned : what another group taught: its `Result.learned`, or a file of that
    no_cache : neither read nor write the cache of features and masks
    client : a `dask.distributed.Client`, whose workers then do the work
    progress : called with (task, done, total)

    Returns
    -------
    The masks and more. An image that cannot be read gets a warning, and None for its mask.
    Of a lazy stack of more than 100 planes, each is masked when it is first asked for, unless
    `instances` or a `client` is given.

    Raises
    ------
    CosegError : if nothing could be done; its message names the cause.

    Examples
    --------
    >>> result = cosegment("photos")
    >>> result.masks[0].shape
    (375, 500)
    >>> cosegment("cells.tif", channels=0, instances=True).measurements["area_um2"][0]
    84.25
    """
    chosen = choose_settings(preset, settings, method, backbone, refine, set or {}, model)
    maps = {"strokes": strokes, "masks": masks, "depth": depth, "axes": axes, "channels": channels}
    maps |= {"level": level, "separate_files": separate_files}
    pipeline = prepare(
        images, chosen, **maps, learned=learned, no_cache=no_cache, client=client, progress=progress
    )
    is_streamed = client is None and any(map(_is_in_long_lazy_stack, pipeline.group))
    return Result(pipeline, instances=instances, wait=instances or not is_streamed)


def _is_in_long_lazy_stack(member: Member) -> bool:
    """An array in memory is not lazy: the caller may change it as soon as we return."""
    if member.volume is None or not member.is_in_long_stack:
        return False
    data = member.volume.data
    return isinstance(data, np.memmap) or not isinstance(data, np.ndarray)


def choose_settings(
    preset: str,
    settings: Settings | PathLike | None,
    method: str | None,
    backbone: str | None,
    refine: str | None,
    values: Mapping[str, object],
    model: PathLike | None = None,
) -> Settings:
    """Combine the ways of giving settings, each overriding those before it."""
    if preset not in PRESETS:
        raise CosegError(f"There is no preset {preset!r}. There are: {', '.join(PRESETS)}.")
    if not isinstance(settings, Settings):
        base = PRESETS[preset]
        settings = read_settings(Path(settings).expanduser(), base) if settings else base
    short = {
        "masks.method": "network" if model and not method else method,
        "views.backbone": backbone,
        "saliency.model": model,
        "refine.method": refine,
    }
    chosen = settings.changed({**{k: v for k, v in short.items() if v is not None}, **values})
    if backbone and chosen.masks.method != "mvsgc":
        warnings.warn("The backbone counts only with the method mvsgc.", CosegWarning, stacklevel=3)
    return chosen


def prepare(
    images: Any,
    settings: Settings,
    *,
    strokes: Any = None,
    masks: Any = None,
    depth: Any = None,
    axes: str | None = None,
    channels: Any = None,
    level: int | None = None,
    separate_files: bool = False,
    learned: Learned | PathLike | None = None,
    no_cache: bool = False,
    client: "Client | None" = None,
    progress: Progress = silent,
) -> Pipeline:
    """Return a pipeline whose stages can be asked for one by one. Arguments as in `cosegment`."""
    group = open_group(images, axes, channels, level=level, separate_files=separate_files)
    annotations: dict[int, Annotations] = {}
    if learned is not None and not isinstance(learned, Learned):
        learned = read_learned(Path(learned).expanduser())
    names = dict(learned.class_names if learned else {})
    if masks is not None:
        imported = read_annotations(masks, group, names)
        annotations, names = imported.annotations, names | imported.class_names
    if strokes is not None:
        for index, drawn in read_strokes(strokes, group).items():
            annotations[index] = replace(annotations.get(index, Annotations()), strokes=drawn)
    if settings.objects.seed_channel >= 0:  # The seeds say which objects there are.
        annotations = {index: replace(one, objects=None) for index, one in annotations.items()}
    if not settings.strokes.teach_group:
        annotations = {index: one.kept_local() for index, one in annotations.items()}
    depth_maps = () if depth is None else read_maps(depth, group, "depth")
    overrides = Overrides(depth={index: at_working_size(values) for index, values in depth_maps})
    cache = None if no_cache else Cache()
    inputs = group, settings, annotations, overrides, learned, cache, progress
    if client is None:
        return Pipeline(*inputs, class_names=names)
    from napari_coseg.batch.cluster_pipeline import ClusterPipeline

    return ClusterPipeline(*inputs, class_names=names, client=client)
