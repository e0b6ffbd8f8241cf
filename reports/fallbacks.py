"""What a result says about fallbacks: cases that something other than the kernel answered.

Such an answer is no pass, since it shows nothing about the code under test.
"""

from collections.abc import Iterator

from .record import JUDGED, OpResult, Result
from .text import plural

# A kernel that answered fewer cases than this, beside ten times as many that fell back, has hardly
# been tested: the run tries several times its budget to find cases that reach a kernel.
_FEW_LAUNCHES = 20
_FALLBACKS_FOR_EACH = 10
_MOST_TRAITS = 6  # in one sentence


def lacks_evidence(op: OpResult) -> bool:
    """Return whether an op's kernel answered no case, or too few to speak for the op."""
    is_outnumbered = op.counts.fell_back > _FALLBACKS_FOR_EACH * op.launched
    has_run = op.launched >= _FEW_LAUNCHES or op.counts.failed or op.counts.known
    return is_outnumbered and not has_run


def why_no_evidence(op: OpResult) -> str:
    """Return the reason why an op that `lacks_evidence` makes the run incomplete."""
    others = f"something else answered {plural(op.counts.fell_back, 'case')}"
    if not op.launched:
        cases = "case with elements" if op.counts.passed else "case"
        return f"{op.op}: its kernel answered no {cases}, and {others}"
    return (
        f"{op.op}: a kernel ran in only {plural(op.launched, 'case')} with elements, and {others}"
    )


def traits_with(op: OpResult, *statuses: str) -> list[str]:
    """Return the traits that some case with one of these statuses had."""
    tables = [op.pairs[status] for status in statuses if status in op.pairs]
    return [name for i, name in enumerate(op.traits) if any(table[i][i] for table in tables)]


def which_fell_back(op: OpResult) -> str:
    """Return a text such as "412 cases (no case with float16 was judged)"."""
    judged = traits_with(op, *JUDGED)
    only = [trait for trait in traits_with(op, "fell_back") if trait not in judged]
    text = plural(op.counts.fell_back, "case")
    if op.counts.judged >= _FEW_LAUNCHES and only:
        text += f" (no case with {' or '.join(only[:_MOST_TRAITS])} was judged)"
    return text


def sentences(result: Result) -> Iterator[str]:
    """Yield a text for each op with fallbacks: how many, the commonest reason, and an example."""
    for op in result.ops:
        if op.counts.fell_back:
            reason, *others = op.fallbacks or ["no reason was recorded"]
            more = f" (and {plural(len(others), 'other reason')})" if others else ""
            yield f"{op.op}, {which_fell_back(op)}: {reason}{more}\nsuch as {op.fallback_case}"


def ops_without_kernel(result: Result) -> list[str]:
    """Return the ops that passed as plain code, if other ops of the backend have kernels."""
    if not any(op.launched for op in result.ops):
        return []
    passed = (op for op in result.ops if op.counts.passed)
    return [op.op for op in passed if not (op.launched or op.counts.fell_back)]
