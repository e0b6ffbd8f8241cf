"""Numbers the counters of one Python file, and records what each of them stands for.

A site is the line or branch behind a counter. A decision is a place where control takes one of
several branches, and the outline lists a file's lines, decisions and functions for the report.
"""

import ast
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ....backends.reading import files
from ....reports.record import Function
from .. import syntax
from ..constants import Constants
from ..model import Decision, Outline, Position, Site

Located = ast.stmt | ast.expr | ast.pattern | ast.excepthandler


class CounterTable:
    """Hands out counters, and rows for traced comparisons, while a file is instrumented.

    All files share the arrays of `counters.py`, so numbering starts at `first_counter` and
    `first_row`.
    """

    def __init__(self, path: str, tree: ast.Module, first_counter: int, first_row: int) -> None:
        self.outline = Outline()
        self.sites: dict[int, Site] = {}  # by counter
        self.comparisons: dict[int, Position] = {}  # by row of `counters.operands`
        self._path = path
        self._first_counter = first_counter
        self._first_row = first_row
        self._used_sites: set[Site] = set()
        self._scope_names: list[str] = []
        self._constants = Constants(tree)
        self._enclosing_constants: list[tuple[int, ...]] = []

    def counter(self, node: Located, label: str) -> int:
        """Return a new counter at `node`. `label` describes a branch, and is "" for a statement."""
        site = (self._path, node.lineno, node.col_offset, label)
        while site in self._used_sites:  # nested nodes can start together, and labels are cut short
            site = (*site[:2], site[2] + 1, label)
        self._used_sites.add(site)
        counter = self._first_counter + len(self.sites)
        self.sites[counter] = site
        return counter

    def line(self, node: Located, counter: int) -> None:
        """Let `counter` give the count of the line of `node`, unless that line already has one."""
        self.outline.lines.setdefault(node.lineno, self.sites[counter])

    @contextmanager
    def scope(self, node: ast.ClassDef | files.Function) -> Iterator[None]:
        """Enter a class or function, and record a function in the outline on leaving it.

        A function's first counter is that of its first statement, so it counts the calls.
        """
        entry = self._first_counter + len(self.sites)
        self._scope_names.append(node.name)
        yield
        runs_in_cases = isinstance(node, files.Function) and syntax.overloaded(node) is None
        if runs_in_cases and (site := self.sites.get(entry)):
            name = ".".join(self._scope_names)
            last_line = syntax.span(node)[-1]
            self.outline.functions[site] = Function(name, node.lineno, site[1], last_line)
        self._scope_names.pop()

    def decision(self, counters: Sequence[int], subject: ast.AST, whole: Located) -> Decision:
        """Record that `subject`, a part of the condition `whole`, picks one of `counters`."""
        groups = [self._constants.within(subject), *reversed(self._enclosing_constants)]
        constants = tuple(dict.fromkeys(value for group in groups for value in group))
        lines = tuple(syntax.span(whole))
        decision = Decision([self.sites[counter] for counter in counters], lines, constants)
        self.outline.decisions.append(decision)
        return decision

    def comparison(self, left: ast.expr, decision: Decision) -> int:
        """Add a comparison to `decision`, and return the row that will hold its operands."""
        row = self._first_row + len(self.comparisons)
        self.comparisons[row] = (self._path, left.lineno, left.col_offset)
        decision.comparisons += (self.comparisons[row],)
        return row

    @contextmanager
    def inside(self, node: ast.AST) -> Iterator[None]:
        """Lend the constants of a condition or function to the decisions that it encloses.

        The branch search tries those constants as sizes.
        """
        self._enclosing_constants.append(self._constants.within(node))
        yield
        self._enclosing_constants.pop()
