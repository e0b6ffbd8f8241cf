"""How bad a failure is, and which layers of well-known networks may meet a bug."""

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
# These have a few very large or small values only because an array is long.
_PLAIN_PATTERNS = ("ramp", "descending", "uniform")
_TRAITS_OF_PLAIN_VALUES = {"negative", "fractions", "ties", "zero"}
_LAYERS_TRIED = 3
_MOST_LAYER_WORK = 1 << 21


def severity_of(cause: Cause, more: Iterable[Case] = ()) -> str:
    """Return that of the most ordinary case that it fails."""
    if cause.shown.failure.kind in _UNSAFE:
        return "unsafe"
    return min(map(_rarity, [cause.case, *cases_of(cause.members), *more]), key=order_of)


def order_of(severity: str) -> int:
    return [*SEVERITIES, severity].index(severity)


def rank(finding: Finding) -> tuple[int, int]:
    return order_of(finding.severity), -finding.failing


def layers_that_may_meet(
    like: Case, when: Condition, declared: Declaration
) -> list[tuple[str, Case]]:
    """Return the cheapest few that meet a condition, each with its network's name."""
    # Whether the values meet it shows when the layer is run.
    settings = Condition.of(term for term in when.terms if not is_about_values(term, like.op))
    needs = (
        term.traits for term in when.terms if isinstance(term, Has) and term not in settings.terms
    )
    if any(map(_TRAITS_OF_PLAIN_VALUES.isdisjoint, needs)):
        return []
    layers = [(name, case) for name, case in _layers(like) if meets(case, settings)]
    layers.sort(key=lambda layer: layer[1].work)
    return list(
        itertools.islice((layer for layer in layers if declared.covers(layer[1])), _LAYERS_TRIED)
    )


def _layers(like: Case) -> Iterator[tuple[str, Case]]:
    """Yield the layers with nothing unusual of the bug's own case, such as a view or a norm."""
    plain = {name: options[0] for name, options in like.family.options.items()}
    knobs = {**like.knobs(), **plain, "view": None, "invalid": None}
    for network, layer in like.family.layers():
        for placed in as_layer(layer, knobs):
            has_its_rank = not like.layout or len(placed["layout"]) - 2 == len(layer["size"])
            case = has_its_rank and build(like.op, placed)
            if case and case.work <= _MOST_LAYER_WORK:
                yield network, case


def _rarity(case: Case) -> str:
    is_literal_integer = case.pattern == LITERAL and case.dtype[0] in "iu"
    is_plain = case.pattern in _PLAIN_PATTERNS or is_literal_integer
    if case.traits & EXTREME or (case.traits & EXTREME_MAGNITUDES and not is_plain):
        return "extreme"
    longest = max((size for shape in case.shapes for size in shape), default=0)
    return "unusual" if case.traits & UNUSUAL or longest > _LONGEST_USUAL_AXIS else "ordinary"
