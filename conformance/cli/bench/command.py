"""poolcert bench: who enters, and where the figures go."""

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

BUILT_IN = ("numba", "numpy")

# Each is read when its library starts. The last is Mesa's, for llvmpipe.
_THREAD_COUNTS = ("OMP", "MKL", "OPENBLAS", "NUMBA", "LP")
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
    one_thread = {f"{library}_NUM_THREADS": "1" for library in _THREAD_COUNTS}
    with patch.dict(os.environ, one_thread), ExitStack() as stack:
        named = [_backend(spec, options, stack) for spec in dict.fromkeys(specs)]
        others, notes = _others({entrant.name for entrant in named}, stack)
        entrants = _told_apart([*named, *others, Copy()])
        wanted = [one for one in work if any(entrant.enters(one) for entrant in named or entrants)]
        if not wanted:
            raise Unavailable("no backend has an op, a dtype and a layout that the benchmark times")
        entries = [(one, entrant) for one in wanted for entrant in entrants if entrant.enters(one)]
        timings = time_all(entries, clock, progress)
        columns = [Column(one.name, one.role, one.environment()) for one in entrants]
    if clock.cpu_time:
        notes.append("these are processor times: they leave out any wait, as for a GPU")
    return Benchmark(columns, timings, _machine(), notes)


def select_work(ops: Sequence[str] | None, layouts: Sequence[str] | None) -> list[Work]:
    work = list(all_work(GROUPS))
    timed_ops = list(dict.fromkeys(one.op for one in work))
    ops = [one_of("op", op, timed_ops) for op in ops or timed_ops]
    layouts = [one_of("layout", layout, LAYOUTS) for layout in layouts or LAYOUTS]
    return [one for one in work if one.op in ops and one.layout in layouts]


def _backend(text: str, shared: Mapping[str, str], stack: ExitStack) -> Entrant:
    """`text` is a backend's spec, which options may follow, as in gl,tuned=false."""
    match = _WITH_OPTIONS.fullmatch(text)
    spec, own = match.groups() if match else (text, "")
    options = {**shared, **dict(pair.split("=", 1) for pair in own.split(",")[1:])}
    cls = find(spec)
    try:
        backend = cls(**options)
    except Unavailable:
        raise
    except Exception as error:
        raise LoadError(f"{text} failed to start: {describe_error(error)}") from error
    stack.callback(backend.close)
    return BackendEntrant(",".join([cls.name, *map("=".join, options.items())]), backend)


def _others(taken: set[str], stack: ExitStack) -> tuple[list[Entrant], list[str]]:
    """The built-in backends and the peers, and a note for each that this machine lacks."""
    entrants, notes = [], []
    for name in (name for name in BUILT_IN if name not in taken):
        try:
            entrants.append(_backend(name, {}, stack))
        except Unavailable as reason:
            notes.append(f"{name} was skipped: {reason}")
    for peer in PEERS:
        try:
            entrants.append(peer())
        except ImportError as error:
            notes.append(f"{peer.name} was skipped: {error.name} is not installed")
    return entrants, notes


def _told_apart(entrants: list[Entrant]) -> list[Entrant]:
    """An adapter may have the name of a peer, or of another adapter."""
    taken: set[str] = set()
    for entrant in reversed(entrants):
        while entrant.name in taken:
            entrant.name += "'"
        taken.add(entrant.name)
    return entrants


def _machine() -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.+)", info.read_text()) if info.is_file() else None
    processor = model[1] if model else platform.machine()
    return f"{processor}, {platform.system()}, Python {platform.python_version()}"
