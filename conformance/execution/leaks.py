"""Tells a leak from a cache: only a leak goes on growing when one call is repeated.

The backend is called directly, on plain arrays. The judge's guarded memory, reference answers and
records take memory of their own, and so have no part in a measurement.
"""

import ctypes
import gc
import warnings
from collections.abc import Sequence
from contextlib import suppress
from statistics import median

import psutil

from ...backends.native_runtime.sanitizers import address_is_watched
from ..ops.case import Case
from ..ops.table import OPS
from ..planning.shrink import cost
from .judge import Failure
from .session import Session
from .symptoms import LEAK

_ROUND = 100  # calls of a small case, or as many as cost the same
_LEAST_RATE = 512  # bytes for each of those; less is within the allocator's noise
# Growth must keep up for these rounds, or until it has taken this much: a pool may be filling.
_ROUNDS, _ENOUGH = 30, 256 << 20
_LEAST_ROUNDS = 3
_MOST_SUSPECTS = 25
# A round of a costlier case would have too few calls to tell a leak from the allocator's habits.
_MOST_COST = 10


def suspect_among(session: Session, cases: Sequence[Case]) -> Case | None:
    """Return a case under which memory grows for a few rounds, for `leak_in` to confirm."""
    cheap = sorted((one for one in cases if cost([one]) <= _MOST_COST), key=lambda one: one.work)
    cheap = cheap[:: len(cheap) // _MOST_SUSPECTS + 1]
    # All together first, since that usually ends the search after one round.
    if not (cheap and _steady_rate(session, cheap, _LEAST_ROUNDS)):
        return None
    return next((one for one in cheap if _steady_rate(session, [one], _LEAST_ROUNDS)), None)


def leak_in(session: Session, case: Case) -> Failure | None:
    if not (rate := _steady_rate(session, [case], _ROUNDS)):
        return None
    size = f"{rate / 1e6:.1f} MB" if rate >= 1e6 else f"{rate / 1e3:.1f} kB"
    message = f"leaks about {size} in each call, however often it is repeated"
    return Failure("memory", message, symptoms=frozenset({LEAK}))


def _steady_rate(session: Session, cases: Sequence[Case], rounds: int) -> float:
    """Return the bytes that each call adds, or 0 as soon as one round adds next to none."""
    if address_is_watched():  # that sanitizer holds on to freed memory
        return 0
    calls = list(cases) * max(int(_ROUND / cost(cases)), 1)
    gc.freeze()  # each measurement then searches only the new objects for cycles
    rates: list[float] = []
    level = _settled_memory()
    while len(rates) < _LEAST_ROUNDS or (len(rates) < rounds and sum(rates) * len(calls) < _ENOUGH):
        made = _call_each(session, calls, level + _ENOUGH // 2)
        # Each round starts where the last one ended, so memory that comes and goes cancels out.
        before, level = level, _settled_memory()
        rates.append((level - before) / made)
        if rates[-1] < _LEAST_RATE * cost(cases) / len(cases):
            return 0
    return median(rates)


def _call_each(session: Session, calls: Sequence[Case], most_memory: int) -> int:
    """Return how many calls were made. It stops early rather than exhaust the machine."""
    backend, process = session.backend, psutil.Process()
    for made, case in enumerate(calls, 1):
        arrays, p = case.as_called(case.arrays())
        # An error has been judged already, and the path to it may leak too.
        with session.watched(case), suppress(Exception), warnings.catch_warnings(action="ignore"):
            OPS[case.op].call(getattr(backend, case.op), arrays, p)
        if process.memory_info().rss > most_memory:
            return made
    return len(calls)


def _settled_memory() -> int:
    gc.collect()
    # Or freed memory would hide a leak until it is used up.
    getattr(ctypes.CDLL(None), "malloc_trim", int)(0)
    return int(psutil.Process().memory_info().rss)
