"""What is known of one way in which one op fails."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from ...reports.record import Finding
from ..execution.judge import Failure
from ..execution.symptoms import LASTING, Symptoms
from ..ops.case import Case
from ..ops.traits import EXTREME_MAGNITUDES
from .conditions import Condition, conditions_of
from .explanations import is_telling
from .measures import Seen, Table
from .op_results import Failed
from .trigger import Evidence, Trigger

_NEARLY_ALL, _ENOUGH_PROBES = 0.9, 8
_NUMBERS = re.compile(r"-?\d+|(?<=[(\[])[\d, ]+")
_PLACE = re.compile(r" \(([^()]+, line \d+)\)$")


@dataclass(eq=False)
class Cause:
    case: Case  # shrunk
    finding: Finding
    kind: str  # as the cases showed it, which the finding may refine
    members: list[Failed] = field(default_factory=list)
    needs: frozenset[str] = frozenset()  # the traits that shrinking could not remove
    history: Sequence[Case] = ()
    reproduced: bool = True
    only_in_part: bool = False  # the profile that explains it would fail cases that now pass
    explanations: Sequence[str] = ()  # all that fit the shrunk case
    one_step_away: Sequence[Seen] = ()  # and failing too
    probes: Evidence = field(default_factory=Evidence)
    trigger: Trigger = field(default_factory=Trigger)
    branch: object = None  # of the source, which its cases take and few others do
    failure: Failure | None = None  # of the shrunk case, unless that is fatal
    turns_into: Case | None = None  # when it shrinks on, into the triggers of earlier causes

    @property
    def shrunk(self) -> Seen:
        return Seen.of(self.case, self.failure)

    @property
    def telling_key(self) -> str:
        """That of its explanation, if failures which fit it are likely to have this cause."""
        key = self.finding.explanation_key
        return key if is_telling(key) else ""

    @property
    def root(self) -> Case:
        return self.turns_into or self.case

    @cached_property
    def marks(self) -> Symptoms:
        """The symptoms that belong to it, and not to one case. For use once it has been probed."""
        near = self.probes.failing
        least = _NEARLY_ALL * max(len(near), _ENOUGH_PROBES)
        lasting = self.shrunk.symptoms & LASTING
        return frozenset(s for s in lasting if sum(s in one.symptoms for one in near) >= least)

    def lacking_in(self, seen: Seen) -> Symptoms:
        """Those of its marks. Extreme magnitudes blur them all, and a long sum a small error."""
        blurred = {"near"} if "large_window" in seen.traits else set()
        lacking = self.marks - seen.symptoms - blurred
        return frozenset() if seen.traits & EXTREME_MAGNITUDES else lacking

    def owns(self, seen: Seen) -> bool:
        return self.trigger.holds_for(seen) and not self.lacking_in(seen)

    def own_among(self, failures: Sequence[Failed]) -> list[Failed]:
        covered = self.trigger.covers(Table([one.seen for one in failures]))
        inside = itertools.compress(failures, covered)
        return [one for one in inside if not self.lacking_in(one.seen)]


def call_of(case: Case) -> object:
    """All but its values."""
    return case.op, case.p, case.shapes, case.dtype, case.view and case.view.kind


def candidates(causes: Sequence[Cause], also: Sequence[Seen] = ()) -> Iterator[Condition]:
    """The conditions that hold for the shrunk cases of all these causes, and for `also`."""
    certain = [*(cause.shrunk for cause in causes), *also]
    near = [seen for cause in causes for seen in cause.one_step_away]
    # Without probes, nothing tells that a shrunk case is small by chance.
    probed = any(cause.probes.failing or cause.probes.passing for cause in causes)
    # A neighbour may fail for another cause, so the conditions that it breaks are candidates too.
    for rows in (certain, [*certain, *near]):
        yield from (one for one in conditions_of(Table(rows)) if probed or not one.is_limit)


def error_text(message: str) -> str:
    """What an error says, without its numbers and its place."""
    return _NUMBERS.sub("", _PLACE.sub("", message))


def error_place(message: str) -> str:
    place = _PLACE.search(message)
    return place[1] if place else ""
