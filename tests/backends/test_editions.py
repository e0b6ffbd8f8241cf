"""An adapter gets no op that came after it was written, unless it asks."""

import pytest

from poolcert import reference
from poolcert.backends import Backend, OnnxBackend
from poolcert.backends.discovery import LoadError
from poolcert.backends.numpy_backend import NumpyBackend
from poolcert.conformance.planning.declaration import declaration_of

ADD = staticmethod(reference.broadcast_add)


def declared(base, **members):
    return declaration_of(type("Mine", (base,), members))


@pytest.mark.parametrize(("base", "then", "now"), [(OnnxBackend, 19, 30), (NumpyBackend, 45, 71)])
def test_what_a_subclass_inherits(base, then, now):
    assert (len(declared(base).ops), declared(base).validates) == (then, False)
    assert len(declared(base, edition=2).ops) == len(declaration_of(base).ops) == now
    assert declared(base, edition=2).validates == base.validates


def test_its_own_methods_always_count():
    assert declared(OnnxBackend, broadcast_add=ADD).ops[-1] == "broadcast_add"
    assert declared(NumpyBackend, validates=True).validates


@pytest.mark.parametrize("helper", ["pad_axis", "sum_pool2d", "broadcastadd"])
def test_a_helper_may_be_named_like_a_newer_op(helper):
    assert declared(Backend, avg_pool=ADD, **{helper: ADD}).ops == ("avg_pool",)
    with pytest.raises(LoadError, match="did you mean"):
        declared(Backend, broadcast_sub=ADD, **{helper.replace("axis", "axe"): ADD})
