"""The search for cases that take the branches which the planned cases left out.

Each untaken branch, a gap, is hunted from the case that came nearest to it, as the operands of its
comparisons tell. New cases are made by changing that case's knobs: the named settings from which it
is built. A branch that is reached brings the branches behind it into view.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from ..execution.queues import DiskQueue, in_batches
from ..generators.family import Dice, Knobs
from ..ops.case import Case
from ..planning.deadlines import NEVER, has_passed
from ..planning.declaration import Declaration
from ..planning.mutations import at_random, by_constants, by_operands, repaired
from ..planning.sampler import echo_of
from ..probes import Gap
from .coverage_run import RARE, Comparisons, Counted, CoverageRun, run_batch

_HUNTS_AT_ONCE = 6
_BATCHES = (16, 48, 96)  # cases in a hunt's first, second and later rounds
_PATIENCE = 4  # rounds without getting nearer, after which a hunt is given up
_MOST_ROUNDS = 14
_NEIGHBOURS = 24  # cases that are made around the witness of a rarely taken branch
_FEW_BATCHES = 2  # a branch is also rare if no more batches of cases than these took it


class _Approach(NamedTuple):
    """A case, and the least difference between the operands of a gap's comparisons in it."""

    distance: float
    case: Case
    operands: list[tuple[int, int]]


@dataclass
class _Hunt:
    """The state of the search for one gap."""

    gap: Gap
    nearest: _Approach
    ideas: Iterator[Knobs] = field(default_factory=lambda: iter(()))  # changes yet to be tried
    rounds: int = 0
    stalled: int = 0  # rounds since a case last came nearer
    steered_from: Case | None = None  # the case that `ideas` are changes of

    def consider(self, cases: Sequence[Case], traces: Sequence[Comparisons]) -> None:
        """Adopt the case that came nearest to the gap, if it beats the nearest so far."""
        for case, trace in zip(cases, traces, strict=False):
            operands = [trace[at] for at in self.gap.comparisons if at in trace]
            distance = min((abs(left - right) for left, right in operands), default=float("inf"))
            if distance < self.nearest.distance:
                self.nearest = _Approach(distance, case, operands)
                self.stalled = 0


class BranchSearch:
    """Runs new cases on the instrumented code, and keeps them for the engine to judge."""

    def __init__(
        self,
        coverage_run: CoverageRun,
        declared: Declaration,
        anchors: Mapping[str, Sequence[Case]],
        in_scope: Callable[[Sequence[Case]], list[Case]],
        seed: int,
    ) -> None:
        self.tried = DiskQueue()
        self._coverage_run = coverage_run
        self._declared = declared
        self._anchors = anchors
        self._in_scope = in_scope
        self._dice = Dice(seed, "search")
        self._hunts: dict[object, _Hunt] = {}
        self._seen: set[int] = set()
        self._fatal: set[object] = set()  # the gaps whose hunts have killed a worker
        self._left = 0
        self._deadline = NEVER

    def run(self, budget: int, deadline: float) -> None:
        """Count up to `budget` new cases before the deadline, and keep them in `tried`."""
        self._deadline = deadline
        reserve = budget // 5
        self._left = budget - reserve
        while self._left > 0 and not has_passed(deadline) and (hunts := self._open_hunts()):
            self._round(hunts)
        self._left += reserve
        if not has_passed(deadline):
            self._add_cases_for_rare_branches()

    def _run(self, batches: Sequence[Sequence[Case]], trace: bool = True) -> Iterator[Counted]:
        task = partial(run_batch, trace=trace, deadline=self._deadline)
        return self._coverage_run.pool.map(task, batches)

    def _keep(self, cases: Sequence[Case], counted: Counted) -> None:
        """Add a batch's counts, and keep those of its cases that have run."""
        self._coverage_run.add(counted)
        self.tried.put(cases[: len(counted.comparisons)])

    def _open_hunts(self) -> list[_Hunt]:
        """Return the hunts for the next round: those not given up that have had fewest rounds."""
        gaps = [gap for gap in self._coverage_run.coverage.gaps() if gap.witness]

        def priority(gap: Gap) -> tuple[int, bool]:
            hunt = self._hunts.get(gap.key)
            return hunt.rounds if hunt else 0, not gap.comparisons

        def is_open(gap: Gap) -> bool:
            hunt = self._hunts.get(gap.key)
            is_given_up = hunt and (hunt.stalled >= _PATIENCE or hunt.rounds >= _MOST_ROUNDS)
            return not is_given_up and gap.key not in self._fatal

        chosen = sorted(filter(is_open, gaps), key=priority)[:_HUNTS_AT_ONCE]
        self._begin([gap for gap in chosen if gap.key not in self._hunts])
        return [self._hunts[gap.key] for gap in chosen]

    def _begin(self, gaps: Sequence[Gap]) -> None:
        """Trace some cases that have been counted already, to see which come nearest."""
        witnesses = [Case.from_id(gap.witness or "") for gap in gaps]
        starts = [[case, *self._donors(case)[:24]] for case in witnesses]
        for gap, cases, counted in zip(gaps, starts, self._run(starts), strict=True):
            hunt = self._hunts[gap.key] = _Hunt(gap, _Approach(float("inf"), cases[0], []))
            hunt.consider(cases, counted.comparisons)

    def _round(self, hunts: Sequence[_Hunt]) -> None:
        """Run one batch of new cases for each hunt."""
        batches = [self._next_cases(hunt) for hunt in hunts]
        for hunt, cases, counted in zip(hunts, batches, self._run(batches), strict=True):
            self._keep(cases, counted)
            self._left += len(cases) - len(counted.comparisons)
            hunt.rounds += 1
            hunt.stalled += 1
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

    def _add_cases_for_rare_branches(self) -> None:
        """Run cases near each rarely taken branch's witness, whose values may hide a fault."""
        lines = (line for file in self._coverage_run.coverage.files() for line in file.lines)
        rare = [
            branch.case_id for line in lines for branch in line.branches if 0 < branch.count < RARE
        ]
        # One large case takes its branches many times, as in a path for one layer of a network.
        rare += self._coverage_run.coverage.witnesses_in_few_batches(_FEW_BATCHES)
        cases: list[Case] = []
        for witness in map(Case.from_id, filter(None, dict.fromkeys(rare))):
            ideas = at_random(witness, (), self._donors(witness), self._dice, 3 * _NEIGHBOURS)
            cases += self._take(witness, ideas, _NEIGHBOURS)
        batches = list(in_batches(self._with_echoes(cases)))
        for batch, counted in zip(batches, self._run(batches, trace=False), strict=True):
            self._keep(batch, counted)

    def _with_echoes(self, cases: Sequence[Case]) -> Iterator[Case]:
        """Yield the cases, each followed by the same call with other values while any are left."""
        for case in cases:
            yield case
            echo = echo_of(case, self._declared, self._dice) if self._left > 0 else None
            echoes = self._in_scope([echo]) if echo else []
            self._left -= len(echoes)
            yield from echoes

    def _take(self, parent: Case, ideas: Iterator[Knobs], count: int) -> list[Case]:
        """Return the next `count` cases among these ideas that are valid, new and in scope."""
        cases: list[Case] = []
        fresh = filter(self._is_new, (repaired(parent, knobs) for knobs in ideas))
        count = min(count, self._left)
        while candidates := [case for case in itertools.islice(fresh, count - len(cases)) if case]:
            cases += self._in_scope(candidates)
        self._left -= len(cases)
        return cases

    def _donors(self, case: Case) -> Sequence[Case]:
        """Return the cases from which random changes borrow settings."""
        # An op has no anchors if only a model's layer was found to be in its scope.
        return self._anchors.get(case.op, [case])

    def _is_new(self, case: Case | None) -> bool:
        if case is None or case.needs_limits:
            return False
        key = hash(case)
        new = key not in self._seen
        self._seen.add(key)
        return new


def _in_turn(first: Iterable[Knobs], *others: Iterable[Knobs]) -> Iterator[Knobs]:
    """Yield two ideas from the first source for each idea from each of the others."""
    ideas = iter(first)
    return filter(None, itertools.chain.from_iterable(itertools.zip_longest(ideas, ideas, *others)))
