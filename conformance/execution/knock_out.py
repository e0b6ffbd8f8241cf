"""Finds a call that launches a kernel, and then answers with something else."""

from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ...backends.evidence.ledger import Fallback, Ledger
from ..generators.seed_bits import SeedBits
from .judge import Trial, compare

UNUSED = Fallback("a kernel ran, but the answer stays right when its launch is left out")


def answers_without_kernel(passed: Trial, judge: Callable[[Trial], Trial]) -> bool:
    """Whether a call with other values is still right when no kernel runs.

    `passed` has recorded its launches. Each one that is left out returns what it did then, so a
    status code sends the call the same way.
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
    # Nor may a buffer of zeros, or the earlier answer, be right by luck.
    is_telling = any(np.any(one.value) for one in expected) and compare(expected, earlier)
    return bool(is_telling) and compare(expected, twin.got) is None


def _blank(result: Any) -> Any:
    """Return a kernel's result with zeros for its arrays, which may be a table of indices."""
    if type(result) in (tuple, list):
        return type(result)(map(_blank, result))
    if isinstance(result, np.ndarray):
        return np.zeros_like(result)
    return result.new_zeros(result.shape) if hasattr(result, "new_zeros") else result
