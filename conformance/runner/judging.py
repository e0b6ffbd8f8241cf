"""Spends a run's budget of cases: on a model's layers, on each op, and on the search's finds.

Most of the budget is judged first. The search for untaken branches then makes cases of its own, and
what those leave of the budget goes back to the ops.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from functools import partial

from ..execution.queues import Feed, in_batches, interleaved
from ..execution.session import Session
from ..execution.worker_pool import WorkerPool
from ..execution.workers import Worker
from ..generators.family import Dice
from ..ops.case import Case
from ..planning.case_stream import Part, Survey, with_other_values
from ..planning.deadlines import part_way_to
from ..planning.huge_cases import HugeCases
from ..planning.levels import LEAST_CASES, LEVELS
from .dispatch import Dispatcher
from .huge_run import judge_huge_cases
from .model_results import ModelResults
from .run_results import RunResults
from .second_block import second_block_cases

_SEARCH_SHARE = 5  # one case in this many is kept back for the search
_MIXED_SHARE = 10  # one case in this many runs between the cases of other ops
_HUGE_SHARE = 10  # at most one case in this many is a very large one
_LEAST_HUGE = 5  # but a short run has these many, one from each group
_FOR_THE_OPS = 0.78  # the share of a stage's time that goes before the very large cases


@dataclass
class _Share:
    """One op's part of the run."""

    op: str
    feed: Feed
    budget: int  # over all shards
    left: int  # the cases that remain of this shard's part of the budget
    mixed: int  # the cases that are to run between those of other ops


class Judging:
    """Decides which cases go to the dispatcher, how many, and in what order."""

    def __init__(
        self,
        pool: WorkerPool,
        dispatcher: Dispatcher,
        results: RunResults,
        begin: Callable[[str], None],
    ) -> None:
        """`begin` is told the name of each stage."""
        self.budget = 0
        self.anchors: dict[str, Sequence[Case]] = {}  # for each op, cases known to be in scope
        self._pool = pool
        self._dispatcher = dispatcher
        self._results = results
        self._begin = begin
        self._settings = pool.job.settings
        self._shares: list[_Share] = []

    @property
    def room_for_search(self) -> int:
        return min(sum(share.left for share in self._shares), self._unspent())

    def judge_first_part(self, layers: ModelResults, limit: int | None, deadline: float) -> None:
        """Judge all but the search's share. `limit` is the most cases in the whole run."""
        from_model = self._plan(layers, limit)
        if self._settings.witnesses:
            self.budget += self._dispatcher.check_excuses()
        # The model goes before the other cases, whose failures may cut an op short.
        self.budget += len(from_model)
        self._begin("the model")
        self._results.on_outcome = layers.record
        self._dispatcher.run(Feed(from_model), len(from_model), to_count=False)
        self._results.on_outcome = None
        has_huge_cases = LEVELS[self._settings.level].huge_rounds > 0
        for_the_ops = part_way_to(deadline, _FOR_THE_OPS if has_huge_cases else 1)
        self._judge_in_turns(for_the_ops)
        for number, share in enumerate(self._shares):
            wanted = share.left - share.left // _SEARCH_SHARE
            part = float(self._part_of_the_rest(number))
            self._judge(share, wanted, part_way_to(for_the_ops, part))
        if has_huge_cases:
            self._judge_huge_cases(deadline)
        # The model's cases are counted last, so that a branch's witness is a small case if any is.
        for batch in in_batches(layers.survived):
            self._dispatcher.ran.put(batch)

    def judge_the_rest(self, searched: Iterable[Case], deadline: float) -> None:
        """Judge what the search has found. The ops share what that leaves of the budget."""
        self._dispatcher.run(Feed(searched), self._unspent(), to_count=False)
        for number, share in enumerate(self._shares):
            part = self._part_of_the_rest(number)
            wanted = min(share.left, int(self._unspent() * part))
            self._judge(share, wanted, part_way_to(deadline, float(part)))
            judged = self._results.by_op[share.op].counts.judged
            if self._results.is_cut_by_time and share.left and judged < LEAST_CASES:
                self._results.stopped.setdefault(share.op, "the time ran out")

    def _part_of_the_rest(self, number: int) -> Fraction:
        """Return an op's part of the cases that are left for it and for the ops after it."""
        left = [share.left for share in self._shares[number:]]
        return Fraction(left[0], max(sum(left), 1))

    def _plan(self, layers: ModelResults, limit: int | None) -> Sequence[Case]:
        """Give each op this shard's part of its cases, and return its part of the model's."""
        declared = self._results.declared
        ops = declared.ops
        shard = self._settings.part
        level = LEVELS[self._settings.level]
        # The model gets what the level leaves of the limit, but at least half of it.
        room = limit and max(limit - sum(level.budgets(ops, limit).values()), limit // 2)
        from_model = layers.plan(self._pool, declared, room)
        budgets = level.budgets(ops, limit and limit - len(from_model))
        counts = [shard.share(budgets[op], turn) for turn, op in enumerate(ops)]
        self.budget = sum(counts)

        self._begin("planning")
        surveys = self._pool.map(lambda worker, op: worker.call(Session.survey, op), ops)
        for turn, (op, survey) in enumerate(zip(ops, surveys, strict=True)):
            feed = Feed(shard.select(self._stream(op, survey, budgets[op]), turn))
            mixed = counts[turn] // _MIXED_SHARE if len(ops) > 1 else 0
            self._shares.append(_Share(op, feed, budgets[op], counts[turn], mixed))
            if survey.anchors:
                self.anchors[op] = survey.anchors
        return from_model[shard.number - 1 :: shard.of]

    def _stream(self, op: str, survey: Survey, budget: int) -> Iterator[Case]:
        """Return an op's cases in order. The workers generate them as they are needed."""

        def cases_of(worker: Worker, part: Part) -> list[Case]:
            return worker.call(Session.part, op, part, survey.anchors)

        self._results.by_op[op].left_out = survey.left_out
        cases = survey.cases(partial(self._pool.map, cases_of, ahead=1), budget)
        if self._settings.max_work:
            wide = self._pool.on_any_worker(
                lambda worker: second_block_cases(worker, survey.anchors)
            )
            cases = itertools.chain(wide, cases)
        return with_other_values(cases, self._settings.repeats or 1)

    def _judge(self, share: _Share, wanted: int, deadline: float) -> None:
        self._begin(share.op)
        share.left -= self._dispatcher.run(share.feed, wanted, share.op, deadline=deadline)

    def _judge_in_turns(self, deadline: float) -> None:
        """Judge the ops' cases interleaved, to catch state that one op leaves for the next.

        This comes first, so that every op is soon tried, and workers that have to compile kernels
        start on different ones.
        """
        self._begin("the ops in turns")
        streams = [itertools.islice(share.feed, share.mixed) for share in self._shares]
        cases = interleaved(streams, Dice(self._settings.seed, "turns"))
        with self._spending():
            wanted = sum(share.mixed for share in self._shares)
            self._dispatcher.run(Feed(cases), wanted, deadline=deadline)

    def _judge_huge_cases(self, deadline: float) -> None:
        """Judge the very large cases. They come late, so that small cases show a bug first."""
        self._begin("huge cases")
        by_op = self._results.by_op

        def plan(worker: Worker, share: _Share) -> HugeCases:
            if share.op in self._results.stopped:
                return HugeCases([], False)
            return worker.call(Session.huge_cases, share.op, self.anchors.get(share.op, ()))

        chosen = []
        plans = zip(self._shares, self._pool.map(plan, self._shares), strict=True)
        for turn, (share, (cases, are_ruled_out)) in enumerate(plans):
            op_results = by_op[share.op]
            if are_ruled_out:
                op_results.left_out = op_results.left_out.without_huge_arrays(cases)
            if share.op in self.anchors:
                cases = cases[: max(share.budget // _HUGE_SHARE, _LEAST_HUGE)]
            chosen.append(list(self._settings.part.select(cases, turn))[: share.left])
        with self._spending():
            judge_huge_cases(chosen, self._dispatcher, self._results, deadline)

    @contextmanager
    def _spending(self) -> Iterator[None]:
        """Take the cases that are judged inside the block off their ops' budgets."""
        by_op = self._results.by_op
        before = [by_op[share.op].counts.judged for share in self._shares]
        yield
        for share, judged in zip(self._shares, before, strict=True):
            share.left -= min(by_op[share.op].counts.judged - judged, share.left)

    def _unspent(self) -> int:
        return self.budget - self._results.counts.judged
