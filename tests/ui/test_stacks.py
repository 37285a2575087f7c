from copy import deepcopy

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import basic_indices, integer_array_indices

from napari_coseg.arrays import Packed
from napari_coseg.images.group import from_arrays
from napari_coseg.ui.layers.stacks import MapStack, PhotoStack

SHAPE = (2, 3, 4, 5)
keys = basic_indices(SHAPE) | integer_array_indices(SHAPE)


def blank():
    stack = MapStack(from_arrays(np.zeros((6, 4, 5))), (2, 3), np.uint8)
    stack._most_open = 2
    return stack


@given(st.lists(st.tuples(keys, st.integers(0, 9)), max_size=5), keys)
def test_a_stack_is_indexed_like_an_array(writes, read):
    stack, array = blank(), np.zeros(SHAPE, np.uint8)
    for key, value in writes:
        stack[key] = array[key] = value
    np.testing.assert_array_equal(stack[read], array[read])
    np.testing.assert_array_equal(deepcopy(stack), array)


@given(st.integers(0, 999))
def test_paint_outlasts_any_results(seed):
    rng, stack = np.random.default_rng(seed), blank()
    stack.put(0, Packed.of(np.ones((4, 5), np.uint8)))
    erased = rng.random((4, 5)) < 0.3
    stack[0, 0][erased] = 0
    for _ in range(3):
        stack.put(0, Packed.of(result := rng.integers(0, 2, (4, 5), np.uint8)))
        np.testing.assert_array_equal(stack[0, 0], result * ~erased)


def test_photos_are_padded_for_display_only(photos):
    stack = PhotoStack(from_arrays(photos), (3,))
    assert stack.shape == (3, 235, 296, 3)
    np.testing.assert_array_equal(stack[1, :, :205], photos[1])
    assert not stack[1, :, 205:].any()
    assert stack.group[1].shape == (235, 205)
