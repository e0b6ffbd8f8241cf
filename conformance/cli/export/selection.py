"""The cases to export: those that a program would be given, or a backend with every op."""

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

_BYTES_PER_TAP, _LEAST_WORK = 1_000, 60  # so that no case takes much of --max-bytes


def scope_of(settings: Settings, program: str | None, max_bytes: int | None) -> Scope:
    """Raises ValueError if the filters leave no op."""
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
    work = max_bytes and max(max_bytes // _BYTES_PER_TAP, _LEAST_WORK)
    return Scope(replace(scope.declared, ops=ops, max_work=work), scope.supports)


def solved_cases(scope: Scope, settings: Settings, in_turns: bool) -> Iterator[Solved]:
    """Each op's covering set comes first. With `in_turns`, any first part has all ops alike."""
    level, streams = LEVELS[settings.level], []
    for op, budget in level.budgets(scope.declared.ops, settings.max_cases).items():
        stream = CaseStream(scope, op, level.with_pool(4 * budget), settings.seed)
        streams.append(itertools.islice(_solved(stream, budget), budget))
    groups = itertools.zip_longest(*streams) if in_turns else streams
    return (solved for group in groups for solved in group if solved)


def _solved(stream: CaseStream, budget: int) -> Iterator[Solved]:
    seen = set()
    for case in stream.cases(budget):
        # A rig has no way to refuse a degenerate case.
        if case.id not in seen and not case.is_degenerate and (solved := solve(case)):
            yield solved
        seen.add(case.id)
