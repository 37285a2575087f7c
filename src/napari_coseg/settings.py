"""Every setting, stage by stage, and the presets."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

from napari_coseg import registry
from napari_coseg.errors import CosegError
from napari_coseg.models.catalog import BACKBONES, DEFAULT_BACKBONE, DEFAULT_NETWORK, NETWORKS
from napari_coseg.options import Option, Section, option


@dataclass(frozen=True)
class Saliency(Section):
    prior: str = option(
        "auto",
        "First guess",
        "The prior, which makes the first guess. Auto picks between learned, for photos, and "
        "field, for many small objects as in microscopy. Classical is colour contrast, and "
        "network the deep model. Field, classical and fusion-vgg need no download.",
        choices=("auto", *registry.PRIORS),
    )
    model: str = option(
        DEFAULT_NETWORK,
        "Deep model",
        "The fusion network behind the network method and the network prior.",
        choices=NETWORKS,
        or_file=True,
    )
    object_width: float = option(
        0.0,
        "Object width",
        "How wide a typical cell or particle is, in pixels across its narrow side. At 0 it is "
        "measured from the images.",
        limits=(0, 2000),
        logarithmic=True,
    )
    scale: float = option(
        0.0,
        "Fixed scale",
        "Look at microscopy images only at this scale, whatever the object width. At 0 the two "
        "scales that suit the width are joined.",
        limits=(0, 4),
    )
    use_group: bool = option(
        True,
        "Use the group",
        "Favour what the images share. Off, the trained model looks at each image alone.",
    )
    patches: int = option(
        432,
        "Patches",
        "How many patches the trained model sees of an image. More find smaller objects, slower.",
        limits=(96, 1600),
    )
    rounds: int = option(
        2,
        "Rounds",
        "How often the group's summary is made again from the masks so far.",
        limits=(0, 5),
    )
    second_look: int = option(
        0,
        "Second look",
        "Patches for a second look, at just the part around the object; 0 takes none. It finds "
        "thin parts, and takes as long again.",
        limits=(0, 1600),
    )
    use_motion: bool = option(
        True,
        "Use motion",
        "In frames of one scene, mask what moves or changes, and leave out what stands still.",
    )
    nearest: str = option(
        "auto",
        "Nearest depth",
        "Whether small values of a depth map are near (millimetres) or large ones (disparity). "
        "Auto takes the salient objects to be nearer than their background.",
        choices=("auto", "small", "large"),
    )


@dataclass(frozen=True)
class Superpixels(Section):
    size: int = option(
        24,
        "Size",
        "The width of a superpixel, in pixels of the image scaled to about 500 x 375.",
        limits=(8, 100),
    )
    compactness: float = option(
        12.0,
        "Compactness",
        "High gives squares; low follows colour edges closely.",
        limits=(1, 100),
    )
    resolution: int = option(
        120,
        "Resolution",
        "Superpixels and views are made on a copy with this many pixels a side, were it square. "
        "More gives finer outlines, slower.",
        limits=(64, 436),
    )


@dataclass(frozen=True)
class Side(Section):
    thresholds: str = option(
        "fixed",
        "Thresholds",
        "Fixed uses the two values below. Adaptive uses each saliency map's mean for the "
        "background and its mean plus deviation for the foreground.",
        choices=("fixed", "adaptive"),
    )
    background: float = option(
        0.3, "Background up to", "A superpixel at most this salient is labelled background."
    )
    foreground: float = option(
        0.6, "Foreground from", "A superpixel at least this salient is labelled foreground."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.background > self.foreground:
            raise CosegError(
                f"The background threshold (side.background, {self.background:g}) is above the "
                f"foreground threshold (side.foreground, {self.foreground:g})."
            )


@dataclass(frozen=True)
class Views(Section):
    use: tuple[str, ...] = option(
        ("lab", "deep"),
        "Views",
        "What superpixels are compared by: local shape (sift), texture (texton), colour (lab), "
        "and the features of a backbone (deep).",
        choices=(*registry.VIEWS, "deep"),
    )
    backbone: str = option(
        DEFAULT_BACKBONE,
        "Backbone",
        "The network behind the deep view. Each is downloaded on first use.",
        choices=tuple(BACKBONES),
    )
    words: int = option(
        300, "Words", "The size of each vocabulary: sift, texton and lab.", limits=(2, 1000)
    )


@dataclass(frozen=True)
class Mvsgc(Section):
    lam: float = option(
        1000.0,
        "λ",
        "How firmly the side information holds. At 0 only the views count; past about 100 "
        "they decide little more than the unlabelled superpixels.",
        limits=(0, 10_000),
        logarithmic=True,
    )
    gamma: float = option(
        100.0,
        "γ",
        "How evenly the views are weighted. Near 1 the tidiest view takes all the weight.",
        limits=(1.01, 1000),
        logarithmic=True,
    )
    clusters: int = option(
        2,
        "Clusters",
        "How many clusters to make. Each then counts as object or background by its labels.",
        limits=(2, 64),
    )


@dataclass(frozen=True)
class Masks(Section):
    method: str = option(
        "auto",
        "Method",
        "Auto takes the saliency as it is, but for images whose side information you have painted. "
        "MvSGC clusters superpixels. Network is a multi-scale fusion network, the deep model.",
        choices=("auto", "mvsgc", "network"),
    )
    threshold: float = option(
        0.5,
        "Threshold",
        "How sure the first guess must be for a pixel to count. Lower gives larger masks.",
        limits=(0.02, 0.98),
    )
    empty_strangers: bool = option(
        True,
        "Allow empty",
        "Give an empty mask to an image that clearly lacks the object which the others share. Off, "
        "it is only flagged. It needs the learned prior, and four images or more.",
    )


@dataclass(frozen=True)
class Strokes(Section):
    teach_group: bool = option(
        True,
        "Teach the group",
        "Let the strokes and accepted masks that you make from now on correct every image. Off, "
        "they mend only their own.",
    )
    select_objects: bool = option(
        True,
        "Select objects",
        "Let a click or stroke add or remove the whole object or part under it. That needs the "
        "model sam2.1-tiny. Off, it reaches only to the nearest edges.",
    )


@dataclass(frozen=True)
class Refine(Section):
    method: str = option(
        "edges",
        "Refiner",
        "What moves the outline onto the image's edges: a small trained network (edges), a "
        "dense conditional random field (crf), GrabCut with the colours of three like images, or "
        "nothing.",
        choices=tuple(registry.REFINERS),
    )
    passes: int = option(
        1, "Edge passes", "How often the edge network runs on its own result.", limits=(1, 4)
    )
    crf_reach: float = option(
        30.0, "CRF reach", "Over how many pixels like colours pull together.", limits=(1, 200)
    )
    crf_colour: float = option(
        8.0, "CRF colour", "How far apart two colours may be, of 255, and be alike.", limits=(1, 60)
    )
    crf_weight: float = option(
        5.0, "CRF strength", "How hard like colours pull against the mask.", limits=(0, 30)
    )


@dataclass(frozen=True)
class Objects(Section):
    smallest: float = option(
        0.0,
        "Smallest",
        "Objects of less area or volume are dropped. It is in the table's unit.",
        limits=(0, 1e9),
        logarithmic=True,
    )
    largest: float = option(
        0.0,
        "Largest",
        "Objects of more area or volume are dropped. At 0 there is no limit.",
        limits=(0, 1e9),
        logarithmic=True,
    )
    drop_border: bool = option(
        False, "Drop at border", "Drop the objects that the edge of the image cuts."
    )
    fill_holes: bool = option(False, "Fill holes", "Give each object the holes that it encloses.")
    pixel_size: float = option(
        0.0,
        "Pixel size, µm",
        "The width of a pixel, in micrometres. At 0 it is taken from the file.",
        limits=(0, 1e6),
        logarithmic=True,
    )
    plane_distance: float = option(
        0.0,
        "Z step, µm",
        "The distance between z planes, in micrometres. At 0 it is taken from the file.",
        limits=(0, 1e6),
        logarithmic=True,
    )
    seed_channel: int = option(
        -1,
        "Seed channel",
        "Make one object for each object in this channel, such as a cell for each nucleus, with "
        "the same number. Channels count from 0, and -1 is none.",
        limits=(-1, 99),
    )


@dataclass(frozen=True)
class Settings:
    """All settings of a run."""

    saliency: Saliency = field(default_factory=Saliency)
    superpixels: Superpixels = field(default_factory=Superpixels)
    side: Side = field(default_factory=Side)
    views: Views = field(default_factory=Views)
    mvsgc: Mvsgc = field(default_factory=Mvsgc)
    masks: Masks = field(default_factory=Masks)
    strokes: Strokes = field(default_factory=Strokes)
    refine: Refine = field(default_factory=Refine)
    objects: Objects = field(default_factory=Objects)

    def __getitem__(self, key: str) -> Any:
        stage, name = key.split(".")
        return getattr(getattr(self, stage), name)

    def changed(self, values: Mapping[str, object]) -> Self:
        """Return a copy with other values, given as {"stage.field": value or its text}."""
        by_stage: dict[str, dict[str, object]] = {}
        for key, value in values.items():
            if key not in OPTIONS:
                near = [k for k in OPTIONS if k.split(".")[0] == key.split(".")[0]] or OPTIONS
                raise CosegError(f"There is no setting {key!r}. There are: {', '.join(near)}.")
            stage, name = key.split(".")
            by_stage.setdefault(stage, {})[name] = value
        return replace(self, **{s: replace(getattr(self, s), **v) for s, v in by_stage.items()})


OPTIONS: dict[str, Option] = {
    f"{stage.name}.{name}": described
    for stage in fields(Settings)
    for name, described in getattr(Settings(), stage.name).options()
}

PRESETS: dict[str, Settings] = {
    "default": Settings(),
    "fast": Settings().changed({"saliency.patches": 252, "saliency.rounds": 1}),
    "best": Settings().changed(
        {"saliency.patches": 768, "saliency.second_look": 1024, "refine.passes": 2}
    ),
    "tao2019": Settings().changed(
        {
            "saliency.prior": "learned",
            "saliency.rounds": 1,
            "saliency.use_motion": False,
            "superpixels.size": 16,
            "superpixels.resolution": 436,
            "side.thresholds": "adaptive",
            "views.use": "sift,texton,lab,deep",
            "views.backbone": "vgg16",
            "mvsgc.lam": 1000,
            "mvsgc.gamma": 100,
            "masks.method": "mvsgc",
            "masks.empty_strangers": False,
            "refine.method": "crf",
        }
    ),
    "li2019": Settings().changed(
        {
            "saliency.prior": "network",
            "saliency.model": "fusion-vgg",
            "masks.method": "network",
            "refine.method": "grabcut",
        }
    ),
}
