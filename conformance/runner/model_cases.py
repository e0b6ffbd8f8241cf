"""The cases for one call of a layer: its true shape, with the values that catch mistakes."""

import itertools
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from ...reference import InvalidParameter
from ...reference.arrays import Shape
from ..execution.session import Session
from ..generators.family import Dice
from ..models.layer import Call
from ..ops.case import Case
from ..ops.table import OPS
from ..planning.declaration import Declaration
from ..planning.scope import Scope

# The most telling come first, since a large layer gets only the first few.
_FOR_MAXIMA = ("negative", "ties", "nan", "neg_inf", "uniform", "extremes")
_FOR_SUMS = ("integers", "uniform", "large", "cliff", "sparse", "non_finite")
_FOR_MOVES = ("uniform", "non_finite", "extremes")
_MEDIUM_WORK = 1 << 19
_LARGE_WORK = 1 << 24


def with_backward(call: Call) -> list[Call]:
    return [call._replace(op=op) for op in (call.op, OPS[call.op].gradient) if op]


def cases_for(session: Session, call: Call) -> list[Case]:
    """Each dtype, layout and profile in scope comes up, unless the layer is large."""
    declared = session.scope.declared
    # The values are chosen below, so the conditions on them wait until then.
    whole = Scope(replace(declared, only=(), skip=()), session.scope.supports)
    forms = filter(declared.selection(call.op).has_settings_of, _forms(call, declared))
    allowed = list(filter(whole.allows, forms))
    if not allowed:
        return []
    dice, patterns = Dice(session.settings.seed, call.op, call.shapes), _patterns(allowed[0])
    wanted = {choice for form in allowed for choice in _choices(form)}
    used: Counter[object] = Counter()
    cases: list[Case] = []
    while len(cases) < len(patterns) or (wanted - set(used) and cases[0].work <= _LARGE_WORK):
        form = min(allowed, key=lambda form: _wear(form, used))
        used.update(_choices(form))
        pattern = patterns[len(cases) % len(patterns)]
        cases.append(replace(form, pattern=pattern, seed=dice.seed()))
    return list(filter(declared.is_selected, cases))


def _forms(call: Call, declared: Declaration) -> Iterator[Case]:
    """The call in each layout of its rank, each profile and each dtype."""
    own = call.p.layout if OPS[call.op].family.has_layout else None
    layouts = [one for one in declared.layouts if len(one) == len(own)] if own else [None]
    for layout, profile in itertools.product(layouts, declared.profiles):
        p, shapes = replace(call.p, profile=profile), call.shapes
        if own and layout:
            p, shapes = replace(p, layout=layout), tuple(_moved(one, own, layout) for one in shapes)
        # A profile can change the size of the output, and so pass the limit.
        with suppress(InvalidParameter):
            case = Call(call.op, p, shapes).as_case()
            yield from (replace(case, dtype=dtype) for dtype in declared.dtypes_of(call.op))


def _moved(shape: Shape, old: str, new: str) -> Shape:
    return tuple(shape[old.index(letter)] for letter in new)


def _patterns(case: Case) -> tuple[str, ...]:
    does = OPS[case.op].arithmetic(case.p)
    patterns = _FOR_MAXIMA if does.compares else _FOR_SUMS if does.adds else _FOR_MOVES
    return patterns[: 2 if case.work > _LARGE_WORK else 4 if case.work > _MEDIUM_WORK else None]


def _choices(case: Case) -> tuple[object, ...]:
    # By its choices, not its name: equal profiles give the same calls.
    return case.dtype, case.layout, case.p.profile


def _wear(case: Case, used: Counter[object]) -> tuple[int, int]:
    """Least for the case that brings the most that is new."""
    uses = [used[choice] for choice in _choices(case)]
    return -uses.count(0), sum(uses)
