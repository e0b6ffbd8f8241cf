"""The shrinker alone, with a predicate in place of a kernel."""

import numpy as np
import pytest

from poolcert.conformance import Case
from poolcert.conformance.planning.declaration import everything
from poolcert.conformance.planning.shrink import cost, shrink

START = Case.from_id(
    "avg_pool/float16/3x9x7x40/nan.5/kernel=3,4/stride=2,3/pads=1/ceil_mode=true/layout=BHWC"
)


def shrunk(fails, steps=400, **limits):
    """The result, and the cases that were run."""
    tried = []

    def first_failing(cases):
        return next((case for case in cases if tried.append(case) or fails(case)), None)

    return shrink(START, everything(["canonical"]), first_failing, steps, **limits), tried


def test_what_always_fails_shrinks_to_one_plain_cell():
    case, _ = shrunk(lambda case: True)

    assert (case.size, case.dtype, case.values, case.p.ceil_mode) == (1, "float32", ((1,),), False)


@pytest.mark.parametrize("least", [2, 17, 33])
def test_it_stops_at_a_threshold(least):
    case, _ = shrunk(lambda case: case.knobs()["channels"] >= least)

    assert case.size == case.knobs()["channels"] == least


def test_sizes_that_must_move_together_do():
    case, _ = shrunk(lambda case: max(case.p.kernel) >= 3 and "short_input" not in case.traits)

    assert max(case.p.kernel) == 3
    assert case.size <= 3


def test_the_value_that_matters_is_kept():
    case, _ = shrunk(lambda case: np.isnan(case.arrays()[0]).any())

    assert case.size == 1
    assert np.isnan(case.values[0][0])


def test_it_keeps_to_its_steps_and_its_calls():
    _, tried = shrunk(lambda case: True, steps=1)
    assert len(tried) == 1

    case, tried = shrunk(lambda case: False, calls=50)
    assert case is START
    assert 0 < cost(tried) < 60
