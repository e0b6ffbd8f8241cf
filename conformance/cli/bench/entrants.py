"""What is timed. Each entrant does all that it can in advance, and leaves one call."""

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
    name: str
    role: Role
    profile: str | Profile = "canonical"

    def enters(self, work: Work) -> bool:
        return True

    def prepare(self, work: Work, case: Case, arrays: Sequence[Array]) -> Call:
        raise NotImplementedError

    def answer(self, work: Work, returned: Any) -> list[Array]:
        """What the call returned, as the judge takes it."""
        several = isinstance(returned, tuple | list)
        return list(map(np.asarray, returned if several else [returned]))

    def environment(self) -> dict[str, str]:
        return {}


class BackendEntrant(Entrant):
    role = "backend"

    def __init__(self, name: str, backend: Backend) -> None:
        self.name, self.backend = name, backend
        self.profile = backend.profiles[0]

    def enters(self, work: Work) -> bool:
        backend, case = self.backend, work.case(self.profile)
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
    """Reads and writes, in all, as many bytes as the layer's inputs and output hold."""

    name = "copy"
    role = "copy"

    def prepare(self, work: Work, case: Case, arrays: Sequence[Array]) -> Call:
        source = np.ones(sum(map(math.prod, (*case.shapes, case.output_shape))) // 2, case.dtype)
        return partial(np.copyto, np.empty_like(source), source)
