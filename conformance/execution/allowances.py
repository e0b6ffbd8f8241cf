"""What a very large case may take, and how to tell a limit or a refusal of it from a bug.

A kernel that copies, fills or scans a huge array is not wrong. It is stopped before it harms the
machine, and the case is not judged.
"""

import re
from typing import NamedTuple

from ...backends.errors import is_raised_on_purpose
from ..ops.case import Case

OUT_OF_MEMORY = "the call asked for more memory than the machine has"
NEEDS_A_WORKER = "a very large case needs a worker process, so that it can be stopped"

# What C++, Fortran, torch, onnxruntime and CUDA say when an allocation fails.
_ALLOCATION_FAILED = re.compile(
    r"bad_alloc|out of memory|memory limit|resource.exhausted"
    r"|(n't|not|failed to|unable to|error) alloc|allocation fail",
    re.IGNORECASE,
)
_MENTIONS_SIZE = re.compile(
    r"too (large|big|many|long|high)|32.?bit|int32|int_max|2 ?(\*\*|\^) ?3[12]|1 ?<< ?3[12]"
    r"|numeric_limits|exceed|overflow|support|\bfit\b|at most|\bmust\b|(less|smaller) than",
    re.IGNORECASE,
)


class Allowance(NamedTuple):
    """The time, and the growth of its process, at which a call is stopped."""

    seconds: int = 0
    mebibytes: int = 0


NO_ALLOWANCE = Allowance()


def allowance_for(case: Case) -> Allowance:
    if not case.needs_limits:
        return NO_ALLOWANCE
    if not case.has_huge_array:
        return Allowance(seconds=10, mebibytes=1024)
    # For many outputs, a kernel has to read much of the input.
    return Allowance(seconds=10 if case.has_many_outputs else 3, mebibytes=256)


def says_out_of_memory(text: str) -> bool:
    return bool(_ALLOCATION_FAILED.search(text))


def refuses_the_size(error: BaseException) -> bool:
    """Return whether an error comes from a check of a call's size, and not from an overflow."""
    if isinstance(error, ValueError | OverflowError) and is_raised_on_purpose(error):
        return True
    if isinstance(error, IndexError | OverflowError | SystemExit):
        return False
    return isinstance(error, AssertionError) or bool(_MENTIONS_SIZE.search(str(error)))
