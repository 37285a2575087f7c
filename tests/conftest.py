import os

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from PIL import Image
from skimage import data
from skimage.filters import gaussian

from napari_coseg.arrays import resize, shrunk
from napari_coseg.cli import main
from napari_coseg.pipeline import refinement, results
from napari_coseg.samples import motorcycle

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    """Keep the tests out of the user's cache."""
    os.environ["COSEG_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def _no_finished_masks_are_shared(request, monkeypatch):
    """Tests share features. Finished masks from the cache would answer in place of the code."""
    if "cached_results" not in request.fixturenames:
        monkeypatch.setattr(results, "cache_of_results", lambda _: None)


@pytest.fixture
def cached_results(monkeypatch, tmp_path):
    """Cache finished masks too, in a folder of this test's own."""
    monkeypatch.setenv("COSEG_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def refined(monkeypatch):
    """The indices of the images that get masked."""
    indices, refine = [], refinement.refined
    monkeypatch.setattr(refinement, "refined", lambda c, i: indices.append(i) or refine(c, i))
    return indices


@pytest.fixture(autouse=True)
def _own_folders(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("COSEG_RECOVERY", str(tmp_path_factory.mktemp("recovery")))
    monkeypatch.setenv("COSEG_TRAINED", str(tmp_path_factory.mktemp("trained")))


@pytest.fixture(scope="session")
def photos():
    """Three real photos of a motorcycle, each of another size."""
    group = motorcycle()
    shapes = {0: (200, 296), 2: (235, 205), 4: (180, 268)}
    return [group[index].read(shape) for index, shape in shapes.items()]


@pytest.fixture
def folder(tmp_path, photos):
    """The photos as files."""
    path = tmp_path / "photos"
    path.mkdir()
    for name, photo in zip(("a1", "a2", "a10"), photos, strict=True):
        Image.fromarray(photo).save(path / f"{name}.png")
    return path


@pytest.fixture(scope="session")
def with_stranger():
    """Six photos of a motorcycle, then one of a cat."""
    motorcycles = [member.read(shrunk(member.shape, 50_000)) for member in motorcycle()]
    return [*motorcycles, resize(data.chelsea(), (180, 270))]


@pytest.fixture
def stranger_folder(tmp_path, with_stranger):
    (path := tmp_path / "with stranger").mkdir()
    for number, photo in enumerate(with_stranger):
        Image.fromarray(photo).save(path / f"{number}.png")
    return path


@pytest.fixture
def dataset(tmp_path, discs):
    """The discs as a labelled group, whose masks are of the background: that has to be learned."""
    for folder, arrays in zip(("images", "masks"), (discs[0], np.invert(discs[1])), strict=True):
        (tmp_path / "discs" / folder).mkdir(parents=True)
        for index, array in enumerate(arrays):
            Image.fromarray(array).save(tmp_path / "discs" / folder / f"{index}.png")
    return tmp_path / "discs"


@pytest.fixture
def few_scenes(monkeypatch):
    monkeypatch.setattr("napari_coseg.training.recipes.fusion_dino.FEWEST_SCENES", 1)


@pytest.fixture(scope="session")
def discs():
    """Four images of a red disc on a noisy green field, and their true masks."""
    rng = np.random.default_rng(0)
    y, x = np.mgrid[:120, :160]
    truths = [np.hypot(y - 55 - 4 * i, x - 65 - 10 * i) < 30 for i in range(4)]
    images = [
        np.where(truth[..., None], (210, 50, 40), (70, 130, 80))
        + rng.integers(0, 14, (120, 160, 3))
        for truth in truths
    ]
    return [image.astype(np.uint8) for image in images], truths


@pytest.fixture(scope="session")
def pairs():
    """Four images, each of a red and a white ball on grass, with the masks of both."""
    y, x = np.mgrid[:180, :240]
    grass = resize(data.grass()[:360, :480], (180, 240))[..., None] / 255
    images, reds, whites = [], [], []
    for index, (red_x, white_x) in enumerate([(65, 170), (175, 70), (60, 160), (180, 75)]):
        image = (60, 110, 50) + 50 * np.roll(grass, 40 * index, 1)
        for masks, centre, colour in [(reds, red_x, (225, 40, 30)), (whites, white_x, (245,) * 3)]:
            distance = np.hypot(y - 80 - 8 * index, x - centre)
            masks.append(distance < 36)
            image[masks[-1]] = (1 - 0.3 * (distance[masks[-1], None] / 36) ** 2) * colour
        images.append(image.astype(np.uint8))
    return images, reds, whites


def nuclei_field(seed, shape=(160, 200), count=14, radius=8, shift=0.0):
    """Bright ellipses that do not touch, as floats in 0..1, and their labels."""
    rng, (y, x) = np.random.default_rng(seed), np.indices(shape)
    cells = np.argwhere(np.ones((shape[0] // (4 * radius), shape[1] // (4 * radius) - 1)))
    image, labels = np.zeros(shape), np.zeros(shape, int)
    for number, cell in enumerate(rng.permutation(cells)[:count], 1):
        row, column = (cell + 0.5 + rng.uniform(-0.1, 0.1, 2)) * 4 * radius
        inside = np.hypot((y - row) * rng.uniform(0.9, 1.3), x - column - shift) < radius
        image[inside], labels[inside] = rng.uniform(0.6, 1), number
    return gaussian(image, 0.8), labels


@pytest.fixture(scope="session")
def nuclei():
    """Make a 16-bit camera's image of a `nuclei_field`, and its labels."""

    def make(seed, gain=1.0, **details):
        image, labels = nuclei_field(seed, **details)
        rng = np.random.default_rng([seed, int(1000 * gain)])
        return (400 + rng.poisson(40 + 900 * gain * image)).astype(np.uint16), labels

    return make


@pytest.fixture(scope="session")
def membranes():
    """Five images of a web of dark lines through mottled tissue, and the masks of those lines."""
    rng = np.random.default_rng(0)
    webs = gaussian(rng.normal(size=(5, 160, 160)), (0, 6, 6))
    truths = np.abs(webs) < 0.17 * webs.std()
    mottle = gaussian(rng.normal(0, 70, webs.shape), (0, 1.5, 1.5))
    return (150 + mottle - 70 * gaussian(truths * 1.0, (0, 1, 1))).clip(0, 255).astype(
        np.uint8
    ), truths


@pytest.fixture
def coseg(capsys):
    """Run a command, and return its exit status, output and errors."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stopped:
            main([str(argument) for argument in arguments])
        return (stopped.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def backbone_runs(monkeypatch):
    """A list that grows each time a backbone runs."""
    from napari_coseg.stages import features

    runs, extract = [], features.extract

    def counted(image, **keywords):
        runs.append(keywords)
        return extract(image, **keywords)

    monkeypatch.setattr(features, "extract", counted)
    return runs


@pytest.fixture
def no_models(monkeypatch, tmp_path):
    """Make every download impossible, by naming an empty folder of models."""
    monkeypatch.setenv("COSEG_MODELS", str(tmp_path / "no-models"))
