"""Finds a call that launches a kernel, and then answers with something else."""

from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...backends.evidence.ledger import Fallback, Ledger
from ...reference.arrays import Array
from ...reference.expected import Expected
from ..generators.seed_bits import SeedBits
from .judge import Trial, compare

UNUSED = Fallback("a kernel ran, but the answer stays right when its launch is left out")


def answers_without_kernel(
    passed: Trial, judge: Callable[[Trial], Trial], beyond_luck: bool
) -> bool:
    """Whether a call with other values is still right when no kernel runs.

    `passed` has recorded its launches. Each one that is left out returns what it did then, so a
    status code sends the call the same way. With `beyond_luck`, an answer that is easy to hit on
    does not count.
    """
    assert passed.ledger.recorded is not None
    seed = SeedBits.USAGE.cleared(passed.case.seed) ^ 1 << SeedBits.VARIANT
    twin = Trial.of(replace(passed.case, pattern="uniform", seed=seed, values=None))
    results = {name: deque(map(_blank, some)) for name, some in passed.ledger.recorded.items()}
    twin.ledger = Ledger(replayed=defaultdict(deque, results))
    earlier = [array.copy() for array in passed.got]
    judge(twin)
    # Without a launch to leave out, as when a table comes from a cache, nothing has been shown.
    if twin.failure or twin.refusal is not None or not twin.ledger.ran:
        return False
    # Only now, or a buffer that no kernel wrote could hold what the reference left in that memory.
    expected = twin.case.expected(twin.arrays)
    if compare(expected, twin.got) is not None:
        return False
    return not (beyond_luck and _may_be_luck(expected, twin.arrays, earlier))


def _may_be_luck(expected: Sequence[Expected], inputs: list[Array], earlier: list[Array]) -> bool:
    """Whether a buffer could be right as it was filled, or from a stale input or answer."""
    sizes = np.abs(expected[0].value.astype(np.float64).ravel())
    if not np.any(np.isfinite(sizes) & (sizes > 0)) or compare(expected, earlier) is None:
        return True
    copies = (np.abs(one.astype(np.float64).ravel()) for one in inputs if one.size == sizes.size)
    return any(np.allclose(copy, sizes) for copy in copies)


def _blank(result: Any) -> Any:
    """Return a kernel's result with zeros for its arrays, which may be a table of indices."""
    if type(result) in (tuple, list):
        return type(result)(map(_blank, result))
    if isinstance(result, np.ndarray):
        return np.zeros_like(result)
    return result.new_zeros(result.shape) if hasattr(result, "new_zeros") else result
