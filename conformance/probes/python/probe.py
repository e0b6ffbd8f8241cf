"""The probe for Python, and for what numba compiles from it."""

import ast
import copy
import hashlib
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType, FunctionType, ModuleType

import numpy as np
from numpy.typing import NDArray

from ....backends import Unavailable, hooks
from .. import syntax
from ..delegation import module_file
from ..model import Named, Position, Site, Tally
from ..sources import Source, Sources
from . import counters, lanes
from .statements import UNINSTRUMENTABLE, compiled, instrument, why_not


class PythonProbe:
    def __init__(self, sources: Sources) -> None:
        self._sites: dict[int, Site] = {}
        self._positions: dict[int, Position] = {}
        self._branches: set[Site] = set()
        # By real path: the source, its code, and its first counter and row.
        self._modules: dict[str, tuple[Source, CodeType, tuple[int, int]]] = {}
        self._triton_kernels: dict[tuple[str, int], ast.FunctionDef] = {}  # by file and first line
        self._tally = Tally()
        self._reached = 0  # how many counters are not 0
        loaded = set(map(module_file, list(sys.modules.values())))
        for source in sources.python:
            if source.file in loaded:
                self._tally.unmeasured[source.path] = "it was imported before counting began"
            else:
                self._prepare(source)

        self._counts = counters.counts[: len(self._sites)]
        self._operands = counters.operands[: len(self._positions)]
        self._counts[:] = 0
        self._last_operands = self._operands[:0]
        self.trace(False)
        self._forget_witnesses()
        self._hook_imports()
        hooks.triton_counter = self

    stored = staticmethod(lanes.stored)

    def definition(self, function: FunctionType) -> ast.FunctionDef | None:
        place = os.path.realpath(function.__code__.co_filename), function.__code__.co_firstlineno
        if counted := copy.deepcopy(self._triton_kernels.get(place)):
            counted.decorator_list = []
        return counted

    def trace(self, enabled: bool) -> None:
        self._tracing = counters.tracing[0] = enabled
        self._operands[:] = 0
        self._last_operands = self._operands[:0]

    def end_case(self, case: Named) -> None:
        reached = np.count_nonzero(self._counts)
        if reached != self._reached:
            self._reached = int(reached)
            self._note_witness(case)
        if self._tracing:
            self._last_operands = self._operands.copy()
            self._operands[:] = 0

    def comparisons(self) -> dict[Position, tuple[int, int]]:
        return {
            self._positions[index]: (row[counters.LEFT], row[counters.RIGHT])
            for index, row in enumerate(self._last_operands.tolist())
            if row[counters.CLOSENESS]
        }

    def drain_into(self, tally: Tally) -> None:
        tally.counts |= self._by_site(self._counts)
        tally.witnesses |= self._tally.witnesses
        tally.imports |= self._tally.imports
        tally.unmeasured |= self._tally.unmeasured
        self._counts[:] = 0
        self._tally = Tally()
        self._forget_witnesses()

    def close(self) -> None:
        SourceFileLoader.exec_module = self._exec_plainly  # type: ignore[method-assign]
        hooks.triton_counter = None
        self.trace(False)

    def _prepare(self, source: Source) -> None:
        first = len(self._sites), len(self._positions)
        try:
            result = instrument(source, *first)
            code = compiled(result.tree, str(source.file))
            if first[0] + len(result.sites) > counters.CAPACITY:
                raise ValueError(f"the sources need more than {counters.CAPACITY} counters")
        except UNINSTRUMENTABLE as error:
            self._tally.unmeasured[source.path] = why_not(error)
            return
        self._modules[str(source.file)] = source, code, first
        for node in ast.walk(result.tree):
            if isinstance(node, ast.FunctionDef) and syntax.is_triton(node):
                self._triton_kernels[str(source.file), syntax.span(node)[0]] = node
        self._sites |= result.sites
        self._positions |= result.comparisons
        self._branches |= {site for one in result.outline.decisions for site in one.branches}

    def _forget_witnesses(self) -> None:
        self._reached = 0
        self._seen = np.zeros(len(self._counts), bool)

    def _note_witness(self, case: Named) -> None:
        seen = self._counts > 0
        fresh = [self._sites[counter] for counter in np.flatnonzero(seen > self._seen).tolist()]
        self._seen = seen
        if branches := self._branches.intersection(fresh):
            self._tally.witnesses |= dict.fromkeys(branches, case)

    def _by_site(self, counts: NDArray[np.int64]) -> dict[Site, int]:
        return {self._sites[index]: count for index, count in enumerate(counts.tolist()) if count}

    def _hook_imports(self) -> None:
        # A finder would miss `spec_from_file_location`, but every way to import ends in the loader.
        self._exec_plainly = SourceFileLoader.exec_module

        def exec_module(loader: SourceFileLoader, module: ModuleType) -> None:
            self._exec_module(loader, module)

        SourceFileLoader.exec_module = exec_module  # type: ignore[method-assign, assignment]
        if "numba" in sys.modules:
            self._join_numba()

    def _exec_module(self, loader: SourceFileLoader, module: ModuleType) -> None:
        if prepared := self._modules.get(os.path.realpath(loader.path)):
            source, code, _ = prepared
            vars(module).update(counters.GLOBALS | lanes.GLOBALS)
            with self._set_aside(source.path):
                exec(code, vars(module))
            return
        self._exec_plainly(loader, module)
        if module.__name__ == "numba":
            self._join_numba()

    @contextmanager
    def _set_aside(self, path: str) -> Iterator[None]:
        """Keep what an import runs apart from the case or the import that caused it."""
        before = self._counts.copy()
        try:
            yield
        finally:
            self._tally.imports[path] = self._by_site(self._counts - before)
            self._counts[:] = before

    def _join_numba(self) -> None:
        try:
            from . import numba_probe

            numba_probe.install(self._fingerprint(), self._plainer_code, self._give_up)
        except (ImportError, AttributeError) as error:
            reason = f"counting does not work with this version of numba: {error}"
            for file in self._modules:  # in case the adapter catches the error
                self._give_up(file, reason)
            # Going on would put code with counters into the cache of the code as shipped.
            raise Unavailable(reason) from error

    def _fingerprint(self) -> str:
        """Compiled code holds counter numbers, which depend on every source and on this package."""
        digest = hashlib.sha256()
        for file, (source, _, _) in self._modules.items():
            digest.update(os.fsencode(file) + source.sha256.encode())
        for own in sorted(Path(__file__).parents[1].rglob("*.py")):
            digest.update(own.read_bytes())
        return digest.hexdigest()[:32]

    def _plainer_code(self, file: str, counted: bool) -> CodeType | None:
        """A measured module without tracing, and unless `counted`, without counters too."""
        if file not in self._modules:
            return None
        source, _, first = self._modules[file]
        module = instrument(source, *first, traced=False).tree if counted else source.text
        return compiled(module, file)

    def _give_up(self, file: str, reason: str) -> None:
        self._tally.unmeasured[self._modules[file][0].path] = reason
