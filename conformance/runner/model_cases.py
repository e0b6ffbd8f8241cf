"""--model: makes the cases for one call of a network's layer, at the layer's true shape."""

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

# Value patterns. The most telling come first, since a large layer gets only the first few.
_FOR_MAXIMA = ("negative", "ties", "nan", "neg_inf", "uniform", "extremes")
_FOR_SUMS = ("integers", "uniform", "large", "cliff", "sparse", "non_finite")
_FOR_MOVES = ("uniform", "non_finite", "extremes")
_MEDIUM_WORK = 1 << 19
_LARGE_WORK = 1 << 24


def with_backward(call: Call) -> list[Call]:
    """Return the call, and the call of its gradient if the op has one."""
    return [call._replace(op=op) for op in (call.op, OPS[call.op].gradient) if op]


def cases_for(session: Session, call: Call) -> list[Case]:
    """Return a case for each value pattern that suits the call.

    Unless the layer is large, more are added until each dtype, layout and profile in scope has one.
    """
    declared = session.scope.declared
    # The values are chosen below, so the conditions on them wait until then.
    scope = Scope(replace(declared, only=(), skip=()), session.scope.supports)
    forms = filter(declared.selection(call.op).has_settings_of, _forms(call, declared))
    allowed = list(filter(scope.allows, forms))
    if not allowed:
        return []
    dice = Dice(session.settings.seed, call.op, call.shapes)
    patterns = _patterns(allowed[0])
    wanted = {choice for form in allowed for choice in _choices(form)}
    used: Counter[object] = Counter()
    cases: list[Case] = []
    while len(cases) < len(patterns) or (wanted - set(used) and cases[0].work <= _LARGE_WORK):
        form = min(allowed, key=lambda form: _repetition(form, used))
        used.update(_choices(form))
        pattern = patterns[len(cases) % len(patterns)]
        cases.append(replace(form, pattern=pattern, seed=dice.seed()))
    return list(filter(declared.is_selected, cases))


def _forms(call: Call, declared: Declaration) -> Iterator[Case]:
    """Yield the call as a case in each layout of its rank, each profile and each dtype."""
    given = call.p.layout if OPS[call.op].family.has_layout else None
    layouts = [name for name in declared.layouts if len(name) == len(given)] if given else [None]
    for layout, profile in itertools.product(layouts, declared.profiles_of(call.op)):
        p = replace(call.p, profile=profile)
        shapes = call.shapes
        if given and layout:
            p = replace(p, layout=layout)
            shapes = tuple(_in_layout(shape, given, layout) for shape in shapes)
        # A profile can change the size of the output, and so exceed the limit on it.
        with suppress(InvalidParameter):
            case = Call(call.op, p, shapes).as_case()
            yield from (replace(case, dtype=dtype) for dtype in declared.dtypes_of(call.op))


def _in_layout(shape: Shape, old: str, new: str) -> Shape:
    """Return an array's shape in another layout. An array of boxes has none, and stays as it is."""
    return tuple(shape[old.index(letter)] for letter in new) if len(shape) == len(old) else shape


def _patterns(case: Case) -> tuple[str, ...]:
    """Return the value patterns that suit the op's arithmetic, fewer for a larger case."""
    arithmetic = OPS[case.op].arithmetic(case.p)
    patterns = _FOR_MAXIMA if arithmetic.compares else _FOR_SUMS if arithmetic.adds else _FOR_MOVES
    if case.work > _LARGE_WORK:
        return patterns[:2]
    return patterns[:4] if case.work > _MEDIUM_WORK else patterns


def _choices(case: Case) -> tuple[object, ...]:
    # A profile counts by its choices and not its name, since equal profiles give the same calls.
    return case.dtype, case.layout, case.p.profile


def _repetition(case: Case, used: Counter[object]) -> tuple[int, int]:
    """Return a sort key that favours the case with the least used dtype, layout and profile."""
    uses = [used[choice] for choice in _choices(case)]
    return -uses.count(0), sum(uses)
