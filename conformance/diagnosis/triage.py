"""Sorts the failing cases of one op into causes, tracing as few of them as it can.

One failure, the seed, is traced to a cause, which claims the failures that meet its trigger (the
condition that seems to set it off). Then an unclaimed failure is traced, and so on.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from ...reports.condition import Condition
from ..ops.case import Case
from ..ops.conditions import Table, meets
from ..planning.declaration import Declaration
from ..planning.shrink import cost
from ..planning.terms import needed_part
from .cause import Cause
from .explanations import PREDICTED
from .failures import Failed, cheapest_first, thinned
from .op_results import OpResults
from .reruns import Likeness, Rerunner
from .signatures import covers, missing_signs
from .tracing import Tracer

_MOST_CAUSES = 12  # that are traced in one op
_EARLY = 20  # A seed is one of this many failures that came first.
# A second bug may hide among a cause's failures. The first few causes are searched for one, by
# rerunning their largest failures and a spread of the others, if enough calls are left.
_MOST_SEARCHED = 3
_LARGEST_TRIED = 8
_OTHERS_TRIED = 32
_CALLS_FOR_A_SEARCH = 600


class Triage:
    """Assigns each failure of one op to a cause. `fatal` are the causes found during the run."""

    def __init__(
        self,
        op_results: OpResults,
        declared: Declaration,
        rerunner: Rerunner,
        fatal: Sequence[Cause] = (),
    ) -> None:
        self._rerunner = rerunner
        self._tracer = Tracer(op_results, declared, rerunner)
        self._fatal = fatal
        self._op_results = op_results
        self._causes: list[Cause] = []
        # Each failure's index in `_causes`, or None while it is unclaimed.
        self._owners: dict[Failed, int | None] = {}
        self._tried: set[Failed] = set()

    def causes(self, failures: Sequence[Failed], most: int = _MOST_CAUSES) -> list[Cause]:
        """Return the causes, with the failures as members. Several causes may be one bug."""
        self._owners = dict.fromkeys(failures)
        causes = self._causes
        searched = 0
        while len(causes) < most and (self._rerunner.calls_left > 0 or not causes):
            unclaimed = self._members(None)
            # A bug of many forms must not use up the calls before any search.
            is_due = not unclaimed or len(causes) >= _MOST_SEARCHED + 2 * searched
            if is_due and searched < min(len(causes), _MOST_SEARCHED):
                self._search_within(searched)
                searched += 1
            elif unclaimed:
                # Early failures tend to have the commonest cause, which is best claimed first.
                self._trace(cheapest_first(unclaimed[:_EARLY])[0])
            else:
                break
        for failed in self._members(None):
            self._assign(self._nearest_cause(failed), [failed])
        return [replace(cause, members=self._members(n)) for n, cause in enumerate(causes)]

    @property
    def _earlier(self) -> list[Cause]:
        return [*self._fatal, *self._causes]

    def _members(self, number: int | None) -> list[Failed]:
        """Return the failures of the cause with this index, or the unclaimed ones for None."""
        return [failed for failed, owner in self._owners.items() if owner == number]

    def _assign(self, number: int, failures: Iterable[Failed]) -> None:
        self._owners.update((failed, number) for failed in failures if failed in self._owners)

    def _trace(self, seed: Failed) -> None:
        """Trace a failure that no cause has claimed."""
        if self._joins_an_explained_cause(seed):
            return
        case = self._tracer.shrunk(seed, self._earlier)
        if self._is_where_causes_meet(seed, case):
            return
        root = self._tracer.root(seed, case, self._earlier)
        if self._widens_a_cause(seed, case, root):
            return
        cause = self._add(seed, case, root)
        if self._may_hide_a_commoner_bug(cause):
            self._causes.clear()
            self._owners = dict.fromkeys(sorted(self._owners, key=lambda failed: failed is seed))
            self._tried.add(seed)
            return
        # If shrinking slipped into another bug, the seed stays unclaimed and gets one more try.
        if seed in self._tried or not cause.members:
            self._assign(len(self._causes) - 1, [seed])
        self._tried.add(seed)

    def _may_hide_a_commoner_bug(self, cause: Cause) -> bool:
        """Return whether to start again from another seed, since the first found no trigger.

        A rare bug's trigger cannot be learnt while the failures of a common one are unclaimed.
        """
        is_vague = cause.kind in PREDICTED and not (cause.trigger.terms or cause.telling_key)
        is_first = not self._tried and len(self._causes) == 1
        can_choose = len(self._owners) > _EARLY and self._rerunner.calls_left >= _CALLS_FOR_A_SEARCH
        return is_vague and is_first and can_choose and bool(self._op_results.evidence([]).passing)

    def _joins_an_explained_cause(self, seed: Failed) -> bool:
        """Assign the seed to a cause whose explanation fits it, and return whether there is one.

        That cause had too many failures to test them all, so the unclaimed ones are tested here.
        """
        others = [failed for failed in self._members(None) if failed.failure.kind in PREDICTED]
        for number, cause in enumerate(self._causes):
            key = cause.telling_key
            if key and seed in others and self._tracer.fitting(key, [seed]).get(seed):
                fits = self._tracer.fitting(key, others)
                self._assign(number, [seed, *filter(fits.get, others)])
                return True
        return False

    def _is_where_causes_meet(self, seed: Failed, case: Case) -> bool:
        """Assign a seed whose shrunk case sets off two causes, and return whether it does.

        Its wrong values may look like neither's, and as a cause of its own it would link the two.
        """
        met = [
            number
            for number, old in enumerate(self._causes)
            if old.kind == seed.failure.kind == "value"
            and old.has_sure_trigger
            and meets(case, old.trigger)
        ]
        if met[1:]:
            self._assign(met[0], [seed])
        return bool(met[1:])

    def _widens_a_cause(self, seed: Failed, case: Case, root: Case) -> bool:
        """Assign the seed to an earlier cause with the same root, and return whether there is one.

        That cause's trigger was too narrow, so it loses the terms that the shrunk `case` breaks.
        """
        kind = seed.failure.kind
        for number, old in enumerate(self._causes):
            if old.kind != kind or kind not in PREDICTED or old.telling_key:
                continue
            if not _is_same_call(old.root, root):
                continue
            if not meets(case, needed_part(old.trigger, case.op)):
                continue
            again = self._rerunner.first_failing(Likeness([kind]), [case])
            if not (again and missing_signs(old.signature.symptom, again)):
                row = Table([case])
                wider = Condition.of(term for term in old.trigger.terms if row.marks(term)[0])
                self._causes[number] = replace(old, trigger=wider)
                covered = self._causes[number].covered_among(self._members(None))
                self._assign(number, covered if wider != old.trigger else [seed])
                return True
        return False

    def _search_within(self, number: int) -> None:
        """Look for a second bug whose cases happen to meet this cause's trigger."""
        cause = self._causes[number]
        members = self._members(number)
        suspect = self._likeliest_to_hide_a_bug(cause, members)
        if not suspect:
            return
        member, seed = suspect
        calls_before = self._rerunner.calls_left
        case = self._tracer.shrunk(seed, self._earlier, share=0.5)
        # Shrinking that ran out of calls proves nothing, and a case that gets about as small as
        # the cause's own is another form of the same bug.
        if self._rerunner.calls_left < 0.6 * calls_before or case.work < 3 * cause.case.work:
            return
        root = self._tracer.root(seed, case, self._earlier)
        if not any(_is_same_call(old.root, root) for old in self._causes):
            second = self._add(seed, case, root)
            covered = second.covered_among(members)
            is_vague = covers(second.signature, cause.shrunk) or len(covered) >= len(members) - 1
            self._assign(len(self._causes) - 1, [member] if is_vague else [member, *covered])

    def _likeliest_to_hide_a_bug(
        self, cause: Cause, members: Sequence[Failed]
    ) -> tuple[Failed, Failed] | None:
        """Return the largest member that also fails with plain values, and that plain failure.

        If there is none, the largest member stands for both. Return None if a search is not worth
        it.
        """
        rerunner = self._rerunner
        if cause.kind not in PREDICTED or rerunner.calls_left < _CALLS_FOR_A_SEARCH:
            return None
        members = [failed for failed in members if not failed.case.miniature]
        cheap = [failed for failed in members if cost([failed.case]) <= rerunner.calls_left / 40]
        cheap.sort(key=lambda failed: -failed.case.work)
        others = [other.signature for other in self._causes if other is not cause]
        members = [
            failed
            for failed in (*cheap[:_LARGEST_TRIED], *thinned(cheap[_LARGEST_TRIED:], _OTHERS_TRIED))
            if not any(covers(other, failed) for other in others)
        ]
        if len(members) < 3:
            return None
        plain = [replace(failed.case, values=None, pattern="ramp") for failed in members]
        seed = rerunner.first_failing(Likeness([cause.kind]), rerunner.affordable(plain))
        member = next(
            (old for old, case in zip(members, plain, strict=True) if seed and case is seed.case),
            members[0],
        )
        seed = seed or member
        key = cause.telling_key
        if key and self._tracer.fitting(key, [seed]).get(seed):
            return None
        return member, seed

    def _add(self, seed: Failed, case: Case, root: Case) -> Cause:
        """Make a new cause of a shrunk seed, and let it claim its members."""
        cause = self._tracer.cause_of(seed, case, self._members(None), self._earlier)
        self._causes.append(replace(cause, root=root))
        self._assign(len(self._causes) - 1, cause.members)
        return cause

    def _nearest_cause(self, failed: Failed) -> int:
        """Return the index of the like cause whose trigger an untraced failure comes nearest to.

        If no cause fails in the same way, the failure becomes a cause as it is, so that it is not
        lost.
        """
        row = Table([failed.case])
        broken_terms = {
            number: sum(not row.marks(term)[0] for term in cause.trigger.terms)
            for number, cause in enumerate(self._causes)
            if Likeness.of(cause.shrunk.failure).holds(failed.failure)
            or (
                cause.kind == "state"
                and any(failed.failure.kind == old.failure.kind for old in cause.members)
            )
        }
        if not broken_terms:
            self._causes.append(Cause(failed, failed))
        return min(broken_terms, key=broken_terms.__getitem__, default=len(self._causes) - 1)


def _is_same_call(first: Case | None, second: Case) -> bool:
    """Return whether two cases differ in nothing but their values."""

    def call(case: Case) -> object:
        return case.p, case.shapes, case.dtype, case.view and case.view.kind, case.form

    return first is not None and call(first) == call(second)
