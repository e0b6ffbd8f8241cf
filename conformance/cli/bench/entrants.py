"""The entrants of the benchmark: the things that are timed. `peers.py` has the runtimes.

Each does all that it can in advance, and leaves one call to be timed. A `Work` is one layer in one
layout and direction.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ....backends import Backend, Unsupported
from ....reference import Profile
from ....reference.arrays import Array
from ....reports.benchmark import Role
from ...ops.case import Case
from ...ops.table import OPS
from .layers import Work

Call = Callable[[], Any]


class Entrant:
    """One column of the benchmark. Its `profile` is the conventions that its answers follow."""

    name: str
    role: Role
    profile: str | Profile = "canonical"

    def enters(self, work: Work) -> bool:
        """Return whether this entrant takes part in timing this work."""
        return True

    def prepare(self, work: Work, case: Case, arrays: Sequence[Array]) -> Call:
        """Return the call to time. Raises Unsupported to decline the case."""
        raise NotImplementedError

    def answer(self, work: Work, returned: Any) -> list[Array]:
        """Convert what the call returned into arrays, to compare with the reference."""
        several = isinstance(returned, tuple | list)
        return list(map(np.asarray, returned if several else [returned]))

    def environment(self) -> dict[str, str]:
        """Return the versions and devices to list beside the timings."""
        return {}


class BackendEntrant(Entrant):
    """A user's backend or a built-in one, timed through its ops' methods."""

    role = "backend"

    def __init__(self, name: str, backend: Backend) -> None:
        self.name = name
        self.backend = backend
        self.profile = backend.profiles[0]

    def enters(self, work: Work) -> bool:
        backend = self.backend
        case = work.case(self.profile)
        declared = case.dtype in backend.dtypes and case.layout in (None, *backend.layouts)
        return declared and hasattr(backend, case.op)

    def prepare(self, work: Work, case: Case, arrays: Sequence[Array]) -> Call:
        if not self.backend.supports(case.op, case.p, case.shapes, case.dtype):
            raise Unsupported("outside its scope")
        call = partial(OPS[case.op].call, getattr(self.backend, case.op), arrays, case.p)
        if not work.with_forward:
            return call
        if not (forward := getattr(self.backend, work.layer.op, None)):
            raise Unsupported(f"it has no {work.layer.op}, which is timed with it")
        return lambda: (forward(arrays[0], case.p), call())[1]

    def environment(self) -> dict[str, str]:
        return self.backend.environment()


class Copy(Entrant):
    """A plain copy, which shows the speed of memory.

    It reads and writes, in all, as many bytes as the layer's inputs and output hold.
    """

    name = "copy"
    role = "copy"

    def prepare(self, work: Work, case: Case, arrays: Sequence[Array]) -> Call:
        source = np.ones(sum(map(math.prod, (*case.shapes, case.output_shape))) // 2, case.dtype)
        return partial(np.copyto, np.empty_like(source), source)
