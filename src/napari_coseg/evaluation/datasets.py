"""Find groups of images with their true masks."""

from dataclasses import dataclass
from pathlib import Path

from napari_coseg.arrays import Bools
from napari_coseg.errors import CosegError
from napari_coseg.files import subfolders
from napari_coseg.io.decoding import read_values
from napari_coseg.io.readers import image_files


@dataclass(frozen=True)
class LabelledGroup:
    """A group's image files, and a mask file for each."""

    name: str
    images: list[Path]
    truths: list[Path]

    @property
    def instances(self) -> list[Path]:
        """A label image for each image, if the group has a folder of them."""
        folder = self.truths[0].parent.with_name("instances")
        return _pair(self.name, self.images[0].parent, folder).truths if folder.is_dir() else []


def find_groups(dataset: Path) -> list[LabelledGroup]:
    """Read GROUP/images and GROUP/masks, or iCoseg's images/GROUP and ground_truth/GROUP.

    `dataset` may also be a single group.
    """
    if not dataset.is_dir():
        raise CosegError(f"There is no folder {dataset}.")
    images = dataset / "images"
    if not images.is_dir():
        folders = [(g.name, g / "images", g / "masks") for g in subfolders(dataset)]
        folders = [entry for entry in folders if entry[1].is_dir()]
    else:
        truths = dataset / ("ground_truth" if (dataset / "ground_truth").is_dir() else "masks")
        folders = [(g.name, g, truths / g.name) for g in subfolders(images) if image_files(g)]
        if image_files(images):
            folders = [(dataset.resolve().name, images, truths)]
    if not folders:
        raise CosegError(
            f"There are no groups in {dataset}: expected images and masks, "
            "GROUP/images and GROUP/masks, or images/GROUP and ground_truth/GROUP."
        )
    return [_pair(*entry) for entry in folders]


def read_truth(path: Path) -> Bools:
    """Return a mask in which any value but 0 is object."""
    return read_values(path) != 0


def _pair(name: str, image_folder: Path, truth_folder: Path) -> LabelledGroup:
    images, truths = image_files(image_folder), {p.stem: p for p in image_files(truth_folder)}
    if not images:
        raise CosegError(f"There are no images in the folder {image_folder}.")
    for image in images:
        if image.name not in truths and image.stem not in truths:
            raise CosegError(f"{truth_folder} has no mask for {image.name}.")
    return LabelledGroup(name, images, [truths.get(p.name) or truths[p.stem] for p in images])
