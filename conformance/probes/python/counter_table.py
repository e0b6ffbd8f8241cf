"""The numbering of one file's counters, and what each of them means."""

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
    def __init__(self, path: str, tree: ast.Module, first_counter: int, first_row: int) -> None:
        self.outline = Outline()
        self.sites: dict[int, Site] = {}  # by counter
        self.comparisons: dict[int, Position] = {}  # by row of `counters.operands`
        self._path = path
        self._first_counter = first_counter
        self._first_row = first_row
        self._taken: set[Site] = set()
        self._names: list[str] = []
        self._constants = Constants(tree)
        self._surroundings: list[tuple[int, ...]] = []

    def counter(self, node: Located, label: str) -> int:
        site = (self._path, node.lineno, node.col_offset, label)
        while site in self._taken:  # nested nodes can start together, and labels are cut short
            site = (*site[:2], site[2] + 1, label)
        self._taken.add(site)
        counter = self._first_counter + len(self.sites)
        self.sites[counter] = site
        return counter

    def line(self, node: Located, counter: int) -> None:
        self.outline.lines.setdefault(node.lineno, self.sites[counter])

    @contextmanager
    def scope(self, node: ast.ClassDef | files.Function) -> Iterator[None]:
        """A function's first counter is that of its first statement, so it counts the calls."""
        entry = self._first_counter + len(self.sites)
        self._names.append(node.name)
        yield
        runs = isinstance(node, files.Function) and syntax.overloaded(node) is None
        if runs and (site := self.sites.get(entry)):
            name, last = ".".join(self._names), syntax.span(node)[-1]
            self.outline.functions[site] = Function(name, node.lineno, site[1], last)
        self._names.pop()

    def decision(self, counters: Sequence[int], subject: ast.AST, whole: Located) -> Decision:
        """Record that `subject`, a part of the condition `whole`, picks one of `counters`."""
        groups = [self._constants.within(subject), *reversed(self._surroundings)]
        constants = tuple(dict.fromkeys(value for group in groups for value in group))
        lines = tuple(syntax.span(whole))
        decision = Decision([self.sites[one] for one in counters], lines, constants)
        self.outline.decisions.append(decision)
        return decision

    def comparison(self, left: ast.expr, decision: Decision) -> int:
        row = self._first_row + len(self.comparisons)
        self.comparisons[row] = (self._path, left.lineno, left.col_offset)
        decision.comparisons += (self.comparisons[row],)
        return row

    @contextmanager
    def inside(self, node: ast.AST) -> Iterator[None]:
        """Lend the constants of a condition or function to the decisions that it encloses."""
        self._surroundings.append(self._constants.within(node))
        yield
        self._surroundings.pop()
