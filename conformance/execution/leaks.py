"""Finds memory leaks. Unlike a cache, a leak goes on growing when one call is repeated.

Memory is measured after each round of calls. A case's cost is counted in calls of a small case. The
backend is called directly, on plain arrays, because the judge's guarded memory, reference answers
and records take memory of their own.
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
from .failure import Failure
from .session import Session
from .symptoms import LEAK

_ROUND_COST = 100  # a round is this many calls of a small case, or as many as cost the same
_LEAST_RATE = 512  # in bytes for each call of a small case; less is within the allocator's noise
# To confirm a leak, growth must go on for this many rounds or this many bytes. Growth that stops
# sooner may be a memory pool that is filling.
_CONFIRMING_ROUNDS = 30
_CONFIRMING_BYTES = 256 << 20
_LEAST_ROUNDS = 3  # of growth, before a case is even a suspect
_MOST_SUSPECTS = 25  # more cases are thinned out, since each may need rounds of its own
# A round of a costlier case would have too few calls to tell a leak from the allocator's habits.
_MOST_COST = 10


def suspect_among(session: Session, cases: Sequence[Case]) -> Case | None:
    """Return a case under which memory grows for a few rounds, for `leak_in` to confirm."""
    cheap = sorted(
        (case for case in cases if cost([case]) <= _MOST_COST), key=lambda case: case.work
    )
    cheap = cheap[:: len(cheap) // _MOST_SUSPECTS + 1]
    # All the cases are tried together first, since that usually ends the search after one round.
    if not (cheap and _steady_rate(session, cheap, _LEAST_ROUNDS)):
        return None
    return next((case for case in cheap if _steady_rate(session, [case], _LEAST_ROUNDS)), None)


def leak_in(session: Session, case: Case) -> Failure | None:
    """Return a failure if repeating this case makes memory grow steadily."""
    if not (rate := _steady_rate(session, [case], _CONFIRMING_ROUNDS)):
        return None
    size = f"{rate / 1e6:.1f} MB" if rate >= 1e6 else f"{rate / 1e3:.1f} kB"
    message = f"leaks about {size} in each call, however often it is repeated"
    return Failure("memory", message, symptoms=frozenset({LEAK}))


def _steady_rate(session: Session, cases: Sequence[Case], rounds: int) -> float:
    """Return the bytes that each call adds, or 0 as soon as one round adds next to none."""
    if address_is_watched():  # that sanitizer holds on to freed memory
        return 0
    calls = list(cases) * max(int(_ROUND_COST / cost(cases)), 1)
    gc.freeze()  # each measurement then searches only the new objects for cycles
    rates: list[float] = []
    memory = _settled_memory()
    while len(rates) < _LEAST_ROUNDS or (
        len(rates) < rounds and sum(rates) * len(calls) < _CONFIRMING_BYTES
    ):
        calls_made = _call_each(session, calls, memory + _CONFIRMING_BYTES // 2)
        # Each round starts where the last one ended, so memory that comes and goes cancels out.
        before = memory
        memory = _settled_memory()
        rates.append((memory - before) / calls_made)
        if rates[-1] < _LEAST_RATE * cost(cases) / len(cases):
            return 0
    return median(rates)


def _call_each(session: Session, calls: Sequence[Case], most_memory: int) -> int:
    """Make the calls, and return how many were made.

    The loop stops once the process holds more than `most_memory` bytes, to spare the machine.
    """
    backend = session.backend
    process = psutil.Process()
    for made, case in enumerate(calls, 1):
        arrays, p = case.as_called(case.arrays())
        # An error has been judged already, and the path to it may leak too.
        with (
            session.timeout_for(case),
            suppress(Exception),
            warnings.catch_warnings(action="ignore"),
        ):
            OPS[case.op].call(getattr(backend, case.op), arrays, p)
        if process.memory_info().rss > most_memory:
            return made
    return len(calls)


def _settled_memory() -> int:
    """Return the process's resident bytes, after giving back all that is free."""
    gc.collect()
    # Memory that is freed but still resident would hide a leak until the leak had used it up.
    libc = ctypes.CDLL(None)
    if hasattr(libc, "malloc_trim"):
        libc.malloc_trim(0)
    return int(psutil.Process().memory_info().rss)
