"""The reference judges a real layer within a small multiple of the input's memory."""

import tracemalloc

import pytest
from support.pool_samples import REAL_LAYERS

from poolcert.backends import load
from poolcert.conformance import Case
from poolcert.conformance.execution.comparison import compare
from poolcert.conformance.ops import OPS


@pytest.mark.parametrize("case_id", REAL_LAYERS)
def test_a_real_layer(case_id):
    case = Case.from_id(case_id)
    arrays = case.arrays()
    got = OPS[case.op].call(getattr(load("numpy"), case.op), arrays, case.p)

    tracemalloc.start()
    try:
        failure = compare(case.expected(arrays), [got])
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()

    assert failure is None
    assert peak < 6 * arrays[0].nbytes
