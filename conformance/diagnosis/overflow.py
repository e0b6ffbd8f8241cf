"""Traces a failure on a huge array to the size at which it begins.

Such a case cannot be shrunk step by step: a smaller one passes, and each try may end a process. So
like cases are run just beyond each limit of a 32-bit integer, and then just short of it. A *reach*
is the number of elements that such a case is built for.
"""

from collections.abc import Sequence
from dataclasses import replace

from ...reports.condition import Condition, Has
from ..generators.huge import SLICES
from ..ops.case import MAX_ELEMENTS, Case
from ..ops.traits import HUGE
from ..planning.huge_cases import LIMITS, MILLIONS, like
from .cause import Cause, Overflow
from .failures import Failed
from .reruns import Likeness, Rerunner

# An overflow may end in any of these, depending on where the offset leads.
_ANY_WRONG_ANSWER = Likeness(("value", "shape", "error", "memory", "race", "crash"))


def without_huge_array(seed: Failed, rerunner: Rerunner) -> Case | None:
    """Return a like case that fails in the same way, and has no huge array, if there is one."""
    assert seed.case.miniature
    reaches = (*MILLIONS, MAX_ELEMENTS // 2)
    cases = [seed.case.miniature, *(case for reach in reaches for case in _like(seed.case, reach))]
    failed = rerunner.first_failing(Likeness.of(seed.failure), cases)
    return failed.case if failed else None


def cause_of_overflow(seed: Failed, others: Sequence[Failed], rerunner: Rerunner) -> Cause | None:
    """Return the cause of a failure that needs a huge array, or None if it does not recur."""
    failed = None
    overflow = None
    dtype = seed.case.dtype
    for limit in sorted(LIMITS, key=lambda limit: limit.reach(dtype)):
        reach = limit.reach(dtype)
        if failed := rerunner.first_failing(_ANY_WRONG_ANSWER, _like(seed.case, reach)):
            shorter = _like(seed.case, reach // SLICES * (SLICES - 2))
            below = rerunner.run_all(shorter, keys=())
            if below.passing and not below.failing:
                overflow = Overflow(str(limit), max(case.largest_array for case in below.passing))
            break
    shrunk = rerunner.afresh((failed or seed).case)
    if shrunk is None:
        return None
    members = [other for other in others if other.case.has_huge_array]
    cause = Cause(shrunk, shrunk, members, Condition((Has((HUGE,)),)))
    return replace(cause, overflow=overflow)


def _like(case: Case, reach: int) -> list[Case]:
    """Return cases like this one for another reach. They have a small output if it has."""
    family = case.family
    sparse = [] if case.has_many_outputs else like(case, family.far_apart, reach)
    return sparse or like(case, family.many_outputs, reach)
