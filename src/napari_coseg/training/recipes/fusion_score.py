"""The held-out score of a fusion network, as `coseg evaluate --model` would give it."""

from dataclasses import replace
from itertools import groupby
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

from napari_coseg.evaluation.scores import iou
from napari_coseg.models import catalog
from napari_coseg.models.network_files import encode_model
from napari_coseg.pipeline.cache import Cache
from napari_coseg.pipeline.memo import Memo
from napari_coseg.pipeline.pipeline import Pipeline
from napari_coseg.settings import Settings
from napari_coseg.training.recipe import Networks, Task


class FusionScore:
    """Runs the pipeline on each held-out group."""

    def __init__(self, task: Task) -> None:
        self._groups = [list(group) for _, group in groupby(task.held, lambda one: one.group)]
        self._pipelines = [
            Pipeline(
                [one.member for one in group], cache=Cache(), progress=task.progress, memo=Memo(20)
            )
            for group in self._groups
        ]

    def __call__(self, networks: Networks) -> float:
        with TemporaryDirectory() as folder:
            path = Path(folder, catalog.file_name("checkpoint"))
            path.write_bytes(encode_model(networks, {}, {}))
            settings = Settings().changed({"masks.method": "network", "saliency.model": path})
            scores = []
            for examples, base in zip(self._groups, self._pipelines, strict=True):
                pipeline = replace(base, settings=settings)
                for index in pipeline.run():
                    scores.append(iou(pipeline.refined(index) >= 128, examples[index].mask() != 0))
        return fmean(scores)
