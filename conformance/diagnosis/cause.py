"""A cause is one way in which one op fails. A bug is the causes that go together."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from ...reports.condition import Condition
from ...reports.finding_words import Region
from ...reports.record import Signature, Symptom
from ..execution.symptoms import LASTING, LEAK
from ..ops.case import Case
from ..probes.model import Site
from .explanations import is_telling
from .failures import Evidence, Failed
from .signatures import covers

# A sign belongs to a cause, and not to one case, if this share of its failing neighbours show it.
_NEARLY_ALL = 0.9
_ENOUGH_NEIGHBOURS = 8


@dataclass(frozen=True, eq=False)
class Cause:
    shrunk: Failed  # as any run sees it
    shown: Failed  # the same after a closer look, which may find a stray access behind it
    members: Sequence[Failed] = ()
    trigger: Condition = field(default_factory=Condition)  # a first guess, to set members aside
    probes: Evidence = field(default_factory=Evidence)  # the cases near the shrunk one
    needs: frozenset[str] = frozenset()  # the traits that shrinking could not remove
    explanations: Sequence[str] = ()  # the keys of all that fit the shrunk case
    explanation: str = ""  # the one that fits its other failures too
    history: Sequence[Case] = ()  # the calls that must come before it
    is_reproduced: bool = True
    root: Case | None = None  # what it shrinks to if it may enter the triggers of earlier causes
    branch: Site | None = None  # of the source, which its cases take and others do not
    branch_evidence: str = ""

    @property
    def case(self) -> Case:
        return self.shrunk.case

    @property
    def kind(self) -> str:
        return self.shrunk.failure.kind

    @property
    def telling_key(self) -> str:
        """Its explanation, if failures which fit that are likely to have this cause."""
        return self.explanation if is_telling(self.case.op, self.explanation) else ""

    @property
    def has_sure_trigger(self) -> bool:
        """Whether it has a trigger, and nearly all the nearby cases that meet it have failed."""
        failed, passed = self.probes.counts(self.probes.table.meeting(self.trigger))
        return bool(self.trigger) and failed >= _NEARLY_ALL * max(
            failed + passed, _ENOUGH_NEIGHBOURS
        )

    @cached_property
    def signature(self) -> Signature:
        failure = self.shrunk.failure
        near = [failed.failure.symptoms for failed in self.probes.failing]
        least = _NEARLY_ALL * max(len(near), _ENOUGH_NEIGHBOURS)
        lasting = sorted(failure.symptoms & LASTING)
        signs = tuple(sign for sign in lasting if sum(sign in shown for shown in near) >= least)
        signs += tuple(failure.symptoms & {LEAK})
        errors = (failure.gist,) if failure.kind == "error" else ()
        symptom = Symptom((failure.kind,), errors, signs)
        return Signature(self.case.op, self.trigger, symptom, self.case.id, failure.place)

    def own_among(self, failures: Sequence[Failed]) -> list[Failed]:
        return [failed for failed in failures if covers(self.signature, failed)]


@dataclass(frozen=True, eq=False)
class Bug:
    """All but its causes are what `examination` has tested, and empty if the run ended first."""

    causes: Sequence[Cause]  # the one that shows it best comes first
    resembles: Sequence[Cause] = ()  # of other bugs, which it came close to being merged with
    signatures: Sequence[Signature] = ()
    signs: frozenset[str] = frozenset()  # those that all its failures show
    region: Region | None = None
    explanation: str = ""
    fit: tuple[int, int] = (0, 0)  # the failures that the explanation fits, of those compared
    is_partial: bool = False  # some cases pass that would fail if the explanation always held
    profile: str = ""
    network: tuple[str, Case] | None = None
    is_old: bool = False  # the baseline has it

    @property
    def members(self) -> list[Failed]:
        return [failed for cause in self.causes for failed in cause.members]

    @property
    def ops(self) -> list[str]:
        return list(dict.fromkeys(cause.case.op for cause in self.causes))

    def causes_in(self, op: str) -> list[Cause]:
        return [cause for cause in self.causes if cause.case.op == op]
