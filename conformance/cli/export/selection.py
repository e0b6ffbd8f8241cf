"""Chooses the cases to export: those that a run would give to a backend.

That backend is the user's program, or else one that has every op. A scope is the set of cases that
it accepts, and a case's "work" is about how many elements it touches.
"""

import itertools
from collections.abc import Iterator
from dataclasses import replace

from ....backends.discovery import find
from ....reference.profiles import PROFILES
from ...planning.case_stream import CaseStream
from ...planning.declaration import everything, filtered
from ...planning.levels import LEVELS
from ...planning.scope import Scope
from ...planning.settings import Settings
from .answers import Solved, solve

# A case may have one unit of work for each so many bytes of --max-bytes, so that no case takes
# much of the space. The least limit still leaves small cases.
_BYTES_PER_WORK = 1_000
_LEAST_WORK = 60


def scope_of(settings: Settings, program: str | None, max_bytes: int | None) -> Scope:
    """Return the scope of the export. Raises ValueError if the filters leave no op."""
    filters = settings.filters
    if program:
        scope = Scope.of(find(program), filters)
    else:
        canonical = replace(filters, profile=filters.profile or ("canonical",))
        scope = Scope(filtered(everything(PROFILES), canonical))
    if not (ops := tuple(filter(scope.declared.dtypes_of, scope.declared.ops))):
        whose = "the program" if program else ", ".join(filters.op)
        raise ValueError(
            f"{whose} takes no {' or '.join(filters.dtype or filters.op) or 'such case'}"
        )
    max_work = max_bytes and max(max_bytes // _BYTES_PER_WORK, _LEAST_WORK)
    return Scope(replace(scope.declared, ops=ops, max_work=max_work), scope.supports)


def solved_cases(scope: Scope, settings: Settings, in_turns: bool) -> Iterator[Solved]:
    """Return each op's cases with their answers, starting with those that cover its features.

    With `in_turns` the ops take turns, so that an export that is cut short has all of them alike.
    """
    level = LEVELS[settings.level]
    streams = []
    for op, budget in level.budgets(scope.declared.ops, settings.max_cases).items():
        stream = CaseStream(scope, op, level.with_pool(4 * budget), settings.seed)
        streams.append(itertools.islice(_solved(stream, budget), budget))
    groups = itertools.zip_longest(*streams) if in_turns else streams
    return (solved for group in groups for solved in group if solved)


def _solved(stream: CaseStream, budget: int) -> Iterator[Solved]:
    """Yield the stream's distinct cases that can be exported, with their answers."""
    seen = set()
    for case in stream.cases(budget):
        # A backend may refuse a degenerate case, such as an empty one, but a test rig cannot.
        if case.id not in seen and not case.is_degenerate and (solved := solve(case)):
            yield solved
        seen.add(case.id)
