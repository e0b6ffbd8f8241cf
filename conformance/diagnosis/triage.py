"""From the failing cases of one op to their causes: which to trace, and which go with them."""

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

_MOST_CAUSES = 12
_MOST_SEARCHED = 3  # causes, for a second bug among their failures
_LARGEST_TRIED = 8  # of those failures
_OTHERS_TRIED = 32
_CALLS_FOR_A_SEARCH = 600


class Triage:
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
        self._causes: list[Cause] = []
        self._owners: dict[Failed, int | None] = {}  # the place of each one's cause in the list
        self._tried: set[Failed] = set()

    def causes(self, failures: Sequence[Failed], most: int = _MOST_CAUSES) -> list[Cause]:
        """Several of them may be one bug, which `merging` finds out."""
        self._owners = dict.fromkeys(failures)
        causes = self._causes
        searched = 0
        while len(causes) < most and (self._rerunner.left > 0 or not causes):
            unclaimed = self._members(None)
            # A bug of many forms must not use up the calls before any search.
            is_due = not unclaimed or len(causes) >= _MOST_SEARCHED + 2 * searched
            if is_due and searched < min(len(causes), _MOST_SEARCHED):
                self._search_within(searched)
                searched += 1
            elif unclaimed:
                # The first few are likely of the commonest cause, which must be set aside first.
                self._settle(cheapest_first(unclaimed[:20])[0])
            else:
                break
        for failed in self._members(None):
            self._give(self._nearest(failed), [failed])
        return [replace(cause, members=self._members(n)) for n, cause in enumerate(causes)]

    @property
    def _earlier(self) -> list[Cause]:
        return [*self._fatal, *self._causes]

    def _members(self, number: int | None) -> list[Failed]:
        return [failed for failed, owner in self._owners.items() if owner == number]

    def _give(self, number: int, failures: Iterable[Failed]) -> None:
        self._owners.update((failed, number) for failed in failures if failed in self._owners)

    def _settle(self, seed: Failed) -> None:
        """Trace a failure that no cause has claimed."""
        if self._joins_an_explained_cause(seed):
            return
        case = self._tracer.shrunk(seed, self._earlier)
        root = self._tracer.root(seed, case, self._earlier)
        if self._widens_a_cause(seed, case, root):
            return
        cause = self._add(seed, case, root)
        # Shrinking may have slipped into another cause. A second try stays out of that one.
        if seed in self._tried or not cause.members:
            self._give(len(self._causes) - 1, [seed])
        self._tried.add(seed)

    def _joins_an_explained_cause(self, seed: Failed) -> bool:
        """A cause may have had too many failures to examine. Tracing this would only repeat it."""
        others = [failed for failed in self._members(None) if failed.failure.kind in PREDICTED]
        for number, cause in enumerate(self._causes):
            key = cause.telling_key
            if key and seed in others and self._tracer.fitting(key, [seed]).get(seed):
                fits = self._tracer.fitting(key, others)
                self._give(number, [seed, *filter(fits.get, others)])
                return True
        return False

    def _widens_a_cause(self, seed: Failed, case: Case, root: Case) -> bool:
        """If the case turns into an earlier cause's, drop the terms that it does without."""
        kind = seed.failure.kind
        for number, old in enumerate(self._causes):
            if old.kind != kind or kind not in PREDICTED or old.telling_key:
                continue
            if not (
                _is_same_call(old.root, root) and meets(case, needed_part(old.trigger, case.op))
            ):
                continue
            again = self._rerunner.first_failing(Likeness([kind]), [case])
            if not (again and missing_signs(old.signature.symptom, again)):
                row = Table([case])
                wider = Condition.of(term for term in old.trigger.terms if row.marks(term)[0])
                self._causes[number] = replace(old, trigger=wider)
                covered = self._causes[number].own_among(self._members(None))
                self._give(number, covered if wider != old.trigger else [seed])
                return True
        return False

    def _search_within(self, number: int) -> None:
        """Look for a second bug whose cases happen to meet this cause's trigger."""
        cause = self._causes[number]
        members = self._members(number)
        if not (suspect := self._likeliest_to_hide_a_bug(cause, members)):
            return
        member, seed = suspect
        before = self._rerunner.left
        case = self._tracer.shrunk(seed, self._earlier, share=0.5)
        # One that was cut short proves nothing, and one as small is another form of the same bug.
        if self._rerunner.left < 0.6 * before or case.work < 3 * cause.case.work:
            return
        root = self._tracer.root(seed, case, self._earlier)
        if not any(_is_same_call(old.root, root) for old in self._causes):
            found = self._add(seed, case, root)
            covered = found.own_among(members)
            is_vague = covers(found.signature, cause.shrunk) or len(covered) >= len(members) - 1
            self._give(len(self._causes) - 1, [member] if is_vague else [member, *covered])

    def _likeliest_to_hide_a_bug(
        self, cause: Cause, members: Sequence[Failed]
    ) -> tuple[Failed, Failed] | None:
        """Return its largest failure that stays one with plain values, without and with them."""
        rerunner = self._rerunner
        if cause.kind not in PREDICTED or rerunner.left < _CALLS_FOR_A_SEARCH:
            return None
        cheap = [failed for failed in members if cost([failed.case]) <= rerunner.left / 40]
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
        is_explained = cause.telling_key and self._tracer.fitting(cause.telling_key, [seed]).get(
            seed
        )
        return None if is_explained else (member, seed)

    def _add(self, seed: Failed, case: Case, root: Case) -> Cause:
        cause = self._tracer.cause_of(seed, case, self._members(None), self._earlier)
        self._causes.append(replace(cause, root=root))
        self._give(len(self._causes) - 1, cause.members)
        return cause

    def _nearest(self, failed: Failed) -> int:
        """Past the limit on tracing, a new kind of failure is shown as it is rather than lost."""
        row = Table([failed.case])
        broken = {
            number: sum(not row.marks(term)[0] for term in cause.trigger.terms)
            for number, cause in enumerate(self._causes)
            if Likeness.of(cause.shrunk.failure).holds(failed.failure)
            or (
                cause.kind == "state"
                and any(failed.failure.kind == old.failure.kind for old in cause.members)
            )
        }
        if not broken:
            self._causes.append(Cause(failed, failed))
        return min(broken, key=broken.__getitem__, default=len(self._causes) - 1)


def _is_same_call(first: Case | None, second: Case) -> bool:
    """Whether two cases differ in nothing but their values."""

    def call(case: Case) -> object:
        return case.p, case.shapes, case.dtype, case.view and case.view.kind

    return first is not None and call(first) == call(second)
