"""The bugs that a known deviation or the baseline accounts for, and what each has covered."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from msgspec import structs

from ...reports.finding_words import worse_text
from ...reports.record import Deviation, Finding, Signature
from ..diagnosis.cause import Cause
from ..diagnosis.failures import Failed
from ..diagnosis.known_deviations import forms_of
from ..diagnosis.reruns import Rerunner
from ..diagnosis.signatures import (
    always_kills,
    covers,
    is_better,
    is_worse,
    may_cause,
    missing_signs,
    shows_in_one_call,
)
from ..ops.case import Case
from ..ops.conditions import meets
from ..planning.declaration import Declaration

# Where some cases inside a crash's condition pass, the others are still tried, up to this many
# deaths. Where all of them crash, the witness is enough.
_MOST_DEATHS = 50
_MOST_KEPT = 2_000
# Kept cases run first. If all that have changed were recorded, the op would look wholly broken.
_MOST_RECORDED = 5


@dataclass(eq=False)
class Excuse:
    signature: Signature
    source: Deviation | Finding  # an entry of --known, or a finding of --baseline
    # Once it is gone or worse, it covers nothing.
    state: Literal["unchecked", "holds", "gone", "worse"] = "unchecked"
    worse_in: str = ""
    count: int = 0  # of the failures that it has covered
    deaths: int = 0
    failures: list[Failed] = field(default_factory=list)  # the first of them
    traced: Cause | None = None  # for a bug that shows only after earlier calls

    @property
    def is_known(self) -> bool:
        return isinstance(self.source, Deviation)

    @property
    def is_lethal(self) -> bool:
        """Whether the cases inside its condition are to be held back."""
        is_costly = "timeout" in self.signature.symptom.kinds or self.deaths >= _MOST_DEATHS
        return is_costly or always_kills(self.signature)


class Excuses:
    def __init__(
        self, known: Sequence[Deviation], old: Sequence[Finding], declared: Declaration
    ) -> None:
        self._declared = declared
        every = [Excuse(entry.signature, entry) for entry in known if entry.signature]
        every += [Excuse(signature, finding) for finding in old for signature in finding.signatures]
        self.all = [excuse for excuse in every if excuse.signature.op in (*declared.ops, "close")]
        self._lethal = [excuse for excuse in self.all if excuse.is_lethal]

    @property
    def active(self) -> list[Excuse]:
        return [excuse for excuse in self.all if excuse.state in ("unchecked", "holds")]

    def signatures(self, op: str) -> list[Signature]:
        return [excuse.signature for excuse in self.active if excuse.signature.op == op]

    def keys(self) -> set[str]:
        """Return the signs that a worker has to look for."""
        return {sign for excuse in self.active for sign in excuse.signature.symptom.signs}

    def holds_back(self, case: Case) -> bool:
        lethal = (excuse.signature for excuse in self._lethal)
        return any(bug.op == case.op and meets(case, bug.when) for bug in lethal)

    def take(self, failed: Failed) -> Excuse | None:
        """Return the excuse that covers a failure, if one does, and count it there."""
        suspects = [excuse for excuse in self.active if may_cause(excuse.signature, failed)]
        covering = [excuse for excuse in suspects if covers(excuse.signature, failed)]
        # Where two bugs meet, the wrong values may look like neither's.
        excuse = next(iter(covering or suspects[: len(suspects) > 1]), None)
        if excuse:
            excuse.count += 1
            excuse.failures += [failed][: _MOST_KEPT - len(excuse.failures)]
            excuse.deaths += failed.failure.kind == "crash"
            if excuse.deaths == _MOST_DEATHS:
                self._lethal.append(excuse)
        return excuse

    def check(self, rerunner: Rerunner) -> list[Failed]:
        """Run each one's cases again. Return the failures that the run is to record."""
        shown = []
        for excuse in self.all:
            if shows_in_one_call(excuse.signature) and excuse.signature.op != "close":
                shown += check(excuse, rerunner, self._declared)
        self._lethal = [excuse for excuse in self.active if excuse.is_lethal]
        return shown


def check(excuse: Excuse, rerunner: Rerunner, declared: Declaration) -> list[Failed]:
    """Set its state. Return a failure that shows that it holds, and any that have got worse."""
    signature = excuse.signature
    witness = Case.from_id(signature.witness)
    # A known deviation's witness runs whatever the backend declares, unless the user rules it out.
    forms = list(filter(declared.is_selected, forms_of(witness) if excuse.is_known else [witness]))
    of_witness = rerunner.each(forms, signature.symptom.signs, anyway=excuse.is_known)
    kept = {Case.from_id(case): then for case, then in signature.cases.items()}
    others = rerunner.each([case for case in kept if case != witness], signature.symptom.signs)

    again = [failed for failed in (of_witness + others).failing if failed.case in kept]
    worse = [failed for failed in again if is_worse(failed.failure.damage, kept[failed.case])]
    # A fix for a part of the bug changes what the rest of it looks like.
    mended = (failed for failed in again if is_better(failed.failure.damage, kept[failed.case]))
    lost = set[str]().union(*(missing_signs(signature.symptom, failed) for failed in mended))
    signs = tuple(sign for sign in signature.symptom.signs if sign not in lost)
    signature = structs.replace(signature, symptom=structs.replace(signature.symptom, signs=signs))
    excuse.signature = signature
    # One that now has another symptom is not covered, and so is recorded as a new failure.
    changed = [failed for failed in again if not covers(signature, failed)]
    failing = [*of_witness.failing, *(f for f in others.failing if covers(signature, f))]
    # Where no failure is kept, the bug's answers vary, and its witness may pass by luck.
    is_steady = signature.is_rough or any(then.elements for then in kept.values())
    if inside := [failed for failed in worse if may_cause(signature, failed)]:
        excuse.state = "worse"
        case, failure = inside[0].case, inside[0].failure
        excuse.worse_in = worse_text(case.id, failure.damage, kept[case])
    elif failing:
        excuse.state = "holds"
    elif (excuse.is_known and forms) or (of_witness.passing and is_steady):
        excuse.state = "gone"
    return list(dict.fromkeys([*failing[:1], *worse[:_MOST_RECORDED], *changed[:_MOST_RECORDED]]))
