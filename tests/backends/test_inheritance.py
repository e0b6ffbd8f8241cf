"""An adapter has what it inherits from one of poolcert's backends, unless it sets that aside."""

import pytest

from poolcert import reference
from poolcert.backends import Backend, OnnxBackend
from poolcert.backends.discovery import LoadError
from poolcert.backends.numpy_backend import NumpyBackend
from poolcert.conformance.planning.declaration import declaration_of

ADD = staticmethod(reference.broadcast_add)


def declared(base, **members):
    return declaration_of(type("Mine", (base,), members))


@pytest.mark.parametrize(("base", "ops"), [(OnnxBackend, 49), (NumpyBackend, 103)])
def test_a_subclass_inherits_all_ops_and_validation(base, ops):
    assert (len(declared(base).ops), declared(base).validates) == (ops, base.validates)


def test_a_subclass_can_leave_out_what_it_inherits():
    assert "broadcast_add" not in declared(OnnxBackend, broadcast_add=None).ops
    assert not declared(NumpyBackend, validates=False).validates


def test_a_method_that_is_named_almost_like_an_op_needs_an_underscore():
    assert declared(Backend, avg_pool=ADD, _sum_pool2d=ADD).ops == ("avg_pool",)
    with pytest.raises(LoadError, match="did you mean 'sum_pool'"):
        declared(Backend, avg_pool=ADD, sum_pool2d=ADD)
