"""Finds an op that launches its kernel, and then answers with something else."""

from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...backends.evidence.ledger import Ledger, Results
from ..generators.seed_bits import SeedBits
from ..ops.case import Case
from .judge import compare, trials_of
from .session import Session

# One right answer may be luck, such as zeros in a fresh buffer.
_LEAST_RIGHT_ANSWERS = 3


def answers_without_kernel(session: Session, cases: Sequence[Case]) -> bool:
    """Whether all of these cases stay right when their launches are left out.

    Each runs once as usual, and then with other values and no launch. A launch that is left out
    returns what it did the first time, so that a status code does not set off an honest fallback.
    """
    right = 0
    for case in cases:
        seeds = (SeedBits.USAGE.cleared(case.seed) + step for step in (0, 1))
        twins = [replace(case, pattern="uniform", seed=seed, values=None) for seed in seeds]
        first, second = trials_of(twins, judged=True)
        recorded: Results = defaultdict(deque)
        first.ledger = Ledger(recorded=recorded)
        session.judge(first)
        is_telling = first.is_kernels_pass and compare(second.expected, first.got) is not None
        if is_telling:
            blanks = {kernel: deque(map(_blank, results)) for kernel, results in recorded.items()}
            second.ledger = Ledger(replayed=defaultdict(deque, blanks))
            session.judge(second)
            if second.failure or second.refusal is not None:
                return False
            right += 1
    return right >= _LEAST_RIGHT_ANSWERS


def _blank(result: Any) -> Any:
    """Return a kernel's result with zeros for its arrays, which may be a table of indices."""
    if type(result) in (tuple, list):
        return type(result)(map(_blank, result))
    if isinstance(result, np.ndarray):
        return np.zeros_like(result)
    return result.new_zeros(result.shape) if hasattr(result, "new_zeros") else result
