"""Rates how bad a bug is, and finds the layers of well-known networks that it may affect.

A bug that is not unsafe is as bad as the most ordinary case that it fails.
"""

import itertools
from collections.abc import Iterable, Iterator

from ...reports.condition import Condition, Has
from ...reports.record import SEVERITIES, Finding
from ..ops.case import LITERAL, Case
from ..ops.conditions import is_about_values, meets
from ..ops.traits import EXTREME, EXTREME_MAGNITUDES, UNUSUAL
from ..planning.declaration import Declaration
from ..planning.scope import build
from ..planning.variations import as_layer
from .cause import Cause
from .failures import cases_of

_UNSAFE = ("crash", "timeout", "memory", "race")
_LONGEST_USUAL_AXIS = 4096
# These patterns have a few very large or small values only because an array is long.
_PLAIN_PATTERNS = ("ramp", "descending", "uniform")
_TRAITS_OF_PLAIN_VALUES = {"negative", "fractions", "ties", "zero"}
_LAYERS_TRIED = 3
_MOST_LAYER_WORK = 1 << 21


def severity_of(cause: Cause, more: Iterable[Case] = ()) -> str:
    """Return "unsafe", or else the rarity of the most ordinary case that the cause fails."""
    if cause.shown.failure.kind in _UNSAFE:
        return "unsafe"
    return min(map(_rarity, [cause.case, *cases_of(cause.members), *more]), key=order_of)


def order_of(severity: str) -> int:
    """Return a sort key that puts the worst severity first, and an unknown one last."""
    return [*SEVERITIES, severity].index(severity)


def rank(finding: Finding) -> tuple[bool, int, int]:
    """Return a sort key for findings: everyday wrong values, then by severity and by failures."""
    return not finding.is_wrong_on_ordinary_input, order_of(finding.severity), -finding.failing


def layers_that_may_meet(
    like: Case, when: Condition, declared: Declaration
) -> list[tuple[str, Case]]:
    """Return the cheapest few layers that may meet a condition, each with its network's name."""
    # Whether a layer's values meet the condition shows only when the layer is run.
    settings = Condition.of(term for term in when.terms if not is_about_values(term, like.op))
    for term in when.terms:
        if not isinstance(term, Has) or term in settings.terms:
            continue
        if _TRAITS_OF_PLAIN_VALUES.isdisjoint(term.traits):  # the bug needs special values
            return []
    layers = [(name, case) for name, case in _layers(like) if meets(case, settings)]
    layers.sort(key=lambda layer: layer[1].work)
    in_scope = ((name, case) for name, case in layers if declared.covers(case))
    return list(itertools.islice(in_scope, _LAYERS_TRIED))


def _layers(like: Case) -> Iterator[tuple[str, Case]]:
    """Yield each network's layers as cases like `like`, but without its view or rare options."""
    plain = {name: options[0] for name, options in like.family.options.items()}
    knobs = {**like.knobs(), **plain, "view": None, "form": None, "invalid": None}
    for network, layer in like.family.layers():
        for placed in as_layer(layer, knobs):
            if like.layout and len(placed["layout"]) - 2 != len(layer["size"]):
                continue
            case = build(like.op, placed)
            if case and case.work <= _MOST_LAYER_WORK:
                yield network, case


def _rarity(case: Case) -> str:
    is_literal_integer = case.pattern == LITERAL and case.dtype[0] in "iu"
    is_plain = case.pattern in _PLAIN_PATTERNS or is_literal_integer
    if case.traits & EXTREME or (case.traits & EXTREME_MAGNITUDES and not is_plain):
        return "extreme"
    longest = max((size for shape in case.shapes for size in shape), default=0)
    return "unusual" if case.traits & UNUSUAL or longest > _LONGEST_USUAL_AXIS else "ordinary"
