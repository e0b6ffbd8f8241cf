"""The running totals of one op, and the samples of its cases that diagnosis needs.

Every list here has a limit, so that memory does not grow with the number of cases. A trait is a
named fact about a case, such as `padded`; cases are counted for each pair of traits.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import fields

import numpy as np

from ...reference.arrays import Array
from ...reports.case_sets import packed
from ...reports.condition import Condition
from ...reports.record import JUDGED, Counts, OpResult
from ..ops.case import Case
from ..ops.conditions import Table
from ..ops.table import OPS
from ..planning.declaration import Declaration
from ..planning.left_out import LeftOut
from .failures import Evidence, Failed

_MOST_FAILURES = 10_000  # of each kind
_MOST_SAMPLED = 1_200  # passes, from which conditions are learnt
_CHEAP_WORK = 10_000  # a case with less work is cheap enough to keep for running again
_MOST_PASSING = 300
_MOST_REASONS = 20  # distinct texts of refusals or fallbacks; the rest are counted together
_MOST_LAUNCHING = 48
_STATUSES = [field.name for field in fields(Counts)]


def _count_reason(reasons: Counter[str], reason: str) -> None:
    is_listed = reason in reasons or len(reasons) < _MOST_REASONS
    reasons[reason if is_listed else "other reasons"] += 1


def _is_worth_keeping(case: Case, kept: Sequence[Case]) -> bool:
    """Return whether a pass can be run again and again: it is cheap, or at least the first."""
    return not case.needs_limits and (case.work < _CHEAP_WORK or not kept)


class OpResults:
    def __init__(self, op: str, declared: Declaration) -> None:
        self.op = op
        self.counts = Counts()
        self.failures: list[Failed] = []  # the failures that are yet to be traced
        self.set_aside: list[Failed] = []  # failures that killed a worker, or that the baseline has
        self.passing: list[Case] = []  # a few cheap passes, to run again
        self.refusals: Counter[str] = Counter()
        self.not_judged: Counter[str] = Counter()
        self.fallbacks: Counter[str] = Counter()
        self.launched = 0  # the passes in which the kernel was seen to run
        self.most_blocks = 0
        self.launching: list[Case] = []  # a few cheap passes in which the kernel was seen to run
        self._plainest_fallback: Case | None = None
        self.left_out = LeftOut([])
        self.growth = 0  # of the workers' memory, in bytes
        # The most that one batch added to `growth`, and that batch.
        self.largest_growth: tuple[int, Sequence[Case]] = (0, ())
        profiles = [profile.name for profile in declared.profiles]
        names = dict.fromkeys((*OPS[op].traits, *profiles))
        self._columns = {name: column for column, name in enumerate(names)}
        self._pairs: dict[str, Array] = {}  # by status, the count for each pair of traits
        # By status, how many cases had each row of `_table`, as bits.
        self._rows: dict[str, Counter[bytes]] = defaultdict(Counter)
        self._kinds: Counter[str] = Counter()
        self._sample: list[Case] = []  # one pass in every `_sample_step`
        self._passes = 0
        self._sample_step = 1

    def add(self, status: str, cases: Sequence[frozenset[str]], times: int = 1) -> None:
        """Count cases, given by their traits, under a field of Counts. -1 times takes them back."""
        setattr(self.counts, status, getattr(self.counts, status) + times * len(cases))
        # Not a matrix product: BLAS would leave threads spinning on the workers' cores.
        numbers = self._table(cases)
        pairs = np.einsum("ci,cj", numbers, numbers)
        self._pairs[status] = self._pairs.get(status, 0) + times * pairs
        for row in np.packbits(numbers.astype(bool), axis=1):
            self._rows[status][row.tobytes()] += times

    def keep_failure(self, failed: Failed) -> None:
        self._kinds[failed.failure.kind] += 1
        if self._kinds[failed.failure.kind] <= _MOST_FAILURES:
            self.failures.append(failed)

    def all_failures(self) -> list[Failed]:
        return [*self.failures, *self.set_aside]

    def keep_pass(self, case: Case) -> None:
        """Offer a pass to the samples. The even sample is halved whenever it gets too long."""
        if not case.has_elements:
            return
        if len(self.passing) < _MOST_PASSING and _is_worth_keeping(case, self.passing):
            self.passing.append(case)
        if self._passes % self._sample_step == 0:
            self._sample.append(case)
        if len(self._sample) > _MOST_SAMPLED:
            self._sample = self._sample[::2]
            self._sample_step *= 2
        self._passes += 1

    def evidence(self, failures: Sequence[Failed]) -> Evidence:
        """Return these failures with the sampled passes. Many failures are thinned likewise."""
        step = min(self._sample_step, len(failures) // _MOST_PASSING + 1)
        return Evidence(failures[::step], list(self._sample))

    @property
    def has_all_passes(self) -> bool:
        return self._sample_step == 1

    def passes_meeting(self, condition: Condition) -> int:
        """Return about how many cases passed inside a condition."""
        return int(Table(self._sample).meeting(condition).sum()) * self._sample_step

    def note_growth(self, growth: int, batch: Sequence[Case]) -> None:
        self.growth += growth
        self.largest_growth = max(self.largest_growth, (growth, batch), key=lambda pair: pair[0])

    def keep_refusal(self, reason: str) -> None:
        _count_reason(self.refusals, reason)

    def keep_not_judged(self, reason: str) -> None:
        _count_reason(self.not_judged, reason)

    def keep_fallback(self, case: Case, reason: str) -> None:
        _count_reason(self.fallbacks, reason)
        old = self._plainest_fallback
        # The example is to be a plain one, so an empty array serves only if nothing else does.
        if old is None or (not case.has_elements, case.work) < (not old.has_elements, old.work):
            self._plainest_fallback = case

    def keep_launch(self, case: Case) -> None:
        self.launched += 1
        if len(self.launching) < _MOST_LAUNCHING and _is_worth_keeping(case, self.launching):
            self.launching.append(case)

    def _table(self, cases: Sequence[frozenset[str]]) -> Array:
        """Return a matrix of 0 and 1, with a row for each case and a column for each trait."""
        table = np.zeros((len(cases), len(self._columns)), np.int32)
        columns = [self.columns(traits) for traits in cases]
        rows = np.repeat(np.arange(len(cases)), list(map(len, columns)))
        table[rows, [column for of_case in columns for column in of_case]] = 1
        return table

    def columns(self, traits: Iterable[str]) -> list[int]:
        return [self._columns[trait] for trait in traits if trait in self._columns]

    def in_order(self, traits: Iterable[str]) -> list[str]:
        return sorted(traits, key=lambda trait: (self._columns.get(trait, -1), trait))

    def judged_traits(self) -> set[str]:
        return set(self._traits_in(self._pairs.keys() & JUDGED))

    def record(self) -> OpResult:
        """Return the totals in the form that result.json stores."""
        traits = self._traits_in(self._pairs)
        kept = np.ix_(self.columns(traits), self.columns(traits))
        return OpResult(
            op=self.op,
            counts=self.counts,
            traits=traits,
            pairs={s: self._pairs[s][kept].tolist() for s in _STATUSES if s in self._pairs},
            cases={status: self._packed_cases(status, traits) for status in self._rows},
            out_of_scope=self.in_order(self.left_out.traits - set(traits)),
            not_judged=dict(self.not_judged.most_common()),
            refusals=dict(self.refusals.most_common()),
            left_out=self.left_out.conditions,
            leaves_out_more=self.left_out.has_more,
            fallbacks=dict(self.fallbacks.most_common()),
            fallback_case=self._plainest_fallback.id if self._plainest_fallback else "",
            launched=self.launched,
            most_blocks=self.most_blocks,
        )

    def _packed_cases(self, status: str, traits: Sequence[str]) -> str:
        """Return the cases of a status as `case_sets` stores them, over these traits."""
        rows = np.frombuffer(b"".join(self._rows[status].elements()), np.uint8)
        table = np.unpackbits(rows.reshape(-1, -(-len(self._columns) // 8)), axis=1)
        kept = np.packbits(table[:, self.columns(traits)], axis=1, bitorder="little")
        return packed((int.from_bytes(row.tobytes(), "little") for row in kept), traits)

    def _traits_in(self, statuses: Iterable[str]) -> list[str]:
        """Return the traits of the cases that have any of these statuses."""
        tables = [self._pairs[status] for status in statuses]
        return [name for name, i in self._columns.items() if any(table[i, i] for table in tables)]
