"""The reductions and broadcasts against numpy and torch, which `--like` calls as a user's code."""

import numpy as np
import pytest

from poolcert.backends.spellings import BROADCASTS, REDUCTIONS
from poolcert.conformance import certify

SHORT = {"level": "quick", "max_cases": 80, "jobs": 0, "no_coverage": True}
SPELLINGS = [*BROADCASTS.values(), *REDUCTIONS.values()]


def first_names(library):
    return [name for one in SPELLINGS for name in getattr(one, library).split()[:1]]


@pytest.mark.parametrize("name", [name for name in first_names("numpy") if name != "where"])
def test_numpy_agrees(name):
    real = getattr(np, name)

    def binary(a, b):
        return real(a, b)

    def reducing(x, axis=None, keepdims=False):
        return real(x, axis=axis, keepdims=keepdims)

    function = binary if isinstance(real, np.ufunc) else reducing
    result = certify(function, like=f"numpy.{name}", **SHORT)
    assert (result.verdict, result.findings) == ("certified", [])


@pytest.mark.slow
@pytest.mark.needs("torch")
@pytest.mark.parametrize("name", ["sum", "mean", "amax", "argmax", "max", "min"])
def test_torch_agrees_on_reductions(name):
    import torch

    def reducing(x, dim, keepdim=False):
        return getattr(torch, name)(x, dim, keepdim)

    result = certify(reducing, like=f"torch.{name}", **SHORT)
    assert (result.verdict, result.findings) == ("certified", [])


def test_a_reduction_without_an_axis_is_read_by_its_shape():
    def row_sums(x):
        return x.sum(-1)

    def without_the_last(x):
        return x[..., :-1].sum(-1)

    assert certify(row_sums, like="numpy.sum", **SHORT).verdict == "certified"
    assert certify(without_the_last, like="numpy.sum", **SHORT).findings[0].kind == "value"
