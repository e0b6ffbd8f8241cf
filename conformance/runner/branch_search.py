"""The search for cases that take the branches which the planned cases left out.

Each untaken branch is hunted from the cases that came nearest to it, as the operands of its
comparisons tell. A branch that is reached brings the ones behind it into view.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ..execution.queues import DiskQueue, in_batches
from ..generators.family import Dice, Knobs
from ..ops.case import Case
from ..planning.mutations import at_random, by_constants, by_operands, repaired
from ..probes import Gap
from .coverage_run import RARE, Comparisons, CoverageRun, run_batch

_HUNTS_AT_ONCE = 6
_BATCHES = (16, 48, 96)  # cases in a hunt's first, second and later rounds
_PATIENCE = 4  # rounds without getting nearer
_MOST_ROUNDS = 14
_NEIGHBOURS = 24


class _Approach(NamedTuple):
    distance: float
    case: Case
    operands: list[tuple[int, int]]


@dataclass
class _Hunt:
    gap: Gap
    nearest: _Approach
    ideas: Iterator[Knobs] = field(default_factory=lambda: iter(()))
    rounds: int = 0
    stalled: int = 0
    steered_from: Case | None = None

    def consider(self, cases: Sequence[Case], traces: Sequence[Comparisons]) -> None:
        for case, trace in zip(cases, traces, strict=False):
            operands = [trace[at] for at in self.gap.comparisons if at in trace]
            distance = min((abs(left - right) for left, right in operands), default=float("inf"))
            if distance < self.nearest.distance:
                self.nearest, self.stalled = _Approach(distance, case, operands), 0


class BranchSearch:
    def __init__(
        self,
        counter: CoverageRun,
        anchors: Mapping[str, Sequence[Case]],
        in_scope: Callable[[Sequence[Case]], list[Case]],
        seed: int,
    ) -> None:
        self.tried = DiskQueue()
        self._counter, self._anchors, self._in_scope = counter, anchors, in_scope
        self._dice = Dice(seed, "search")
        self._hunts: dict[object, _Hunt] = {}
        self._seen: set[int] = set()
        self._fatal: set[object] = set()
        self._left = 0

    def run(self, budget: int) -> int:
        """Count up to `budget` new cases, keep them in `tried`, and return how many there are."""
        reserve = budget // 5
        self._left = budget - reserve
        while self._left > 0 and (hunts := self._open_hunts()):
            self._round(hunts)
        self._left += reserve
        self._crowd_rare_branches()
        return budget - self._left

    def _open_hunts(self) -> list[_Hunt]:
        gaps = [gap for gap in self._counter.coverage.gaps() if gap.witness]

        def spent(gap: Gap) -> tuple[int, bool]:
            hunt = self._hunts.get(gap.key)
            return hunt.rounds if hunt else 0, not gap.comparisons

        def is_open(gap: Gap) -> bool:
            hunt = self._hunts.get(gap.key)
            tired = hunt and (hunt.stalled >= _PATIENCE or hunt.rounds >= _MOST_ROUNDS)
            return not tired and gap.key not in self._fatal

        chosen = sorted(filter(is_open, gaps), key=spent)[:_HUNTS_AT_ONCE]
        self._begin([gap for gap in chosen if gap.key not in self._hunts])
        return [self._hunts[gap.key] for gap in chosen]

    def _begin(self, gaps: Sequence[Gap]) -> None:
        """Trace some cases that have been counted already, to see which come nearest."""
        witnesses = [Case.from_id(gap.witness or "") for gap in gaps]
        starts = [[case, *self._donors(case)[:24]] for case in witnesses]
        traced = self._counter.pool.map(lambda w, cases: run_batch(w, cases, trace=True), starts)
        for gap, cases, counted in zip(gaps, starts, traced, strict=True):
            hunt = self._hunts[gap.key] = _Hunt(gap, _Approach(float("inf"), cases[0], []))
            hunt.consider(cases, counted.comparisons)

    def _round(self, hunts: Sequence[_Hunt]) -> None:
        batches = [self._next_cases(hunt) for hunt in hunts]
        traced = self._counter.pool.map(lambda w, cases: run_batch(w, cases, trace=True), batches)
        for hunt, cases, counted in zip(hunts, batches, traced, strict=True):
            self._counter.add(counted)
            self.tried.put(cases[: len(counted.comparisons)])
            self._left += len(cases) - len(counted.comparisons)
            hunt.rounds, hunt.stalled = hunt.rounds + 1, hunt.stalled + 1
            hunt.consider(cases, counted.comparisons)
            if counted.fatal:
                self._fatal.add(hunt.gap.key)

    def _next_cases(self, hunt: _Hunt) -> list[Case]:
        _, parent, operands = hunt.nearest
        if hunt.steered_from is not parent:
            constants = hunt.gap.constants[:8]
            hunt.steered_from = parent
            hunt.ideas = _in_turn(
                by_operands(parent, operands),
                by_constants(parent, constants),
                at_random(parent, constants, self._donors(parent), self._dice, 400),
            )
        return self._take(parent, hunt.ideas, _BATCHES[min(hunt.rounds, len(_BATCHES) - 1)])

    def _crowd_rare_branches(self) -> None:
        """One case in a branch says little: its values may hide what is wrong there."""
        lines = (line for file in self._counter.coverage.files() for line in file.lines)
        rare = [one.case_id for line in lines for one in line.branches if 0 < one.count < RARE]
        cases: list[Case] = []
        for witness in map(Case.from_id, filter(None, dict.fromkeys(rare))):
            ideas = at_random(witness, (), self._donors(witness), self._dice, 3 * _NEIGHBOURS)
            cases += self._take(witness, ideas, _NEIGHBOURS)
        batches = list(in_batches(cases))
        self._counter.count(batches)
        for batch in batches:
            self.tried.put(batch)

    def _take(self, parent: Case, ideas: Iterator[Knobs], count: int) -> list[Case]:
        """The next cases among these ideas that are valid, new and in scope."""
        cases: list[Case] = []
        fresh = filter(self._is_new, (repaired(parent, knobs) for knobs in ideas))
        count = min(count, self._left)
        while some := [case for case in itertools.islice(fresh, count - len(cases)) if case]:
            cases += self._in_scope(some)
        self._left -= len(cases)
        return cases

    def _donors(self, case: Case) -> Sequence[Case]:
        # A model's layer may be in a scope that sampling found no way into.
        return self._anchors.get(case.op, [case])

    def _is_new(self, case: Case | None) -> bool:
        if case is None:
            return False
        key = hash((case.op, case.p, case.shapes, case.dtype, case.pattern, case.seed, case.view))
        new = key not in self._seen
        self._seen.add(key)
        return new


def _in_turn(first: Iterable[Knobs], *others: Iterable[Knobs]) -> Iterator[Knobs]:
    """Two from the first for each one from the others."""
    ideas = iter(first)
    return filter(None, itertools.chain.from_iterable(itertools.zip_longest(ideas, ideas, *others)))
