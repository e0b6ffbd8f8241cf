"""What is particular to the numba backend. The suite itself certifies its answers."""

import itertools
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest

from poolcert import reference
from poolcert.conformance import check
from poolcert.conformance.execution.guarded_memory import Arena
from poolcert.conformance.execution.judge import judge
from poolcert.conformance.ops.case import Case
from poolcert.reference import InvalidParameter, Pool, QuantizedPool

pytest.importorskip("numba")

from poolcert.backends.numba_backend import NumbaBackend, blocks, folding, reductions, winners
from poolcert.backends.numba_backend.frame import Frame
from poolcert.backends.numba_backend.tables import WINDOW

BACKEND = NumbaBackend()
PROFILES = ["canonical", "acl", "mshadow"]
POOLS = ["avg_pool", "max_pool", "l2_pool", "lp_pool"]

FORWARD = ["avg_pool", "max_pool"]
MAXIMA = ["max_pool", "max_pool_indices", "max_pool_backward"]
# The ops that each tuned path takes, with a window and a shape that suit it.
TUNED = [
    (FORWARD, Pool(2), (2, 3, 9, 37)),
    (FORWARD, Pool(2, pads=1, ceil_mode=True, count_include_pad=False), (2, 3, 9, 16)),
    (FORWARD, Pool(3, 2, 1), (2, 3, 8, 32)),
    (FORWARD, Pool(3, 2, ((-1, 3), (-2, 1)), dilation=(2, 1)), (1, 2, 12, 21)),
    ([*FORWARD, "avg_pool_backward"], Pool(3, 1, 1), (2, 3, 6, 17)),
    ([*MAXIMA, "avg_pool", "avg_pool_backward"], Pool(3, 2, 1, layout="BHWC"), (2, 7, 8, 45)),
    ([*MAXIMA, "avg_pool"], Pool(2, 3, 3, 2, layout="BWHC"), (2, 7, 8, 32)),
    (MAXIMA, Pool(7, 1, 3, layout="BHWC"), (2, 17, 16, 70)),
    (MAXIMA, Pool((2, 2, 9), (2, 1, 1), (0, 0, 4), layout="BDHWC"), (1, 4, 3, 20, 33)),
    (MAXIMA, Pool(9, 1, 4), (2, 40, 12, 11)),
    (FORWARD, Pool(5, 3, 2, count_include_pad=False), (3, 15, 17, 14)),
    (FORWARD, Pool((2, 1, 4), (1, 2, 1), 3, 2, layout="BCDHW"), (1, 33, 3, 4, 5)),
    (FORWARD, Pool(7, 2, layout="BCW"), (4, 8, 11)),
    ([*MAXIMA, "avg_pool"], Pool((7, 11)), (2, 19, 7, 11)),
    ([*MAXIMA, "avg_pool"], Pool(34, pads=1, layout="BCW"), (2, 3, 32)),
]
TUNED_CASES = [(op, p, shape) for ops, p, shape in TUNED for op in ops]


def test_views_layouts_and_narrow_floats_compile_nothing_new():
    x = np.arange(48, dtype=np.float32).reshape(2, 2, 3, 4)
    BACKEND.max_pool(x, Pool(1))
    signatures = folding.fold.signatures

    views = [x[..., ::-1], x.T, np.broadcast_to(x, x.shape), x[:1, :1, :1, :1], x[:0]]
    for cells in [*views, x.astype(np.float16), x.astype(ml_dtypes.bfloat16)]:
        for layout in ("BCHW", "BHWC", "BWHC"):
            p = Pool(2, pads=1, layout=layout)
            assert np.array_equal(BACKEND.max_pool(cells, p), reference.max_pool(cells, p))
    assert folding.fold.signatures == signatures


def test_inputs_stay_writable():
    x = np.ones((1, 1, 2, 2), np.float32)
    BACKEND.avg_pool(x, Pool(2))
    assert x.flags.writeable


@pytest.mark.parametrize("op", POOLS)
def test_a_dy_of_the_wrong_shape_is_refused(op):
    x, dy = np.ones((1, 1, 4, 6), np.float32), np.ones((1, 1, 3, 2), np.float32)
    with pytest.raises(InvalidParameter, match=r"dy\.shape"):
        getattr(BACKEND, f"{op}_backward")(x, dy, Pool(2))


def test_an_average_of_integers_is_refused():
    with pytest.raises(InvalidParameter, match=r"x\.dtype"):
        BACKEND.avg_pool(np.ones((1, 1, 2, 2), np.int32), Pool(2))


@pytest.mark.parametrize("layout", ["BCHW", "BHWC", "BWHC"])
def test_a_tie_goes_to_the_first_row_although_columns_are_searched_last(layout):
    plane = np.array([[[[0, 1], [1, 0]]]], np.float32)
    x = plane.transpose(["BCHW".index(letter) for letter in layout])
    assert BACKEND.max_pool_indices(x, Pool(2, layout=layout)).item() == 1


def test_kernels_take_uneven_windows_along_any_axis():
    x = np.arange(10, dtype=np.float32).reshape(1, 5, 2)
    frame = Frame(x.shape, (1,), [np.array([(0, 2, 1, 2), (1, 3, 1, 3), (3, 2, 1, 2)], WINDOW)])
    y = np.empty(frame.output_shape, np.float32)
    cells = frame.read(x, np.float32)
    frame.fill(y, np.float32, reductions.mean_windows, cells, frame.tables)
    assert y.tolist() == [[[1, 2], [4, 5], [7, 8]]]


def test_the_environment_names_the_compiler_and_the_processor():
    assert {"numba", "llvmlite", "device"} <= BACKEND.environment().keys()


@pytest.mark.parametrize("ties", ["last", "split"])
def test_a_tie_rule_that_is_not_implemented_is_refused(ties):
    x, p = np.ones((1, 1, 2, 2), np.float32), Pool(2, profile=reference.Profile(ties=ties))
    with pytest.raises(InvalidParameter, match=f"profile.ties.*{ties}"):
        BACKEND.max_pool_indices(x, p)
    with pytest.raises(InvalidParameter, match=f"profile.ties.*{ties}"):
        BACKEND.max_pool_backward(x, x[:, :, :1, :1], p)


@pytest.mark.parametrize("index", [-2, 4])
def test_an_index_outside_the_plane_is_refused(index):
    x, indices = np.ones((1, 1, 1, 1), np.float32), np.full((1, 1, 1, 1), index)
    with pytest.raises(InvalidParameter, match="indices"):
        BACKEND.max_unpool(x, indices, reference.Unpool(2))
    with pytest.raises(InvalidParameter, match="indices"):
        BACKEND.max_unpool_backward(x, indices, np.ones((1, 1, 2, 2)), reference.Unpool(2))


@pytest.mark.parametrize("block", [1, 40, 700])
@pytest.mark.parametrize("op", ["avg_pool", "max_pool", "max_pool_indices"])
def test_small_blocks_give_the_same_answers(monkeypatch, block, op):
    """Few of the suite's cases are larger than one block."""
    monkeypatch.setattr(blocks, "BLOCK", block)
    windows = [(3, 2, 1, 1), (2, 3, 0, 1), (2, 1, 4, 2), (7, 1, 3, 1), (3, 2, -1, 2)]
    shapes = {
        "BCHW": (1, 9, 11, 12),
        "BHWC": (2, 11, 12, 3),
        "BWHC": (2, 11, 12, 33),
        "BCDHW": (1, 2, 8, 7, 9),
    }
    ops = [name for name in (op, f"{op}_backward") if hasattr(BACKEND, name)]
    arena = Arena(guard_pages=False)
    for name, window, layout, profile in itertools.product(ops, windows, shapes, PROFILES):
        p = Pool(*window, layout=layout, profile=profile)
        for pattern in ("ties", "nan"):
            case = Case(name, p, (shapes[layout],), "float32", pattern)
            assert judge(BACKEND, case, arena).failure is None, case


@pytest.mark.parametrize(("op", "p", "shape"), TUNED_CASES)
def test_tuned_paths_need_no_general_pass_and_stay_inside_their_arrays(monkeypatch, op, p, shape):
    monkeypatch.delattr(reductions, "fold")
    monkeypatch.delattr(winners, "fold")
    arena = Arena(guard_pages=True)
    for pattern, seed in itertools.product(("uniform", "negative", "ties", "neg_inf"), range(4)):
        case = Case(op, p, (shape,), "float32", pattern, seed)
        assert judge(BACKEND, case, arena).failure is None, case


@pytest.mark.parametrize(("p", "shape"), [(p, shape) for _, p, shape in TUNED])
def test_tuned_paths_notice_a_single_nan_anywhere(p, shape):
    size = int(np.prod(shape))
    for position in {*range(0, size, size // 150), size - 1}:
        x = np.zeros(shape, np.float32)
        x.flat[position] = np.nan
        assert np.array_equal(BACKEND.max_pool(x, p), reference.max_pool(x, p), equal_nan=True)
        assert np.array_equal(BACKEND.max_pool_indices(x, p), reference.max_pool_indices(x, p))


def test_importing_the_backend_does_not_load_ml_dtypes():
    script = "import sys, poolcert.backends.numba_backend; sys.exit('ml_dtypes' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
@pytest.mark.parametrize("op", ["quantized_avg_pool", "quantized_max_pool"])
@pytest.mark.parametrize("lanes", [32, 45, 77])
def test_bytes_with_many_lanes_are_exact(op, dtype, lanes):
    windows = [(2,), (3, 2, 1), (2, 3, 3, 2), ((31, 33), 1, 1)]
    units = [
        {},
        {"zero_point": 7, "clamp": (7, 90)},
        {"zero_point": 127, "count_include_pad": False},
    ]
    for window, more, pattern in itertools.product(windows, units, ["uniform", "ties", "large"]):
        p = QuantizedPool(*window, **more, layout="BHWC")
        check(BACKEND, Case(op, p, ((1, 31, 33, lanes),), dtype, pattern))


@pytest.mark.parametrize("op", ["broadcast_add", "broadcast_mul", "broadcast_div"])
@pytest.mark.parametrize("shapes", ["2x3x45+3x1", "2x1x70+2x3x1", "33+scalar", "2x3x4x64+2x1x1x64"])
def test_broadcasts_with_long_runs(op, shapes):
    for name, dtype in itertools.product([op, f"{op}_backward"], ["float32", "float16"]):
        check(BACKEND, f"{name}/{dtype}/{shapes}/uniform.0")
