"""Excuses: the bugs that a known deviation or the baseline already accounts for.

An excuse's signature has a condition, a symptom, a witness (a case that fails), and some kept cases
with how wrong each answer was. A failure that the signature covers is counted and not traced. The
witness and the kept cases are run again to see whether the bug is gone, or has got worse.
"""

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
_MOST_KEPT = 2_000  # failures for each excuse; any more are only counted
# Kept cases run first. If all that have changed were recorded, the op would look wholly broken.
_MOST_RECORDED = 5


@dataclass(eq=False)
class Excuse:
    """One excused bug in one op, and what this run has seen of it."""

    signature: Signature
    source: Deviation | Finding  # an entry of --known, or a finding of --baseline
    # Once it is gone or worse, it covers nothing.
    state: Literal["unchecked", "holds", "gone", "worse"] = "unchecked"
    worse_in: str = ""  # describes a case that has got worse
    count: int = 0  # the number of failures that it has covered
    deaths: int = 0
    failures: list[Failed] = field(default_factory=list)  # the first of those failures
    traced: Cause | None = None  # for a bug that shows only after earlier calls

    @property
    def is_known(self) -> bool:
        """Whether the excuse comes from a known deviation, and not from the baseline."""
        return isinstance(self.source, Deviation)

    @property
    def is_lethal(self) -> bool:
        """Whether the cases inside its condition are to be held back."""
        is_costly = "timeout" in self.signature.symptom.kinds or self.deaths >= _MOST_DEATHS
        return is_costly or always_kills(self.signature)


class Excuses:
    """All the excuses of a run: those for the backend's ops, and for a failure of its close()."""

    def __init__(
        self, known: Sequence[Deviation], old: Sequence[Finding], declared: Declaration
    ) -> None:
        self._declared = declared
        excuses = [Excuse(entry.signature, entry) for entry in known if entry.signature]
        excuses += [
            Excuse(signature, finding) for finding in old for signature in finding.signatures
        ]
        self.all = [excuse for excuse in excuses if excuse.signature.op in (*declared.ops, "close")]
        self._lethal = [excuse for excuse in self.all if excuse.is_lethal]

    @property
    def active(self) -> list[Excuse]:
        return [excuse for excuse in self.all if excuse.state in ("unchecked", "holds")]

    def signatures(self, op: str) -> list[Signature]:
        return [excuse.signature for excuse in self.active if excuse.signature.op == op]

    def may_cover_once_traced(self, op: str) -> bool:
        """Return whether the op has an excused bug that comes of earlier calls."""
        return any("state" in signature.symptom.kinds for signature in self.signatures(op))

    def keys(self) -> set[str]:
        """Return the signs that a worker has to look for."""
        return {sign for excuse in self.active for sign in excuse.signature.symptom.signs}

    def holds_back(self, case: Case) -> bool:
        """Return whether a case is not to run, as an excused bug would crash or hang on it."""
        lethal = (excuse.signature for excuse in self._lethal)
        return any(bug.op == case.op and meets(case, bug.when) for bug in lethal)

    def take(self, failed: Failed) -> Excuse | None:
        """Return the excuse that covers a failure, if one does, and count it there."""
        suspects = [excuse for excuse in self.active if may_cause(excuse.signature, failed)]
        covering = [excuse for excuse in suspects if covers(excuse.signature, failed)]
        if covering:
            excuse = covering[0]
        elif len(suspects) > 1:  # Where two bugs meet, the wrong values may look like neither's.
            excuse = suspects[0]
        else:
            return None
        excuse.count += 1
        if len(excuse.failures) < _MOST_KEPT:
            excuse.failures.append(failed)
        excuse.deaths += failed.failure.kind == "crash"
        if excuse.deaths == _MOST_DEATHS:
            self._lethal.append(excuse)
        return excuse

    def check(self, rerunner: Rerunner) -> list[Failed]:
        """Run each excuse's cases again, and return the failures that the run is to record."""
        shown = []
        for excuse in self.all:
            if shows_in_one_call(excuse.signature) and excuse.signature.op != "close":
                shown += check(excuse, rerunner, self._declared)
        self._lethal = [excuse for excuse in self.active if excuse.is_lethal]
        return shown


def check(excuse: Excuse, rerunner: Rerunner, declared: Declaration) -> list[Failed]:
    """Run an excuse's witness and kept cases, and set its state.

    Return the failures to record: one that shows that the bug is still there, and a few that have
    got worse or have changed their symptom.
    """
    signature = excuse.signature
    witness = Case.from_id(signature.witness)
    # A known deviation's witness runs whatever the backend declares, unless the user rules it out.
    forms = list(filter(declared.is_selected, forms_of(witness) if excuse.is_known else [witness]))
    of_witness = rerunner.run_all(forms, signature.symptom.signs, anyway=excuse.is_known)
    kept = {Case.from_id(case): damage for case, damage in signature.cases.items()}
    others = rerunner.run_all([case for case in kept if case != witness], signature.symptom.signs)

    failing_again = [failed for failed in (of_witness + others).failing if failed.case in kept]
    worse = [
        failed for failed in failing_again if is_worse(failed.failure.damage, kept[failed.case])
    ]
    # A fix for a part of the bug changes what the rest of it looks like.
    mended = (
        failed for failed in failing_again if is_better(failed.failure.damage, kept[failed.case])
    )
    lost = set[str]().union(*(missing_signs(signature.symptom, failed) for failed in mended))
    signs = tuple(sign for sign in signature.symptom.signs if sign not in lost)
    signature = structs.replace(signature, symptom=structs.replace(signature.symptom, signs=signs))
    excuse.signature = signature
    # A kept case that fails with another symptom is not covered, and is recorded as a new failure.
    changed = [failed for failed in failing_again if not covers(signature, failed)]
    failing = [
        *of_witness.failing,
        *(failed for failed in others.failing if covers(signature, failed)),
    ]
    # Where no failure is kept, the bug's answers vary, and its witness may pass by luck.
    is_steady = signature.is_rough or any(damage.elements for damage in kept.values())
    if inside := [failed for failed in worse if may_cause(signature, failed)]:
        excuse.state = "worse"
        failed = inside[0]
        excuse.worse_in = worse_text(failed.case.id, failed.failure.damage, kept[failed.case])
    elif failing:
        excuse.state = "holds"
    elif (excuse.is_known and forms) or (of_witness.passing and is_steady):
        excuse.state = "gone"
    return list(dict.fromkeys([*failing[:1], *worse[:_MOST_RECORDED], *changed[:_MOST_RECORDED]]))
