"""From the failing cases of one op to their causes: which to trace, and which go with them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from ..ops.case import Case
from ..planning.declaration import Declaration
from ..planning.shrink import cost
from .cause import Cause, call_of
from .measures import Seen, Table
from .op_results import Failed, OpResults, thinned
from .reruns import Likeness, Rerunner
from .tracing import PREDICTED, Tracer
from .trigger import Trigger

_MOST_CAUSES = 12
_MOST_SEARCHED = 3  # causes, for a second bug among their failures
_LARGEST, _OTHERS = 8, 32  # of those failures
_CALLS_FOR_A_SEARCH = 600


class Triage:
    def __init__(self, op_results: OpResults, declared: Declaration, rerunner: Rerunner) -> None:
        self._rerunner, self._tracer = rerunner, Tracer(op_results, declared, rerunner)
        self._causes: list[Cause] = []
        self._fatal: Sequence[Cause] = ()
        self._unclaimed: list[Failed] = []
        self._tried: set[int] = set()

    def causes(
        self, failures: Sequence[Failed], fatal: Sequence[Cause] = (), most: int = _MOST_CAUSES
    ) -> list[Cause]:
        """Some of them may be one bug, which `merging` finds out."""
        self._unclaimed, self._fatal = list(failures), fatal
        causes, searched = self._causes, 0
        while len(causes) < most and (self._rerunner.left > 0 or not causes):
            # A bug of many forms must not use up the calls before any search.
            is_due = not self._unclaimed or len(causes) >= _MOST_SEARCHED + 2 * searched
            if is_due and searched < min(len(causes), _MOST_SEARCHED):
                self._search_within(causes[searched])
                searched += 1
            elif self._unclaimed:
                # The first few are likely of the commonest cause, which must be set aside first.
                self._settle(min(self._unclaimed[:20], key=lambda one: one.case.work))
            else:
                break
        for failed in self._unclaimed:
            self._nearest(failed).members.append(failed)
        return causes

    @property
    def _earlier(self) -> list[Cause]:
        return [*self._fatal, *self._causes]

    def _settle(self, seed: Failed) -> None:
        """Trace a failure that no cause has claimed."""
        if owner := self._explaining(seed):
            others = [one for one in self._unclaimed if one.failure.kind in PREDICTED]
            fits = self._tracer.examined(owner.telling_key, others)
            self._give(owner, (one for one in others if one is seed or fits.get(id(one))))
            return
        case = self._tracer.shrunk(seed, self._earlier)
        root = self._tracer.root(seed, case, self._earlier)
        if owner := self._repeated(seed, case, root):
            self._widen(owner, case, seed)
            return
        cause = self._add(seed, case, root)
        # Shrinking may have slipped into another cause. A second try stays out of that one.
        if id(seed) in self._tried or not cause.members:
            self._give(cause, [seed])
        self._tried.add(id(seed))

    def _explaining(self, seed: Failed) -> Cause | None:
        """A cause that had too many failures to examine. Tracing another would only repeat it."""
        for cause in self._causes if seed.failure.kind in PREDICTED else ():
            if cause.telling_key and all(self._rerunner.fitting(cause.telling_key, [seed.case])):
                return cause
        return None

    def _repeated(self, seed: Failed, case: Case, root: Case) -> Cause | None:
        """The cause that a shrunk case turns into, if it had what that one needs all along."""
        kind = seed.failure.kind
        for old in self._causes if kind in PREDICTED else ():
            if old.kind != kind or old.telling_key or call_of(old.root) != call_of(root):
                continue
            seen = Seen.of(case, self._rerunner.failure(case))
            if old.trigger.needed.holds_for(seen) and not old.lacking_in(seen):
                return old
        return None

    def _widen(self, cause: Cause, case: Case, seed: Failed) -> None:
        """Drop the conditions that one of its cases does without."""
        conditions, seen = cause.trigger.conditions, Seen.of(case)
        cause.trigger = Trigger(tuple(one for one in conditions if one.holds_for(seen)))
        alike = [one for one in self._unclaimed if one.failure.kind == cause.kind]
        is_wider = len(cause.trigger.conditions) < len(conditions)
        self._give(cause, cause.own_among(alike) if is_wider else [seed])

    def _search_within(self, cause: Cause) -> None:
        """For a second bug whose cases happen to meet this one's trigger."""
        if not (suspect := self._likeliest_to_hide_a_bug(cause)):
            return
        (member, seed), before = suspect, self._rerunner.left
        case = self._tracer.shrunk(seed, self._earlier, share=0.5)
        # One that was cut short proves nothing, and one as small is another form of the same bug.
        if self._rerunner.left < 0.6 * before or case.work < 3 * cause.case.work:
            return
        root = self._tracer.root(seed, case, self._earlier)
        if all(call_of(root) != call_of(old.root) for old in self._causes):
            found = self._add(seed, case, root)
            covered = found.own_among(cause.members)
            is_vague = found.owns(cause.shrunk) or len(covered) >= len(cause.members) - 1
            cause.members = _moved([member, *([] if is_vague else covered)], cause.members, found)

    def _likeliest_to_hide_a_bug(self, cause: Cause) -> tuple[Failed, Failed] | None:
        """Its largest failure that stays one with plain values, before and after it gets them."""
        rerunner, key = self._rerunner, cause.telling_key
        if cause.kind not in PREDICTED or cause.history or rerunner.left < _CALLS_FOR_A_SEARCH:
            return None
        members = [one for one in cause.members if cost([one.case]) <= rerunner.left / 40]
        members.sort(key=lambda one: -one.case.work)
        members = [*members[:_LARGEST], *thinned(members[_LARGEST:], _OTHERS)]
        for other in self._causes:
            shared = set() if other is cause else set(map(id, other.own_among(members)))
            members = [one for one in members if id(one) not in shared]
        if len(members) < 3:
            return None
        plain = [replace(one.case, values=None, pattern="ramp") for one in members]
        case = rerunner.first_failing(Likeness(cause.kind), plain[: rerunner.affordable(plain)])
        member = seed = members[0]
        if case and (failure := rerunner.failure(case)):
            member, seed = members[plain.index(case)], Failed(case, failure, case.traits)
        return None if key and all(rerunner.fitting(key, [seed.case])) else (member, seed)

    def _add(self, seed: Failed, case: Case, root: Case) -> Cause:
        cause = self._tracer.cause_of(seed, case, self._unclaimed, self._earlier)
        claimed, cause.members, cause.turns_into = cause.members, [], root
        self._causes.append(cause)
        self._give(cause, claimed)
        return cause

    def _give(self, cause: Cause, failures: Iterable[Failed]) -> None:
        self._unclaimed = _moved(failures, self._unclaimed, cause)

    def _nearest(self, failed: Failed) -> Cause:
        """Past the limit on tracing, a new kind of failure is shown as it is rather than lost."""
        kind, row = failed.failure.kind, Table([failed.seen])
        if alike := [cause for cause in self._causes if cause.kind == kind]:
            return min(
                alike, key=lambda one: sum(not c.test(row)[0] for c in one.trigger.conditions)
            )
        finding = Rerunner.unanswered(failed.case, failed.failure)
        self._causes.append(Cause(failed.case, finding, kind))
        return self._causes[-1]


def _moved(some: Iterable[Failed], among: Sequence[Failed], to: Cause) -> list[Failed]:
    """Make some failures members of a cause, and return the rest."""
    chosen = set(map(id, some))
    to.members += [one for one in among if id(one) in chosen]
    return [one for one in among if id(one) not in chosen]
