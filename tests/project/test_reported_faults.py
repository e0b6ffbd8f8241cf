"""Each reported fault is wrong on its witness and right on an ordinary call, without the suite."""

import re

import numpy as np
import pytest
from catalogue import FAULTS
from catalogue.reported import REPORTED
from catalogue.reported.witnesses import WITNESSES as FIRST_WITNESSES
from catalogue.reported_later import REPORTED_LATER
from catalogue.reported_later.witnesses import WITNESSES as LATER_WITNESSES

from poolcert import reference

WITNESSES = FIRST_WITNESSES | LATER_WITNESSES


def refuses(backend, call):
    try:
        getattr(backend, call.op)(*call.arrays(), call.p)
    except (RuntimeError, ValueError):
        return True
    return False


def is_right(backend, call):
    arrays = call.arrays()
    inputs = arrays[0] if isinstance(arrays[0], list) else arrays
    forward = inputs[:-1] if call.op.endswith("_backward") else inputs
    dtype = inputs[call.op == "broadcast_where"].dtype.name
    assert dtype in backend.dtypes
    assert getattr(call.p, "layout", backend.layouts[0]) in backend.layouts
    assert backend.strided or all(x.flags.c_contiguous for x in inputs)
    assert backend.supports(call.op, call.p, tuple(x.shape for x in forward), dtype)

    try:
        expected = getattr(reference, call.op)(*arrays, call.p)
    except reference.InvalidParameter:
        assert backend.validates
        return refuses(backend, call)
    try:
        got = getattr(backend, call.op)(*arrays, call.p)
    except RuntimeError:
        return False
    pairs = zip(got, expected, strict=True) if isinstance(got, tuple) else [(got, expected)]
    tolerance = 2**-7 if dtype == "bfloat16" else 1e-5
    return all(
        (a.shape, a.dtype) == (b.shape, b.dtype)
        and np.allclose(a.astype(float), b.astype(float), tolerance, 0)
        for a, b in pairs
    )


def reports(names):
    return {re.search(r"[\w.-]+/[\w.-]+#\d+", FAULTS[name].__doc__)[0] for name in names}


def test_every_fault_has_a_witness_and_a_report_of_its_own():
    assert sorted(REPORTED + REPORTED_LATER) == sorted(WITNESSES)
    assert len(reports(WITNESSES)) == len(WITNESSES) == 70


@pytest.mark.parametrize("name", WITNESSES)
def test_fault_is_wrong_on_its_witness(name):
    backend, witness = FAULTS[name](), WITNESSES[name]
    assert witness.before is None or is_right(backend, witness.before)
    assert not is_right(backend, witness.call)


@pytest.mark.parametrize("name", WITNESSES)
def test_fault_is_right_on_an_ordinary_call(name):
    assert is_right(FAULTS[name](), WITNESSES[name].ordinary)
