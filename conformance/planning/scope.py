"""Which cases a backend is to be given: those that it declares and that its `supports` accepts.

This module also turns knobs, the named settings that describe a case, into valid cases. A
degenerate case is one that a correct kernel may refuse, such as one with a batch of 0.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from ...backends import Backend
from ...backends.callables.adapter import Imitation
from ...backends.discovery import LoadError
from ...backends.errors import describe_error
from ...reference import InvalidParameter
from ...reference.arrays import ALL_DTYPES, as_dtype
from ...reference.profiles import PROFILES
from ..generators.family import Knobs, Variation
from ..ops.case import MAX_ELEMENTS, Case
from ..ops.excerpts import EDGES
from ..ops.traits import FAR_STRIDED
from .declaration import Declaration, Filters, declaration_of, filtered


class Scope:
    """The cases that one backend is tested on, after the user's filters."""

    def __init__(
        self, declared: Declaration, supports: Callable[[Case], bool] = lambda case: True
    ) -> None:
        self.declared = declared
        self.supports = supports
        # numpy knows the name bfloat16, which `supports` may look up, only after this.
        for name in declared.dtypes:
            as_dtype(name)

    @classmethod
    def of(cls, backend: type[Backend], filters: Filters | None = None) -> "Scope":
        """Return the scope of a backend's class. An `Imitation` wraps plain callables."""
        filters = filters or Filters()
        chosen_dtypes = filters.chosen_dtypes if issubclass(backend, Imitation) else set()

        def supports(case: Case) -> bool:
            # Every callable is given its first dtype, so a chosen one gets the same calls as that.
            dtype = backend.dtypes[0] if case.dtype in chosen_dtypes else case.dtype
            try:
                return bool(backend.supports(case.op, case.p, case.shapes, dtype))
            except Exception as error:
                if case.is_degenerate:
                    return False
                cause = describe_error(error)
                raise LoadError(f"supports() failed on {case.id}: {cause}") from error

        declared = declaration_of(backend)
        if issubclass(backend, Imitation):
            declared = _with_dtypes(_with_profiles(declared, filters.profile), chosen_dtypes)
        return cls(filtered(declared, filters), supports)

    def allows(self, case: Case) -> bool:
        return self.declared.covers(case) and self.supports(case)

    def admit(self, op: str, knobs: Knobs) -> Case | None:
        """Return the case that these knobs give, if it is valid and in scope."""
        case = build(op, knobs)
        return case if case is not None and self.allows(case) else None


def build(op: str, knobs: Knobs, degenerate: bool = False) -> Case | None:
    """Return the case that these knobs give, if it is valid. A degenerate one must be asked for."""
    try:
        return if_valid(Case.from_knobs(op, knobs), degenerate)
    except InvalidParameter:
        return None


def varied(op: str, variation: Variation, knobs: Knobs, degenerate: bool = False) -> Iterator[Case]:
    """Yield the valid cases that a variation makes of these knobs."""
    # A variation may build a call of its own to measure it, and that may be invalid too.
    with suppress(InvalidParameter):
        yield from filter(None, (build(op, changed, degenerate) for changed in variation(knobs)))


def if_valid(case: Case, degenerate: bool = False) -> Case | None:
    """Return the case if it can be built, or None. A degenerate one must be asked for."""
    try:
        shapes = {*case.shapes, case.output_shape}
    except (InvalidParameter, OverflowError):  # a mutation may have doubled a size past 2**63
        return None
    if any(min(shape, default=0) < 0 for shape in shapes):
        return None
    if case.view and case.view.kind == FAR_STRIDED and not case.is_far_strided:
        return None
    if case.pattern == EDGES:
        return case if case.miniature else None
    # numpy limits the sizes of an empty array too.
    if any(math.prod(filter(None, shape)) > MAX_ELEMENTS for shape in shapes):
        return None
    # The case is meant to break a rule, but that rule does not apply to this call.
    if case.invalid and not case.breach:
        return None
    return case if degenerate or not case.is_degenerate else None


def _with_dtypes(declared: Declaration, chosen: set[str]) -> Declaration:
    """Add the dtypes that the user chose, since a plain callable cannot declare any."""
    dtypes = tuple(dtype for dtype in ALL_DTYPES if dtype in chosen or dtype in declared.dtypes)
    absent = [dtype for dtype in ALL_DTYPES if dtype not in dtypes]
    return replace(declared, dtypes=dtypes, absent=declared.absent | {"dtypes": absent})


def _with_profiles(declared: Declaration, names: Sequence[str]) -> Declaration:
    """Add the profiles that --profile names, since a plain callable cannot declare any.

    Each is the profile of the API that the callable imitates, with the named profile's choices on
    top.
    """
    api_profile = declared.profiles[0]
    added = [
        replace(api_profile, name=name, **PROFILES[name].differences())
        for name in names
        if name in PROFILES and name != api_profile.name
    ]
    return replace(declared, profiles=(api_profile, *added))
