"""Each of jax's known deviations, from a direct call. A test fails once it is gone."""

import multiprocessing
import signal

import numpy as np
import pytest

jax = pytest.importorskip("jax")


def gradient_of_max(x, kernel, pads):
    def total(x):
        return jax.lax.reduce_window(x, -np.inf, jax.lax.max, [kernel], [1], [pads]).sum()

    return jax.grad(total)(np.array(x, np.float32)).tolist()


@pytest.mark.parametrize(
    ("dtype", "nan"), [("float32", np.nan), ("float16", -np.nan), ("bfloat16", -np.nan)]
)
def test_from_4096_elements_on_a_maximum_loses_nan(dtype, nan):
    def maxima(size):
        x, start = np.full(size, nan).astype(dtype), np.array(-np.inf, dtype)
        y = jax.lax.reduce_window(x, start, jax.lax.max, [2], [2], "VALID")
        return np.asarray(y, np.float32)

    assert np.isnan(maxima(4094)).all()
    assert np.isneginf(maxima(4096)).all()  # right: NaN


def test_padding_takes_the_gradient_of_a_real_neg_inf():
    assert gradient_of_max([-np.inf], 2, (0, 1)) == [1]
    assert gradient_of_max([-np.inf], 2, (1, 0)) == [0]  # poolcert: [1]


def test_the_gradient_of_a_maximum_raises_on_a_negative_pad():
    x = np.array([1, 2, 3], np.float32)
    assert jax.lax.reduce_window(x, -np.inf, jax.lax.max, [2], [1], [(-1, 0)]).tolist() == [3]
    with pytest.raises(TypeError, match="start_indices must have every element be nonnegative"):
        gradient_of_max(x, 2, (-1, 0))  # poolcert: [0, 0, 1]


def crop_with_a_window_of_one_cell():
    jax.lax.reduce_window(np.array([1, 2], np.float32), 0.0, jax.lax.add, [1], [1], [(-1, 0)])


def test_a_window_of_one_cell_that_only_crops_kills_the_process():
    process = multiprocessing.get_context("spawn").Process(target=crop_with_a_window_of_one_cell)
    process.start()
    process.join()
    assert process.exitcode == -signal.SIGABRT


@pytest.mark.parametrize(("name", "start"), [("max", -np.inf), ("min", np.inf)])
def test_from_4096_elements_on_a_reduction_loses_nan(name, start):
    def winners(rows):
        return np.asarray(getattr(jax.numpy, name)(np.full((rows, 2), np.nan, np.float32), 1))

    assert np.isnan(winners(1024)).all()
    assert (winners(2048) == start).all()  # right: NaN
