"""The probe for Python: imports the measured modules with counters, and reads those counters.

`statements.py` rewrites each module, and the rewritten code counts in the arrays of `counters.py`,
also when numba compiles it. A site is the line or branch that a counter stands for, and a witness
is a case that took a branch.
"""

import ast
import copy
import hashlib
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ....backends import Unavailable, hooks
from .. import syntax
from ..delegation import module_file
from ..model import Named, Position, Site, Tally
from ..sources import Source, Sources
from . import counters, lanes
from .statements import UNINSTRUMENTABLE, compiled, instrument, why_not

# Matches code that may run a compiled function on several threads at once.
_THREADS = re.compile(r"parallel|prange|thread|concurrent|dask", re.IGNORECASE)


class _Module(NamedTuple):
    """A measured module, ready to be imported with counters."""

    source: Source
    code: CodeType
    first_counter: int
    first_row: int  # of `counters.operands`


class PythonProbe:
    """Implements `Probe` for Python, and `hooks.TritonCounter` for Triton's interpreter."""

    def __init__(self, sources: Sources) -> None:
        self._sites: dict[int, Site] = {}
        self._positions: dict[int, Position] = {}
        self._branches: set[Site] = set()
        self._modules: dict[str, _Module] = {}  # by real path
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
        """Return a Triton kernel's definition with counters, or None if it is not measured.

        Triton's interpreter reads a kernel's source again, and so would lose the counters.
        """
        place = os.path.realpath(function.__code__.co_filename), function.__code__.co_firstlineno
        if counted := copy.deepcopy(self._triton_kernels.get(place)):
            counted.decorator_list = []
        return counted

    def trace(self, enabled: bool) -> None:
        self._tracing = counters.tracing[0] = enabled
        self._operands[:] = 0
        self._last_operands = self._operands[:0]

    def end_case(self, case: Named) -> None:
        """Note the branches that `case` newly took, and keep its operands if they are traced."""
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
        SourceFileLoader.exec_module = self._original_exec_module  # type: ignore[method-assign]
        hooks.triton_counter = None
        self.trace(False)

    def _prepare(self, source: Source) -> None:
        """Instrument and compile a module ahead of its import, or record why that is impossible."""
        first_counter = len(self._sites)
        first_row = len(self._positions)
        try:
            instrumented = instrument(source, first_counter, first_row)
            code = compiled(instrumented.tree, str(source.file))
            if first_counter + len(instrumented.sites) > counters.CAPACITY:
                raise ValueError(f"the sources need more than {counters.CAPACITY} counters")
        except UNINSTRUMENTABLE as error:
            self._tally.unmeasured[source.path] = why_not(error)
            return
        self._modules[str(source.file)] = _Module(source, code, first_counter, first_row)
        for node in ast.walk(instrumented.tree):
            if isinstance(node, ast.FunctionDef) and syntax.is_triton(node):
                self._triton_kernels[str(source.file), syntax.span(node)[0]] = node
        self._sites |= instrumented.sites
        self._positions |= instrumented.comparisons
        self._branches |= {
            site for decision in instrumented.outline.decisions for site in decision.branches
        }

    def _forget_witnesses(self) -> None:
        self._reached = 0
        self._seen = np.zeros(len(self._counts), bool)

    def _note_witness(self, case: Named) -> None:
        """Make `case` the witness of each branch whose counter has just left 0."""
        seen = self._counts > 0
        fresh = [self._sites[counter] for counter in np.flatnonzero(seen > self._seen).tolist()]
        self._seen = seen
        if branches := self._branches.intersection(fresh):
            self._tally.witnesses |= dict.fromkeys(branches, case)

    def _by_site(self, counts: NDArray[np.int64]) -> dict[Site, int]:
        return {self._sites[index]: count for index, count in enumerate(counts.tolist()) if count}

    def _hook_imports(self) -> None:
        """Patch Python's source loader, so that measured modules are imported with counters."""
        # A finder would miss `spec_from_file_location`, but every way to import ends in the loader.
        self._original_exec_module = SourceFileLoader.exec_module

        def exec_module(loader: SourceFileLoader, module: ModuleType) -> None:
            self._exec_module(loader, module)

        SourceFileLoader.exec_module = exec_module  # type: ignore[method-assign, assignment]
        if "numba" in sys.modules:
            self._hook_numba()

    def _exec_module(self, loader: SourceFileLoader, module: ModuleType) -> None:
        """Run a module that is being imported, with counters if it is measured."""
        if prepared := self._modules.get(os.path.realpath(loader.path)):
            vars(module).update(counters.GLOBALS | lanes.GLOBALS)
            with self._counting_import(prepared.source.path):
                exec(prepared.code, vars(module))
            return
        self._original_exec_module(loader, module)
        if module.__name__ == "numba":
            self._hook_numba()

    @contextmanager
    def _counting_import(self, path: str) -> Iterator[None]:
        """Keep the counts of an import apart from those of the case or import that caused it."""
        before = self._counts.copy()
        try:
            yield
        finally:
            self._tally.imports[path] = self._by_site(self._counts - before)
            self._counts[:] = before

    def _hook_numba(self) -> None:
        """Make numba able to compile the counters. Raises Unavailable if its version cannot."""
        try:
            from . import numba_probe

            texts = (module.source.text for module in self._modules.values())
            has_threads = any(map(_THREADS.search, texts))
            numba_probe.install(self._fingerprint(), has_threads, self._plainer_code, self._give_up)
        except (ImportError, AttributeError) as error:
            reason = f"counting does not work with this version of numba: {error}"
            for file in self._modules:  # in case the adapter catches the error
                self._give_up(file, reason)
            # Going on would put code with counters into the cache of the code as shipped.
            raise Unavailable(reason) from error

    def _fingerprint(self) -> str:
        """Return the key under which numba's instrumented machine code is cached.

        That code holds counter numbers, which depend on every source and on this package.
        """
        digest = hashlib.sha256()
        for file, module in self._modules.items():
            digest.update(os.fsencode(file) + module.source.sha256.encode())
        for probe_file in sorted(Path(__file__).parents[1].rglob("*.py")):
            digest.update(probe_file.read_bytes())
        return digest.hexdigest()[:32]

    def _plainer_code(self, file: str, counted: bool) -> CodeType | None:
        """Return a module's code without tracing, and unless `counted`, without counters too.

        numba falls back to these if it cannot compile the fully instrumented code. The result is
        None for a file that is not measured.
        """
        module = self._modules.get(file)
        if module is None:
            return None
        if not counted:
            return compiled(module.source.text, file)
        untraced = instrument(module.source, module.first_counter, module.first_row, traced=False)
        return compiled(untraced.tree, file)

    def _give_up(self, file: str, reason: str) -> None:
        """Report a module as not measured."""
        self._tally.unmeasured[self._modules[file].source.path] = reason
