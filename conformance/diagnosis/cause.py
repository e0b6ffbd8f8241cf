"""The records that diagnosis fills in: a `Cause` for each way an op fails, a `Bug` for a group.

A trigger is a condition on cases, such as `padded and channels >= 8`. A sign is a property of a
wrong answer, such as "zero". An explanation is a known way to get a wrong answer, named by a key.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from ...reports.condition import Condition
from ...reports.finding_words import Region
from ...reports.record import Signature, Symptom
from ..execution.symptoms import LASTING, LEAK
from ..ops.case import Case
from ..probes.model import Site
from .explanations import is_telling
from .failures import Evidence, Failed
from .signatures import covers

# A sign or a trigger is trusted if it holds for this share of the nearby cases.
_NEARLY_ALL = 0.9
# The share is taken of at least this many cases, so that a handful cannot reach it.
_ENOUGH_NEARBY = 8


class Overflow(NamedTuple):
    """The size at which a bug begins, which is where a 32-bit integer ends."""

    limit: str  # such as "2^31 elements"
    passed_with: int  # the elements of the largest array in a like case that passed


@dataclass(frozen=True, eq=False)
class Cause:
    """One way in which one op fails: a shrunk case, and the failures that are put down to it."""

    shrunk: Failed  # the smallest case, with the failure that an ordinary run sees
    shown: Failed  # what the finding shows: `shrunk`, or an out-of-bounds access behind it
    members: Sequence[Failed] = ()  # the run's failures that have this cause
    trigger: Condition = field(default_factory=Condition)  # a first guess at which cases fail
    nearby: Evidence = field(default_factory=Evidence)  # the cases run around the shrunk one
    needs: frozenset[str] = frozenset()  # the traits that shrinking could not remove
    explanations: Sequence[str] = ()  # the keys of all explanations that fit the shrunk case
    explanation: str = ""  # the key that fits the other failures too
    history: Sequence[Case] = ()  # the calls that must come before the shrunk case
    is_reproduced: bool = True
    root: Case | None = None  # the case shrunk again, free to enter earlier causes' triggers
    branch: Site | None = None  # a branch that the failing cases take, and few passing ones do
    branch_evidence: str = ""
    overflow: Overflow | None = None

    @property
    def case(self) -> Case:
        return self.shrunk.case

    @property
    def kind(self) -> str:
        return self.shrunk.failure.kind

    @property
    def telling_key(self) -> str:
        """The explanation's key, or "" if the explanation is too vague to tell causes apart."""
        return self.explanation if is_telling(self.case.op, self.explanation) else ""

    @property
    def has_sure_trigger(self) -> bool:
        """Whether there is a trigger, and nearly all the nearby cases that meet it have failed."""
        failed, passed = self.nearby.counts(self.nearby.table.meeting(self.trigger))
        least_failed = _NEARLY_ALL * max(failed + passed, _ENOUGH_NEARBY)
        return bool(self.trigger) and failed >= least_failed

    @cached_property
    def signature(self) -> Signature:
        """A first signature: the trigger, and the signs that nearly all nearby failures show."""
        failure = self.shrunk.failure
        nearby_signs = [failed.failure.symptoms for failed in self.nearby.failing]
        least = _NEARLY_ALL * max(len(nearby_signs), _ENOUGH_NEARBY)
        lasting = sorted(failure.symptoms & LASTING)
        signs = tuple(
            sign for sign in lasting if sum(sign in shown for shown in nearby_signs) >= least
        )
        signs += tuple(failure.symptoms & {LEAK})
        errors = (failure.stable_message,) if failure.kind == "error" else ()
        symptom = Symptom((failure.kind,), errors, signs)
        return Signature(self.case.op, self.trigger, symptom, self.case.id, failure.place)

    def covered_among(self, failures: Sequence[Failed]) -> list[Failed]:
        return [failed for failed in failures if covers(self.signature, failed)]


@dataclass(frozen=True, eq=False)
class Bug:
    """The causes that make one finding.

    The fields from `signatures` on come from examining the bug, and are empty if the run ended
    before that.
    """

    causes: Sequence[Cause]  # the cause that shows the bug best comes first
    resembles: Sequence[Cause] = ()  # a cause of each bug that was nearly merged with this one
    signatures: Sequence[Signature] = ()
    signs: frozenset[str] = frozenset()  # the signs that all its failures show
    region: Region | None = None  # the part of the output that has the wrong elements
    explanation: str = ""
    fit: tuple[int, int] = (0, 0)  # the failures that the explanation fits, of those compared
    is_partial: bool = False  # some cases pass that would fail if the explanation always held
    profile: str = ""  # how to declare a profile under which the backend passes
    network: tuple[str, Case] | None = None  # a well-known network, and its layer that fails
    is_old: bool = False  # the baseline has it

    @property
    def members(self) -> list[Failed]:
        return [failed for cause in self.causes for failed in cause.members]

    @property
    def ops(self) -> list[str]:
        return list(dict.fromkeys(cause.case.op for cause in self.causes))

    def causes_in(self, op: str) -> list[Cause]:
        return [cause for cause in self.causes if cause.case.op == op]
