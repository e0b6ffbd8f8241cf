"""Tells a leak from a cache: only a leak goes on growing when the same calls are repeated."""

import ctypes
import gc
import itertools
from collections.abc import Sequence

import psutil

from ...backends.native_runtime.sanitizers import address_is_watched
from ..ops.case import Case
from ..planning.shrink import cost
from .judge import Failure, trials_of
from .session import Session

_ROUND = 100  # calls of a small case, or as many as cost the same
_LEAST_RATE = 512  # bytes for each of those
_MOST_INPUTS = 256
# It must keep up for these rounds, or until it has taken this much: a pool may be filling.
_ROUNDS, _ENOUGH = 30, 256 << 20
_LEAST_ROUNDS = 3


def leak_in(session: Session, cases: Sequence[Case]) -> tuple[Sequence[Case], Failure] | None:
    """If these cases leak: one that does so alone, or else all, and the rate."""
    gc.freeze()  # each measurement then searches only the new objects for cycles
    cases = sorted((one for one in cases if len(one.shapes) <= _MOST_INPUTS), key=lambda c: c.work)
    spent = itertools.accumulate(cost([case]) for case in cases)
    cases = cases[: max(sum(total <= 2 * _ROUND for total in spent), 1)]
    # That sanitizer holds on to freed memory.
    if not cases or address_is_watched() or not (rate := _steady_rate(session, cases, _ROUNDS)):
        return None
    for case in cases[:: len(cases) // 25 + 1]:
        if _growth(session, [case], _calls([case]) // 4 + 1) > rate / 2 and (
            alone := _steady_rate(session, [case], _LEAST_ROUNDS)
        ):
            cases, rate = [case], alone
            break
    size = f"{rate / 1e6:.1f} MB" if rate >= 1e6 else f"{rate / 1e3:.1f} kB"
    return cases, Failure(
        "memory", f"leaks about {size} in each call, however often it is repeated"
    )


def _steady_rate(session: Session, cases: Sequence[Case], rounds: int) -> float:
    rates: list[float] = []
    calls = _calls(cases)
    while len(rates) < _LEAST_ROUNDS or (len(rates) < rounds and sum(rates) * calls < _ENOUGH):
        rates.append(_growth(session, cases, calls))
        if rates[-1] < _LEAST_RATE * cost(cases) / len(cases):
            return 0
    return sorted(rates)[len(rates) // 2]


def _calls(cases: Sequence[Case]) -> int:
    return max(int(_ROUND * len(cases) / cost(cases)), len(cases))


def _growth(session: Session, cases: Sequence[Case], calls: int) -> float:
    """In bytes a call. It stops early rather than exhaust the machine."""
    trials, process = trials_of(cases, judged=False), psutil.Process()
    before = _settled_memory()
    for call in range(calls):
        session.run(trials[call % len(trials)], call % len(trials))
        if process.memory_info().rss - before > _ENOUGH // 2 and call >= len(trials) // 4:
            break
    return (_settled_memory() - before) / (call + 1)


def _settled_memory() -> int:
    gc.collect()
    # Or freed memory would hide a leak until it is used up.
    getattr(ctypes.CDLL(None), "malloc_trim", int)(0)
    return int(psutil.Process().memory_info().rss)
