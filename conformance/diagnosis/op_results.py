"""The running totals of one op, in memory that does not grow with the number of cases."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from typing import TypeVar

import numpy as np

from ...reference.arrays import Array
from ...reports.record import JUDGED, Counts, OpResult
from ..execution.judge import FATAL, Failure
from ..execution.session import Died
from ..ops.case import Case
from ..ops.table import OPS
from ..planning.declaration import Declaration
from ..planning.left_out import LeftOut
from .measures import Seen
from .trigger import Evidence

T = TypeVar("T")

_MOST_FAILURES = 10_000
_MOST_SAMPLED = 1_200
_CHEAP_WORK = 10_000
_MOST_PASSING = 300
_MOST_REASONS = 20
_MOST_LAUNCHING = 48
_STATUSES = [field.name for field in fields(Counts)]


@dataclass(frozen=True)
class Failed:
    case: Case
    failure: Failure
    traits: frozenset[str]
    batch: Sequence[Case] = ()  # the cases that ran with it, in the same process
    index: int = 0

    @classmethod
    def of(cls, death: Died, batch: Sequence[Case]) -> "Failed":
        case = batch[death.index]
        return cls(case, death.failure, case.traits, batch, death.index)

    @property
    def seen(self) -> Seen:
        return Seen(self.case, self.traits, self.failure.symptoms)


def thinned(items: Sequence[T], most: int) -> list[T]:
    return list(items[:: len(items) // most + 1])


def _count_reason(reasons: Counter[str], reason: str) -> None:
    is_listed = reason in reasons or len(reasons) < _MOST_REASONS
    reasons[reason if is_listed else "other reasons"] += 1


class OpResults:
    def __init__(self, op: str, declared: Declaration) -> None:
        self.op = op
        self.counts = Counts()
        self.failures: list[Failed] = []
        self.passing: list[Case] = []  # a few cheap ones, to run again
        self.refusals: Counter[str] = Counter()
        self.fallbacks: Counter[str] = Counter()
        self.launched = 0
        self.most_blocks = 0
        self.launching: list[Case] = []  # a few cheap ones that the kernel passed
        self._plainest_fallback: Case | None = None
        self.left_out = LeftOut([])
        self.growth = 0  # of the workers' memory, in bytes
        self.swelling: tuple[int, Sequence[Case]] = (0, ())  # the batch that added most to it
        profiles = [profile.name for profile in declared.profiles]
        names = dict.fromkeys((*OPS[op].traits, *profiles))
        self._columns = {name: column for column, name in enumerate(names)}
        self._pairs: dict[str, Array] = {}
        self._sample: list[Seen] = []  # every so many of those that passed
        self._passes, self._every = 0, 1

    def add(self, status: str, cases: Sequence[frozenset[str]]) -> None:
        """Count cases, given by their traits, under a field of Counts."""
        setattr(self.counts, status, getattr(self.counts, status) + len(cases))
        table = self.table(cases)
        # Not a matrix product: BLAS would leave threads spinning on the workers' cores.
        numbers = table.astype(np.int32)
        self._pairs[status] = self._pairs.get(status, 0) + np.einsum("ci,cj", numbers, numbers)

    def keep_failure(self, failed: Failed) -> None:
        if len(self.failures) < _MOST_FAILURES or failed.failure.kind in FATAL:
            self.failures.append(failed)

    def keep_pass(self, case: Case, traits: frozenset[str]) -> None:
        if not case.has_elements:
            return
        if len(self.passing) < _MOST_PASSING and (case.work < _CHEAP_WORK or not self.passing):
            self.passing.append(case)
        if self._passes % self._every == 0:
            self._sample.append(Seen(case, traits))
        if len(self._sample) > _MOST_SAMPLED:
            self._sample, self._every = self._sample[::2], 2 * self._every
        self._passes += 1

    def evidence(self, failures: Sequence[Failed]) -> Evidence:
        """These failures beside the passes. Many are thinned as the passes were."""
        every = min(self._every, len(failures) // _MOST_PASSING + 1)
        return Evidence([one.seen for one in failures[::every]], self._sample)

    def common_traits(self, failures: Sequence[Failed], shrunk: Case) -> list[str]:
        """Those that all these failures have, without any that rules out no further passes."""
        passed = self.table([seen.traits for seen in self._sample])
        common = shrunk.traits.intersection(*(one.traits for one in failures))
        telling = [t for t in self.in_order(common) if not passed[:, self.columns([t])].all()]
        for trait in list(telling):
            others = [other for other in telling if other != trait]
            with_others = passed[passed[:, self.columns(others)].all(1)]
            if len(with_others) and with_others[:, self.columns([trait])].all():
                telling = others
        return telling

    def note_growth(self, growth: int, batch: Sequence[Case]) -> None:
        self.growth += growth
        self.swelling = max(self.swelling, (growth, batch), key=lambda pair: pair[0])

    def keep_refusal(self, reason: str) -> None:
        _count_reason(self.refusals, reason)

    def keep_fallback(self, case: Case, reason: str) -> None:
        _count_reason(self.fallbacks, reason)
        old = self._plainest_fallback
        # The example is to be a plain one, so an empty array serves only if nothing else does.
        if old is None or (not case.has_elements, case.work) < (not old.has_elements, old.work):
            self._plainest_fallback = case

    def keep_launch(self, case: Case) -> None:
        self.launched += 1
        if len(self.launching) < _MOST_LAUNCHING and (
            case.work < _CHEAP_WORK or not self.launching
        ):
            self.launching.append(case)

    def table(self, cases: Sequence[frozenset[str]]) -> Array:
        """A row for each case, and a column for each trait."""
        table = np.zeros((len(cases), len(self._columns)), bool)
        columns = [self.columns(traits) for traits in cases]
        rows = np.repeat(np.arange(len(cases)), list(map(len, columns)))
        table[rows, [column for some in columns for column in some]] = True
        return table

    def columns(self, traits: Iterable[str]) -> list[int]:
        return [self._columns[trait] for trait in traits if trait in self._columns]

    def in_order(self, traits: Iterable[str]) -> list[str]:
        return sorted(traits, key=lambda trait: (self._columns.get(trait, -1), trait))

    def judged_traits(self) -> set[str]:
        return set(self._traits_in(self._pairs.keys() & JUDGED))

    def record(self) -> OpResult:
        traits = self._traits_in(self._pairs)
        kept = np.ix_(self.columns(traits), self.columns(traits))
        return OpResult(
            op=self.op,
            counts=self.counts,
            traits=traits,
            pairs={s: self._pairs[s][kept].tolist() for s in _STATUSES if s in self._pairs},
            out_of_scope=self.in_order(self.left_out.traits - set(traits)),
            refusals=dict(self.refusals.most_common()),
            left_out=self.left_out.conditions,
            leaves_out_more=self.left_out.has_more,
            fallbacks=dict(self.fallbacks.most_common()),
            fallback_case=self._plainest_fallback.id if self._plainest_fallback else "",
            launched=self.launched,
            most_blocks=self.most_blocks,
        )

    def _traits_in(self, statuses: Iterable[str]) -> list[str]:
        tables = [self._pairs[status] for status in statuses]
        return [name for name, i in self._columns.items() if any(one[i, i] for one in tables)]
