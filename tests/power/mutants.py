"""Runs each mutant of the numpy backend on the `quick` cases that reach its line."""

import ast
import inspect
import itertools
import pkgutil
import resource
import signal
import sys
from collections import defaultdict
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from types import CodeType
from typing import NamedTuple

from poolcert.backends import moving, numpy_backend
from poolcert.backends.numpy_backend import NumpyBackend
from poolcert.conformance.execution.comparison import compare
from poolcert.conformance.execution.guarded_memory import Arena
from poolcert.conformance.execution.judge import Trial, run
from poolcert.conformance.planning.case_stream import CaseStream
from poolcert.conformance.planning.levels import LEVELS
from poolcert.conformance.planning.scope import Scope
from poolcert.reference import Profile

from .mutations import functions, mutations

_CPU_SECONDS_PER_CASE = 5
_MOST_BYTES = 4 << 30


class _EveryTieRule(NumpyBackend):
    """It has code for tie rules that no named profile uses."""

    profiles = (*NumpyBackend.profiles, Profile(ties="last"), Profile(ties="split"))


class Mutant(NamedTuple):
    place: str
    change: str
    reached: bool
    killed: bool

    @property
    def drops_a_check(self):
        """The suite sends valid calls only, so it cannot miss a check of the arguments."""
        call = self.change.partition("(")[0]
        return call.rpartition(".")[2].startswith("require_") and self.change.endswith("-> pass")


def limit_memory():
    """Faulty code runs in this process, where no worker's limit holds."""
    resource.setrlimit(resource.RLIMIT_AS, (_MOST_BYTES, resource.getrlimit(resource.RLIMIT_AS)[1]))


def judge_mutants(every=1):
    limit_memory()
    signal.signal(signal.SIGVTALRM, _give_up)
    modules, arena = _modules(), Arena(guard_pages=False)
    trees = {module: ast.parse(inspect.getsource(module)) for module in modules}
    reaching = _cases_by_line({module.__file__ for module in modules}, arena)
    numbers = itertools.count()
    for module, tree in trees.items():
        for owner, node in functions(tree):
            function = inspect.unwrap(vars(getattr(module, owner) if owner else module)[node.name])
            for line, change in mutations(node):
                if next(numbers) % every == 0:
                    cases = reaching[module.__file__, line]
                    with _replaced(function, tree, module.__file__):
                        killed = _is_killed(cases, arena)
                    place = f"{Path(module.__file__).name}:{line}"
                    yield Mutant(place, change, bool(cases), killed)


def _modules():
    names = [one.name for one in pkgutil.iter_modules(numpy_backend.__path__)]
    return [moving, *(import_module(f"{numpy_backend.__name__}.{name}") for name in names)]


def _cases_by_line(paths, arena):
    """With their right answers. The ops take turns, so that a kill comes early."""
    scope, reaching, lines = Scope.of(_EveryTieRule), defaultdict(list), set()

    def trace(frame, event, argument):
        if frame.f_code.co_filename not in paths:
            return None
        lines.add((frame.f_code.co_filename, frame.f_lineno))
        return trace

    @contextmanager
    def tracing():
        lines.clear()
        sys.settrace(trace)
        try:
            yield
        finally:
            sys.settrace(None)

    level = LEVELS["quick"]
    # Four fifths of each budget: the search may take the rest.
    streams = [
        itertools.islice(CaseStream(scope, op, level, 0).cases(), budget - budget // 5)
        for op, budget in level.budgets(scope.declared.ops, None).items()
    ]
    for case in filter(None, itertools.chain.from_iterable(itertools.zip_longest(*streams))):
        trial = run(NumpyBackend(), Trial.of(case), arena, tracing())
        judged = case, case.expected(trial.arrays)
        failure = trial.failure or compare(judged[1], trial.got)
        assert not failure, f"the original fails {case.id}"
        for line in lines:
            reaching[line].append(judged)
    return reaching


@contextmanager
def _replaced(function, tree, path):
    """Swaps the code and not the function, which other modules have imported by name."""
    original = function.__code__
    codes = _codes_in(compile(ast.fix_missing_locations(tree), path, "exec"))
    function.__code__ = next(code for code in codes if code.co_qualname == original.co_qualname)
    try:
        yield
    finally:
        function.__code__ = original


def _codes_in(code):
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield inner
            yield from _codes_in(inner)


def _is_killed(cases, arena):
    backend = NumpyBackend()
    for case, expected in cases:
        trial = run(backend, Trial.of(case), arena, _limited_time())
        if trial.failure or compare(expected, trial.got):
            return True
    return False


@contextmanager
def _limited_time():
    signal.setitimer(signal.ITIMER_VIRTUAL, _CPU_SECONDS_PER_CASE)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


def _give_up(number, frame):
    raise TimeoutError("the mutant hangs")
