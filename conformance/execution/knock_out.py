"""Detects a backend that launches its kernel, but computes its answer in some other way.

The test is to knock the kernel out: the call is made again with every launch skipped. If the answer
is still right, it did not come from the kernel, and the case counts as a fallback, not a pass.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...backends.evidence.ledger import Fallback, Ledger
from ...reference.arrays import Array
from ...reference.expected import Expected
from ..generators.seed_bits import SeedBits
from .comparison import compare
from .judge import Trial

UNUSED = Fallback("a kernel ran, but the answer stays right when its launch is left out")
_FEWEST_BYTES = 16


def answers_without_kernel(
    passed: Trial, judge: Callable[[Trial], Trial], beyond_luck: bool
) -> bool:
    """Return whether the same call, on other values, is still right when no kernel runs.

    `passed` is a right answer whose launches were recorded. Each skipped launch returns its
    recorded result, so a status code sends the call down the same path. With `beyond_luck`, an
    answer that is easy to hit by chance does not count.
    """
    assert passed.ledger.recorded is not None
    # This seed gives other values, the same placement in memory and the plainest way to call.
    seed = SeedBits.USAGE.cleared(passed.case.seed) ^ (1 << SeedBits.VARIANT)
    rerun = Trial.of(replace(passed.case, pattern="uniform", seed=seed, values=None))
    results = {
        name: deque(map(_with_zeroed_arrays, recorded))
        for name, recorded in passed.ledger.recorded.items()
    }
    rerun.ledger = Ledger(replayed=defaultdict(deque, results))
    earlier_answer = [array.copy() for array in passed.got]
    judge(rerun)
    # Without a launch to leave out, as when a table comes from a cache, nothing has been shown.
    if rerun.failure or rerun.refusal is not None or not rerun.ledger.ran:
        return False
    # The reference runs after the backend. Otherwise a buffer that no kernel wrote could hold the
    # right answer, left in that memory by the reference.
    expected = rerun.case.expected(rerun.arrays)
    if compare(expected, rerun.got) is not None:
        return False
    return not (beyond_luck and _may_be_luck(expected, rerun.arrays, earlier_answer))


def _may_be_luck(
    expected: Sequence[Expected], inputs: list[Array], earlier_answer: list[Array]
) -> bool:
    """Return whether an unwritten buffer could hold the right answer by chance.

    It could if the answer has no finite value but zero, equals the earlier answer, or equals an
    input up to its signs. Booleans and narrow integers have so few values that it also could if
    they are few, or all alike.
    """
    value = expected[0].value
    if expected[0].dtype.itemsize == 1 and (
        value.size < _FEWEST_BYTES or value.min() == value.max()
    ):
        return True
    magnitudes = np.abs(expected[0].value.astype(np.float64).ravel())
    if not np.any(np.isfinite(magnitudes) & (magnitudes > 0)):
        return True
    if compare(expected, earlier_answer) is None:
        return True
    return any(
        np.allclose(np.abs(array.astype(np.float64).ravel()), magnitudes)
        for array in inputs
        if array.size == magnitudes.size
    )


def _with_zeroed_arrays(result: Any) -> Any:
    """Return a kernel's result with its arrays replaced by zeros.

    Zeros are safe even where the caller uses the array as a table of indices.
    """
    if type(result) in (tuple, list):
        return type(result)(map(_with_zeroed_arrays, result))
    if isinstance(result, np.ndarray):
        return np.zeros_like(result)
    return result.new_zeros(result.shape) if hasattr(result, "new_zeros") else result
