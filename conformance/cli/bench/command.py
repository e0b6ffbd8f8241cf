"""Runs `poolcert bench`: chooses what is timed on which layers, and collects the timings.

An entrant is anything that is timed: a backend, a peer (a runtime such as torch, for comparison),
or a plain copy of memory. A `Work`, one row of the results, is a layer in one layout and direction.
"""

import os
import platform
import re
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import patch

from ....backends import Unavailable
from ....backends.discovery import LoadError, find
from ....backends.errors import describe_error
from ....reference.errors import one_of
from ....reports.benchmark import Benchmark, Column
from .entrants import BackendEntrant, Copy, Entrant
from .layers import GROUPS, LAYOUTS, Work, all_work
from .peers import PEERS
from .timing import Clock, Progress, time_all

BUILT_IN = ("numba", "numpy")  # poolcert's own backends that are always timed

# The prefixes of the *_NUM_THREADS variables, each read when its library starts. LP is llvmpipe.
_THREAD_VARIABLES = ("OMP", "MKL", "OPENBLAS", "NUMBA", "LP")
_WITH_OPTIONS = re.compile(r"(.+?)((?:,\w+=[^,]*)*)")


def bench(
    specs: Sequence[str],
    options: Mapping[str, str],
    work: Sequence[Work],
    clock: Clock,
    progress: Progress = lambda stage, done, total: None,
) -> Benchmark:
    """Time these backends, the built-in ones, the peers and a copy. `options` go to `specs`."""
    if find_spec("pytest_benchmark") is None:
        raise Unavailable("pytest-benchmark is not installed; run: pip install pytest-benchmark")
    one_thread = {f"{library}_NUM_THREADS": "1" for library in _THREAD_VARIABLES}
    with patch.dict(os.environ, one_thread), ExitStack() as stack:
        named = [_start_backend(spec, options, stack) for spec in dict.fromkeys(specs)]
        others, notes = _standard_entrants({entrant.name for entrant in named}, stack)
        entrants = _uniquely_named([*named, *others, Copy()])
        # If the user names backends, only the work that one of those can do is timed.
        wanted = [row for row in work if any(entrant.enters(row) for entrant in named or entrants)]
        if not wanted:
            raise Unavailable("no backend has an op, a dtype and a layout that the benchmark times")
        entries = [(row, entrant) for row in wanted for entrant in entrants if entrant.enters(row)]
        timings = time_all(entries, clock, progress)
        columns = [
            Column(entrant.name, entrant.role, entrant.environment()) for entrant in entrants
        ]
    if clock.cpu_time:
        notes.append("these are processor times: they leave out any wait, as for a GPU")
    return Benchmark(columns, timings, _machine(), notes)


def select_work(ops: Sequence[str] | None, layouts: Sequence[str] | None) -> list[Work]:
    """Return the work that has one of these ops and layouts. None stands for all."""
    work = list(all_work(GROUPS))
    timed_ops = list(dict.fromkeys(row.op for row in work))
    ops = [one_of("op", op, timed_ops) for op in ops or timed_ops]
    layouts = [one_of("layout", layout, LAYOUTS) for layout in layouts or LAYOUTS]
    return [row for row in work if row.op in ops and row.layout in layouts]


def _start_backend(text: str, shared_options: Mapping[str, str], stack: ExitStack) -> Entrant:
    """Start the backend that `text` names, and have `stack` close it.

    Options may follow the backend's name, as in gl,tuned=false.
    """
    match = _WITH_OPTIONS.fullmatch(text)
    spec, option_text = match.groups() if match else (text, "")
    options = {**shared_options, **dict(pair.split("=", 1) for pair in option_text.split(",")[1:])}
    cls = find(spec)
    try:
        backend = cls(**options)
    except Unavailable:
        raise
    except Exception as error:
        raise LoadError(f"{text} failed to start: {describe_error(error)}") from error
    stack.callback(backend.close)
    return BackendEntrant(",".join([cls.name, *map("=".join, options.items())]), backend)


def _standard_entrants(taken: set[str], stack: ExitStack) -> tuple[list[Entrant], list[str]]:
    """Start the built-in backends and the peers, with a note for each that is missing.

    A built-in backend whose name is `taken` was named by the user, and is not started again.
    """
    entrants = []
    notes = []
    for name in BUILT_IN:
        if name in taken:
            continue
        try:
            entrants.append(_start_backend(name, {}, stack))
        except Unavailable as reason:
            notes.append(f"{name} was skipped: {reason}")
    for peer in PEERS:
        try:
            entrants.append(peer())
        except ImportError as error:
            notes.append(f"{peer.name} was skipped: {error.name} is not installed")
    return entrants, notes


def _uniquely_named(entrants: list[Entrant]) -> list[Entrant]:
    """Add primes to the earlier of entrants with the same name, and return them all.

    A user's backend may have the name of a peer, or of another backend.
    """
    taken: set[str] = set()
    for entrant in reversed(entrants):
        while entrant.name in taken:
            entrant.name += "'"
        taken.add(entrant.name)
    return entrants


def _machine() -> str:
    """Describe the processor, the system and Python, to go with the timings."""
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.+)", info.read_text()) if info.is_file() else None
    processor = model[1] if model else platform.machine()
    return f"{processor}, {platform.system()}, Python {platform.python_version()}"
