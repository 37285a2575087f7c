import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from skimage.draw import disk, ellipse
from skimage.measure import regionprops

from napari_coseg import cosegment, stages
from napari_coseg.stages.measurements import Scale


def test_five_spheres_give_five_volumes_though_two_touch_along_z(tmp_path):
    z, y, x = np.indices((26, 128, 160)) * np.reshape([1, 0.25, 0.25], (3, 1, 1, 1))
    centres = [(8, 8, 8), (15.8, 8, 8), (12, 8, 22), (10, 22, 12), (14, 22, 30)]
    inside = np.any([(z - a) ** 2 + (y - b) ** 2 + (x - c) ** 2 < 16 for a, b, c in centres], 0)
    light = ndimage.gaussian_filter(inside * 1.0, (0.6, 1, 1))
    stack = np.random.default_rng(0).poisson(100 + 1000 * light).astype(np.uint16)
    metadata = {"axes": "ZYX", "unit": "um", "spacing": 1}
    tifffile.imwrite(tmp_path / "a.tif", stack, imagej=True, resolution=(4, 4), metadata=metadata)
    volumes = cosegment(tmp_path / "a.tif", instances=True).measurements["volume_um3"]
    assert volumes == pytest.approx([4 / 3 * np.pi * 4**3] * 5, rel=0.1)


def test_two_animals_are_two_objects_and_a_leg_is_none():
    mask = np.zeros((200, 420), bool)
    for middle in (100, 290):
        mask[ellipse(70, middle, 35, 75)] = True
        for leg in (-45, 45):
            mask[90:170, middle + leg : middle + leg + 10] = True
    mask[125:132] = False  # A fence cuts the legs off.
    mask[66:74, 170:220] = True  # The animals touch.
    labels = stages.photo_objects.split(mask)
    assert labels.max() == 2
    assert labels[160, 60] == labels[70, 100] != labels[160, 340]
    np.testing.assert_array_equal(labels > 0, mask)


@given(st.integers(6, 25), st.integers(6, 25), st.floats(0, 3))
def test_measurements_agree_with_scikit_image(height, width, turn):
    labels = np.zeros((70, 70), np.uint32)
    labels[ellipse(35, 35, height, width, rotation=turn)] = 7
    image = np.random.default_rng(height).random((70, 70, 1))
    regions = stages.regions.regions_of({0: lambda: labels})
    (row,) = stages.measurements.measure(regions, {0: lambda: image}, Scale((0.5, 0.5), "um"))
    (known,) = regionprops(labels, image[..., 0], spacing=0.5)
    names = {
        "area_um2": "area",
        "perimeter_um": "perimeter",
        "major_axis_um": "axis_major_length",
        "minor_axis_um": "axis_minor_length",
        "feret_um": "feret_diameter_max",
        "solidity": "solidity",
        "max_c0": "intensity_max",
        "std_c0": "intensity_std",
    }
    assert [row[name] for name in names] == pytest.approx([known[n] for n in names.values()], 0.08)


@given(st.integers(0, 999))
def test_edited_objects_keep_their_numbers_when_the_mask_changes(seed):
    rng, edited = np.random.default_rng(seed), np.zeros((40, 120), np.uint32)
    automatic, numbers = np.zeros_like(edited), rng.permutation(50)[:3] + 1
    for place, number in enumerate(numbers):
        edited[disk((20, 15 + 30 * place), 9)] = number
    for place in range(4):
        automatic[disk((20 + rng.integers(-1, 2), 15 + 30 * place), rng.integers(8, 11))] = (
            place + 1
        )
    kept, new = stages.object_edits.reconcile(edited, automatic)
    np.testing.assert_array_equal(kept, np.append(0, [*numbers, 0])[automatic])
    np.testing.assert_array_equal(new, 4 * (automatic == 4))


def test_filters_and_a_typed_pixel_size(nuclei):
    image, labels = nuclei(0)
    labels[:] = 0
    labels[:10, :10], labels[20:22, 20:22], labels[50:70, 50:70], labels[100:150, 100:150] = (
        1,
        2,
        3,
        4,
    )
    labels[55:60, 55:60] = 0
    values = {"pixel_size": 2, "smallest": 20, "largest": 5000, "drop_border": 1, "fill_holes": 1}
    settings = {f"objects.{name}": value for name, value in values.items()}
    result = cosegment([image], masks=[labels], instances=True, set=settings)
    assert (result.measurements["label"], result.measurements["area_um2"]) == ([3], [1600])
    assert (result.summary["count"], result.summary["covered_percent"]) == ([1], [1.25])


def test_nuclei_seed_cells_under_their_own_numbers_and_channels_have_names(nuclei, tmp_path):
    dna, labels = nuclei(0)
    bodies = ndimage.distance_transform_edt(labels == 0) < 9
    metadata = {"axes": "CYX", "Channel": {"Name": ["DAPI", "actin"]}}
    tifffile.imwrite(
        path := tmp_path / "a.ome.tif", np.uint16([dna, 900 * bodies]), metadata=metadata
    )
    seeds = cosegment(path, channels=0, instances=True).instances[0]
    cells = cosegment(
        path, channels=1, masks=[bodies], instances=True, set={"objects.seed_channel": 0}
    )
    np.testing.assert_array_equal(cells.instances[0][seeds > 0], seeds[seeds > 0])
    np.testing.assert_array_equal(cells.instances[0] > 0, bodies)
    assert set(cells.measurements["name_c0"]) == {"DAPI"}


def test_the_same_masks_give_the_same_objects_in_any_channels(nuclei):
    (first, labels), (second, others) = nuclei(0), nuclei(0, shift=13)
    stack, mask = np.stack([[first, second]]), [(labels > 0) | (others > 0)]
    one, both = (
        cosegment(stack, axes="ICYX", channels=chosen, masks=mask, instances=True).instances[0]
        for chosen in ("0", "0,1")
    )
    np.testing.assert_array_equal(one, both)
