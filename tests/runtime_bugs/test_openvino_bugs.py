"""Each of OpenVINO's known deviations, from a direct call. A test fails once it is gone."""

import ctypes
import mmap
import multiprocessing
import signal
from math import inf, nan

import numpy as np
import pytest
from direct_onnx import LOWEST, caller, integers, model_of, plane

openvino = pytest.importorskip("openvino")

ONE = np.ones(1, np.float32)


@caller
def call(model, feeds):
    core = openvino.Core()
    network = core.read_model(model.SerializeToString())
    return core.compile_model(network, "CPU", {"EXECUTION_MODE_HINT": "ACCURACY"})(feeds).to_tuple()


def test_ceil_mode_counts_the_overhang_of_a_padded_input():
    window = {"kernel_shape": [2], "strides": [2], "ceil_mode": 1, "count_include_pad": 1}
    got = call("AveragePool", plane([1, 2]), pads=[1, 0], **window)
    assert got == [0.5, 1]  # poolcert: [0.5, 2]


def test_lp_pool_scales_up_a_window_that_overhangs():
    got = call("LpPool", plane([1, 2, 3]), kernel_shape=[2], strides=[2], ceil_mode=1, p=1)
    assert got == [3, 6]  # right: [3, 3]


def test_ceil_mode_keeps_a_window_that_starts_past_the_input():
    got = call("MaxPool", plane([1, 2]), kernel_shape=[1], strides=[2], ceil_mode=1)
    assert len(got) == 2  # right: [1]


def test_a_maximum_starts_at_the_lowest_finite_value():
    assert call("MaxPool", plane([-inf]), kernel_shape=[1]) == [LOWEST]  # right: -inf
    assert call("GlobalMaxPool", plane([-inf])) == [LOWEST]


def test_with_a_nan_the_maximum_is_neither_nan_nor_the_largest_other_cell():
    assert call("MaxPool", plane([nan]), kernel_shape=[1]) == [LOWEST]  # poolcert: NaN
    assert call("GlobalMaxPool", plane([2, 1, nan, 1])) == [1]  # poolcert: NaN or 2


@pytest.mark.parametrize("value", [-inf, nan])
def test_a_window_with_no_cell_above_the_lowest_value_gets_the_index_0(value):
    got = call("MaxPool", plane([1, value]), kernel_shape=[1], outputs=("y", "indices"))
    assert got == [0, 0]  # right: [0, 1]


def test_expand_does_not_stretch_to_size_0():
    assert call("Expand", ONE, integers(0)) == [1]  # right: []


def test_scatter_elements_does_not_load_with_no_indices():
    with pytest.raises(RuntimeError, match="Indices rank and data rank"):
        call("ScatterElements", ONE, integers(), ONE[:0], reduction="add")  # right: [1]


def gather_with_no_indices():
    call("Gather", ONE, fed=integers())


def compress_with_no_true():
    call("Compress", ONE, np.array([False]), axis=0)


def test_expand_gives_a_scalar_an_axis():
    x, core = np.ones((), np.float32), openvino.Core()
    network = core.read_model(model_of("Expand", {"x": x}, [integers()]).SerializeToString())
    assert core.compile_model(network, "CPU")([x])[0].shape == (1,)  # right: ()


def expand_an_empty_input():
    call("Expand", ONE[:0], integers(0))


def page_between_guards():
    pages = np.frombuffer(mmap.mmap(-1, 3 * mmap.PAGESIZE), np.int8).reshape(3, -1)
    for guard in pages[::2]:
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(guard.ctypes.data), guard.size, 0) == 0
    return pages[1]


def gather_the_last_byte_of_a_page():
    call("Gather", page_between_guards()[-1:], fed=integers(0))


def transpose_nothing_at_the_end_of_a_page():
    end = np.ndarray((1, 0), np.float32, page_between_guards(), mmap.PAGESIZE)
    call("Transpose", end, perm=[1, 0])


def test_the_transpose_of_an_empty_input_has_an_element():
    assert len(call("Transpose", np.ones((1, 0, 1), np.float16), perm=[1, 0, 2])) == 1  # right: 0


def pool_the_first_bytes_of_a_page():
    call("MaxPool", page_between_guards()[None, None, :36], kernel_shape=[1])


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        (gather_with_no_indices, signal.SIGFPE),
        (compress_with_no_true, signal.SIGFPE),
        (expand_an_empty_input, signal.SIGFPE),
        (gather_the_last_byte_of_a_page, signal.SIGSEGV),
        (transpose_nothing_at_the_end_of_a_page, signal.SIGSEGV),
        (pool_the_first_bytes_of_a_page, signal.SIGSEGV),
    ],
)
def test_the_process_dies(target, cause, monkeypatch):
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "AVX2")  # which MaxPool's stray read needs
    process = multiprocessing.get_context("spawn").Process(target=target)
    process.start()
    process.join()
    assert process.exitcode == -cause


@pytest.mark.parametrize("op_type", ["ReduceSum", "ReduceMax", "ReduceMin"])
def test_a_reduction_rounds_int32_as_if_to_float32(op_type):
    assert call(op_type, np.int32([2**24 + 1])) == [2**24]  # right: 2**24 + 1


def test_mod_rounds_int32_as_if_to_float32():
    assert call("Mod", np.int32([526889018]), fed=np.int32([3])) == [0]  # right: 2


def test_the_fmod_of_floats_is_not_exact():
    divisor = np.float32([0.15953316])
    assert call("Mod", ONE, fed=divisor, fmod=1) != np.fmod(ONE, divisor).tolist()


def test_the_fmod_of_a_number_and_an_infinity_is_nan():
    assert np.isnan(call("Mod", ONE, fed=np.float32([inf]), fmod=1)).all()  # right: 1


def test_a_reduction_starts_at_the_largest_finite_value():
    assert call("ReduceMax", np.float32([-inf])) == [LOWEST]  # right: -inf
    assert call("ReduceMin", np.float32([inf])) == [-LOWEST]  # right: inf


def test_with_a_nan_a_reduction_gives_neither_nan_nor_the_winner_of_the_other_cells():
    assert call("ReduceMin", np.float32([1, nan, 3])) == [3]  # poolcert: NaN or 1
    assert call("ReduceMax", np.float32([1, 2, nan, 1])) == [1]  # poolcert: NaN or 2


def test_a_box_without_area_gives_nan():
    box = np.float32([[1, 0, 2, 0]])
    aligned = {"coordinate_transformation_mode": "half_pixel", "sampling_ratio": 0}
    assert np.isnan(
        call("RoiAlign", plane([[1]]), box, integers(0), **aligned)
    ).all()  # poolcert: 0
