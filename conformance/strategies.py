"""`cases`, a Hypothesis strategy that gives poolcert's cases to a user's own property tests.

A case is built from knobs: named settings, such as a stride or the dtype, that can be changed one
at a time. The scope is the set of cases that the backend supports and the filters allow, and an
anchor is a case that is known to be in it.
"""

import math
from collections.abc import Sequence
from typing import Any

from hypothesis import strategies

from ..backends.discovery import find
from ..reference.errors import integer, invalid
from .execution.backend_spec import BackendLike, BackendSpec
from .generators.family import Dice
from .ops.case import Case
from .ops.table import OPS
from .planning.declaration import Filters, as_tuple, everything, filtered
from .planning.sampler import draw_knobs, find_anchors
from .planning.scope import Scope
from .planning.shrink import simplest_in


def cases(
    op: str,
    backend: BackendLike | None = None,
    *,
    layout: str | Sequence[str] | None = None,
    dtype: Any = None,
    profile: Any = None,
    only: str | Sequence[str] | None = None,
    skip: str | Sequence[str] | None = None,
    max_size: int | None = None,
) -> strategies.SearchStrategy[Case]:
    """Return a strategy for cases of one op, within what `backend` supports.

    The cases shrink to few cells and plain values. `layout`, `dtype` and `profile` each take one
    name or several, and `only` and `skip` one condition or several. `max_size` limits the number of
    elements in the inputs. Without a backend, cases have any layout and dtype, and by default the
    canonical profile.
    """
    backend_class = None if backend is None else find(BackendSpec.of(backend).given)
    filters = Filters.of(op=op, layout=layout, dtype=dtype, profile=profile, only=only, skip=skip)
    size_limit = math.inf if max_size is None else integer("max_size", max_size, 1)
    if backend_class is None:
        any_size = Scope(filtered(everything(as_tuple(profile) or ["canonical"]), filters))
    else:
        any_size = Scope.of(backend_class, filters)
    scope = Scope(
        any_size.declared, lambda case: case.size <= size_limit and any_size.supports(case)
    )
    anchors = find_anchors(scope, op, Dice("strategy")) if scope.declared.ops else []
    if not anchors:
        raise invalid("op", op, f"{scope.declared.name} supports no such case with these limits")

    simplest = simplest_in(scope, min(anchors, key=lambda case: case.work))
    # Each dtype and layout has its own starting case, since `supports` may treat each differently.
    starting_cases = {(case.dtype, case.layout): case for case in (*anchors, simplest)}

    @strategies.composite
    def in_scope(draw: strategies.DrawFn) -> Case:
        wanted = draw_knobs(scope, op, _HypothesisDice(draw))
        if case := scope.admit(op, wanted):
            return case
        # Rather than reject the draw, start from a case that is in scope, and take over each drawn
        # knob that leaves it in scope.
        case = simplest
        dtype_and_layout = {name: wanted[name] for name in ("dtype", "layout") if name in wanted}
        if not scope.admit(op, case.knobs() | dtype_and_layout):
            case = starting_cases.get((wanted["dtype"], wanted.get("layout")), simplest)
        for name in [*list(OPS[op].family.floors)[::-1], *wanted]:
            case = scope.admit(op, {**case.knobs(), name: wanted[name]}) or case
        return case

    return in_scope()


class _HypothesisDice(Dice):
    """Makes a generator's random choices through Hypothesis, which can then shrink them."""

    def __init__(self, draw: strategies.DrawFn) -> None:
        self._draw = draw

    def between(self, low: int, high: int) -> int:
        return low + self._draw(strategies.integers(0, high - low))

    def chance(self, probability: float) -> bool:
        # The die has only 40 faces, because Hypothesis favours the ends of a wide range.
        return self.between(0, 39) >= 40 * (1 - probability)
