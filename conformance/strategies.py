"""Cases as a Hypothesis strategy."""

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
    """Cases of one op, within what `backend` supports. They shrink to few cells and plain values.

    `layout`, `dtype` and `profile` each take one name or several, and `only` and `skip` one
    condition or several. `max_size` limits the number of elements in the inputs. Without a backend,
    cases have any layout and dtype, and by default the canonical profile.
    """
    offered = None if backend is None else find(BackendSpec.of(backend).given)
    filters = Filters.of(op=op, layout=layout, dtype=dtype, profile=profile, only=only, skip=skip)
    most = math.inf if max_size is None else integer("max_size", max_size, 1)
    if offered is None:
        whole = Scope(filtered(everything(as_tuple(profile) or ["canonical"]), filters))
    else:
        whole = Scope.of(offered, filters)
    scope = Scope(whole.declared, lambda case: case.size <= most and whole.supports(case))
    anchors = find_anchors(scope, op, Dice("strategy")) if scope.declared.ops else []
    if not anchors:
        raise invalid("op", op, f"{scope.declared.name} supports no such case with these limits")

    simplest = simplest_in(scope, min(anchors, key=lambda case: case.work))
    # One for each dtype and layout, in case `supports` asks something else of each.
    homes = {(case.dtype, case.layout): case for case in (*anchors, simplest)}

    @strategies.composite
    def in_scope(draw: strategies.DrawFn) -> Case:
        wanted = draw_knobs(scope, op, _HypothesisDice(draw))
        if case := scope.admit(op, wanted):
            return case
        # Rather than reject the draw, keep as much of it as the scope allows.
        case = simplest
        if not scope.admit(
            op, case.knobs() | {k: wanted[k] for k in ("dtype", "layout") if k in wanted}
        ):
            case = homes.get((wanted["dtype"], wanted.get("layout")), simplest)
        for name in [*list(OPS[op].family.floors)[::-1], *wanted]:
            case = scope.admit(op, {**case.knobs(), name: wanted[name]}) or case
        return case

    return in_scope()


class _HypothesisDice(Dice):
    def __init__(self, draw: strategies.DrawFn) -> None:
        self._draw = draw

    def between(self, low: int, high: int) -> int:
        return low + self._draw(strategies.integers(0, high - low))

    def chance(self, probability: float) -> bool:
        # Few faces, because Hypothesis favours the ends of a wide range.
        return self.between(0, 39) >= 40 * (1 - probability)
