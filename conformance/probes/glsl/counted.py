"""Runs one variant of a shader with counters, and turns its counters into counts by site.

A variant is the shader with one set of defines, and a site is a line or a branch. Most sites have
no counter of their own: their count is a sum and difference of counters.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from ....backends.gl_runtime.errors import ShaderError
from ....backends.gl_runtime.source import Source
from ....backends.shader import Dispatch
from ....backends.shader_programs import Device, program_for
from ..model import Position, Site
from .counter_table import CounterTable
from .harness import Harness
from .wrapping import free_binding


class CountedShader:
    """A compiled shader with counters, and what it has counted since the last drain.

    Raises ShaderError if the text with counters does not compile.
    """

    def __init__(self, source: Source, table: CounterTable, device: Device) -> None:
        self.outlines = table.outlines
        self._shipped = source
        self._table = table
        self._binding = free_binding(source.text, device)
        self._forms: dict[bool, tuple[Harness, Source]] = {}
        self._form(traced=False, device=device)

        self._sites = list(table.flows)
        # A row for each site: its count is that row times the counters.
        self._weights = np.zeros((len(self._sites), table.counters), np.int64)
        for row, flow in enumerate(table.flows.values()):
            for counter, sign in flow:
                self._weights[row, counter] += sign
        branches = {
            site
            for outline in table.outlines.values()
            for decision in outline.decisions
            for site in decision.branches
        }
        self._branch_rows = np.flatnonzero([site in branches for site in self._sites])
        self._counts = np.zeros(table.counters, np.int64)
        self._watch(self._branch_rows)

    def dispatch(
        self, dispatch: Dispatch, traced: bool
    ) -> list[tuple[Position, tuple[int, int]]] | None:
        """Run the shader, and add up its counts.

        Return the closest operands of each comparison if `traced`, and else an empty list. Return
        None if the driver cut a loop short, in which case nothing is counted.
        """
        harness, source = self._form(traced, dispatch.device)
        words = harness.buffer()
        dispatch._replace(buffers={**dispatch.buffers, self._binding: words}).run(source)
        if harness.was_cut_short(words):
            return None
        self._counts += harness.counts(words)
        operands = harness.operands(words) if traced else {}
        return [(self._table.comparisons[number], pair) for number, pair in operands.items()]

    def newly_taken(self) -> list[Site]:
        """Return the branches that were taken since the last drain, and not returned before."""
        taken = self._untaken_weights @ self._counts > 0
        if not taken.any():
            return []
        fresh = [self._sites[row] for row in self._untaken[taken]]
        self._watch(self._untaken[~taken])
        return fresh

    def drain(self) -> dict[Site, int]:
        """Return the count of each site that was reached, and start again from 0."""
        counts = zip(self._sites, (self._weights @ self._counts).tolist(), strict=True)
        self._counts[:] = 0
        self._watch(self._branch_rows)
        return {site: count for site, count in counts if count}

    def _watch(self, rows: Any) -> None:
        """Set the rows of the branches that `newly_taken` still looks for."""
        self._untaken = rows
        self._untaken_weights = self._weights[rows]

    def _form(self, traced: bool, device: Device) -> tuple[Harness, Source]:
        """Return the instrumented shader, with or without tracing, and compile it on first use."""
        if traced not in self._forms:
            harness = Harness(self._table, self._binding, traced)
            source = replace(self._shipped, text=harness.text)
            try:
                program_for(source, device)
                self._forms[traced] = harness, source
            except ShaderError:
                if not traced:
                    raise
                # Tracing has no overload for structs or matrices. The search does without it.
                self._forms[traced] = self._forms[False]
        return self._forms[traced]
