"""gl's tuned shaders against its generic ones. Not a test.

nox -s tests -- tests/benchmarks/bench_shaders.py -n0 -s
"""

from collections import defaultdict
from statistics import geometric_mean

import pytest

from poolcert.backends import load
from poolcert.conformance import Case
from poolcert.conformance.execution.comparison import compare
from poolcert.reference import Pool

SHAPE = (1, 32, 112, 112)
WINDOWS = {
    "k2 s2": Pool(2),
    "k3 s1": Pool(3, 1, 1),
    "k3 s2": Pool(3, 2, 1),
    "k3 s3": Pool(3),
    "k13 s1": Pool(13, 1, 6),
    "whole plane": Pool(SHAPE[2:]),
}


@pytest.fixture(scope="module")
def seconds():
    best = {}
    yield best
    gains = defaultdict(list)
    for (*work, tuned), time in best.items():
        for name in (*work, "all") if tuned and (*work, False) in best else ():
            gains[name].append(best[*work, False] / time)
    print("\nTuned against generic, as a geometric mean:")
    for name, some in sorted(gains.items()):
        print(f"  {name}: {geometric_mean(some):.2f}x")


@pytest.mark.parametrize("tuned", [True, False])
@pytest.mark.parametrize("window", WINDOWS)
@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("op", ["max_pool", "avg_pool", "l2_pool"])
def test_shader(benchmark, seconds, op, dtype, window, tuned):
    case = Case(op, WINDOWS[window], (SHAPE,), dtype, "uniform")
    arrays, method = case.arrays(), getattr(load("gl", tuned=tuned), op)
    benchmark.group = f"{op} {dtype} {window}"

    y = benchmark.pedantic(method, (*arrays, case.p), rounds=5, warmup_rounds=1)

    assert compare(case.expected(arrays), [y]) is None
    seconds[op, dtype, window, tuned] = benchmark.stats.stats.min
