"""Which cases a backend is to be given: those that it declares and supports."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from ...backends import Backend
from ...backends.callables.adapter import Imitation
from ...backends.discovery import LoadError
from ...backends.errors import describe_error
from ...reference import InvalidParameter
from ...reference.arrays import ALL_DTYPES, as_dtype
from ...reference.profiles import PROFILES
from ..generators.family import Knobs
from ..ops.case import MAX_ELEMENTS, Case
from .declaration import Declaration, Filters, declaration_of, filtered


class Scope:
    def __init__(
        self, declared: Declaration, supports: Callable[[Case], bool] = lambda case: True
    ) -> None:
        self.declared, self.supports = declared, supports
        # numpy knows the name bfloat16, which `supports` may look up, only after this.
        for name in declared.dtypes:
            as_dtype(name)

    @classmethod
    def of(cls, backend: type[Backend], filters: Filters | None = None) -> "Scope":
        filters = filters or Filters()
        chosen = filters.chosen_dtypes if issubclass(backend, Imitation) else set()

        def supports(case: Case) -> bool:
            # Every callable is given float32, so a chosen dtype gets the same calls as that.
            dtype = "float32" if case.dtype in chosen else case.dtype
            try:
                return bool(backend.supports(case.op, case.p, case.shapes, dtype))
            except Exception as error:
                if case.is_degenerate:
                    return False
                cause = describe_error(error)
                raise LoadError(f"supports() failed on {case.id}: {cause}") from error

        declared = declaration_of(backend)
        if issubclass(backend, Imitation):
            declared = _with_dtypes(_with_profiles(declared, filters.profile), chosen)
        return cls(filtered(declared, filters), supports)

    def allows(self, case: Case) -> bool:
        return self.declared.covers(case) and self.supports(case)

    def admit(self, op: str, knobs: Knobs) -> Case | None:
        """The case that these knobs give, if it is valid and in scope."""
        case = build(op, knobs)
        return case if case is not None and self.allows(case) else None


def build(op: str, knobs: Knobs, degenerate: bool = False) -> Case | None:
    """The case that these knobs give, if it is valid. A degenerate one must be asked for."""
    try:
        return if_valid(Case.from_knobs(op, knobs), degenerate)
    except InvalidParameter:
        return None


def if_valid(case: Case, degenerate: bool = False) -> Case | None:
    try:
        shapes = {*case.shapes, case.output_shape}
    except InvalidParameter:
        return None
    for shape in shapes:
        # numpy limits the sizes of an empty array too.
        if min(shape, default=0) < 0 or math.prod(filter(None, shape)) > MAX_ELEMENTS:
            return None
    if case.invalid and not case.breach:
        return None
    return case if degenerate or not case.is_degenerate else None


def _with_dtypes(declared: Declaration, chosen: set[str]) -> Declaration:
    """A function cannot declare a dtype, so it gets those that the user chose, trials or not."""
    dtypes = tuple(dtype for dtype in ALL_DTYPES if dtype in chosen or dtype in declared.dtypes)
    absent = [dtype for dtype in ALL_DTYPES if dtype not in dtypes]
    return replace(declared, dtypes=dtypes, absent=declared.absent | {"dtypes": absent})


def _with_profiles(declared: Declaration, names: Sequence[str]) -> Declaration:
    """A function cannot declare a profile, so --profile adds its choices to those of the API."""
    own = declared.profiles[0]
    others = [
        replace(own, name=name, **PROFILES[name].differences())
        for name in names
        if name in PROFILES and name != own.name
    ]
    return replace(declared, profiles=(own, *others))
