"""Each reported fault is wrong on its witness and right on an ordinary call, without the suite."""

import re

import numpy as np
import pytest
from catalogue import CORRECT, FAULTS
from catalogue.reported import REPORTED
from catalogue.reported.witnesses import WITNESSES as FIRST_WITNESSES
from catalogue.reported_later import REPORTED_LATER
from catalogue.reported_later.witnesses import WITNESSES as LATER_WITNESSES
from catalogue.reported_third import REPORTED_THIRD, variants
from catalogue.reported_third.witnesses import FLOAT_QUOTIENT
from catalogue.reported_third.witnesses import WITNESSES as THIRD_WITNESSES

from poolcert import reference

WITNESSES = FIRST_WITNESSES | LATER_WITNESSES | THIRD_WITNESSES
VARIANTS = [name for name, entry in CORRECT.items() if entry.__module__ == variants.__name__]


def refuses(backend, call):
    try:
        getattr(backend, call.op)(*call.arrays(), call.p)
    except (RuntimeError, ValueError):
        return True
    return False


def agree(a, b, tolerance):
    if (a.shape, a.dtype) != (b.shape, b.dtype):
        return False
    if a.dtype.kind in "biu":
        return np.array_equal(a, b)
    return np.allclose(a.astype(float), b.astype(float), tolerance, 0, equal_nan=True)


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
    return all(agree(a, b, tolerance) for a, b in pairs)


def reports(names):
    return {re.search(r"[\w.-]+/[\w.-]+#\d+", FAULTS[name].__doc__)[0] for name in names}


def test_every_fault_has_a_witness_and_a_report_of_its_own():
    assert sorted(REPORTED + REPORTED_LATER + REPORTED_THIRD) == sorted(WITNESSES)
    assert len(reports(WITNESSES)) == len(WITNESSES) == 114


@pytest.mark.parametrize("name", WITNESSES)
def test_fault_is_wrong_on_its_witness(name):
    backend, witness = FAULTS[name](), WITNESSES[name]
    assert witness.before is None or is_right(backend, witness.before)
    assert not is_right(backend, witness.call)


@pytest.mark.parametrize("name", WITNESSES)
def test_fault_is_right_on_an_ordinary_call(name):
    assert is_right(FAULTS[name](), WITNESSES[name].ordinary)


@pytest.mark.parametrize("name", VARIANTS)
def test_right_kernel_is_right_on_the_witnesses(name):
    backend = CORRECT[name]()
    calls = [call for each in THIRD_WITNESSES.values() for call in (each.call, each.ordinary)]
    calls.append(FLOAT_QUOTIENT)
    served = [
        call
        for call in calls
        if call.op in vars(type(backend))
        and call.arrays()[0].dtype.name in backend.dtypes
        and all(x.flags.c_contiguous for x in call.arrays())
    ]
    assert served
    assert [call for call in served if not is_right(backend, call)] == []
