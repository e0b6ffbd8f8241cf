"""Rewrites a Python module so that it counts its statements and branches.

A line's count is the number of times that its first statement began. `expressions.py` adds the
counters inside expressions. A site is the line or branch behind a counter, and a waived branch is
one that need not be taken for full coverage.
"""

import ast
import warnings
from dataclasses import dataclass
from types import CodeType

from ....backends.reading.files import Function, local_names
from .. import syntax
from ..model import Outline, Position, Site
from ..sources import Source
from . import counters, pragmas
from .counter_table import CounterTable, Located
from .expressions import Expressions, always, call, is_compound
from .masks import Masks

# What `instrument` and `compiled` raise for a file that they cannot handle.
UNINSTRUMENTABLE = (SyntaxError, ValueError, RecursionError)


@dataclass
class Instrumented:
    """A module's syntax tree with counters, and what those counters stand for."""

    tree: ast.Module
    outline: Outline
    sites: dict[int, Site]  # by counter
    comparisons: dict[int, Position]  # by row of `counters.operands`


def instrument(
    source: Source, first_counter: int = 0, first_row: int = 0, traced: bool = True
) -> Instrumented:
    """Parse a module and add counters to it, numbered from `first_counter`.

    If `traced`, comparisons can record their operands, in the rows from `first_row` on. Otherwise
    they stay as they are, but the numbering is the same.
    """
    with warnings.catch_warnings(action="ignore"):
        tree = ast.parse(source.text, source.path)
    table = CounterTable(source.path, tree, first_counter, first_row)
    not_covered = pragmas.not_covered(tree, source.text)
    table.outline.excluded = not_covered
    tree.body = _Statements(tree, table, not_covered, traced).block(tree.body)
    table.outline.waive_lines(pragmas.not_branching(tree, source.text))
    ast.fix_missing_locations(tree)
    return Instrumented(tree, table.outline, table.sites, table.comparisons)


def compiled(module: ast.Module | str, filename: str) -> CodeType:
    # The run of the code as shipped has already shown its warnings.
    with warnings.catch_warnings(action="ignore"):
        return compile(module, filename, "exec", dont_inherit=True)


def why_not(error: Exception) -> str:
    """Return the reason that the report gives for a file that could not be instrumented."""
    return f"cannot be instrumented: {type(error).__name__}: {error}"


def _hit(counter: int, near: Located) -> ast.stmt:
    """Return a statement that adds 1 to `counter`, on the line of `near`."""
    place = {"lineno": near.lineno, "end_lineno": near.lineno, "col_offset": 0, "end_col_offset": 0}
    return ast.Expr(call(counters.hit, counter), **place)


class _Statements:
    """Adds counters to the statements of one module, changing its tree in place."""

    def __init__(self, tree: ast.Module, table: CounterTable, not_covered: set[int], traced: bool):
        self._table = table
        self._not_covered = not_covered
        self._expressions = Expressions(table, traced)
        nodes = list(ast.walk(tree))
        functions = [node for node in nodes if isinstance(node, Function)]
        self._overloaded = set(map(syntax.overloaded, functions))
        names = (getattr(node, field, None) for node in nodes for field in ("id", "attr"))
        self._mentions_numba = any(name and ("jit" in name or "numba" in name) for name in names)

    def block(self, statements: list[ast.stmt], entered: int | None = None) -> list[ast.stmt]:
        """Return `statements` with a counter before each.

        `entered` is a counter that has just been hit, which the first statement shares.
        """
        counted = []
        for statement in statements:
            if not syntax.is_inert(statement):
                if entered is None:
                    entered = self._table.counter(statement, "")
                    counted.append(_hit(entered, statement))
                self._table.line(statement, entered)
                self._statement(statement)
                entered = None
            counted.append(statement)
        return counted

    def _branch(self, counter: int, statements: list[ast.stmt], owner: Located) -> list[ast.stmt]:
        """Return the block for one branch of `owner`, which starts by hitting `counter`."""
        self._waive_if_excluded([counter], statements, owner)
        return [_hit(counter, owner), *self.block(statements, counter)]

    def _waive_if_excluded(self, entries: list[int], block: list[ast.stmt], owner: Located) -> None:
        """Waive the branches `entries` if `block` is excluded, as coverage.py does."""
        if not block or block[0].lineno not in self._not_covered:
            return
        is_elif = isinstance(block[0], ast.If) and block[0].col_offset == owner.col_offset
        if owner.lineno not in self._not_covered and not is_elif:
            self._table.outline.waived |= {self._table.sites[counter] for counter in entries}

    def _statement(self, node: ast.stmt) -> None:
        """Add counters to the expressions and blocks inside one statement."""
        match node:
            case ast.If() | ast.While():
                with self._table.inside(node.test):
                    self._conditional(node)
            case ast.For() | ast.AsyncFor():
                self._loop(node)
            case ast.Match():
                self._match(node)
            case ast.Try() | ast.TryStar():
                self._try(node)
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                self._expressions.fields(node)
                self._function(node)
            case ast.ClassDef():
                with self._table.scope(node):
                    self._class(node)
            case ast.With() | ast.AsyncWith():
                self._expressions.fields(node)
                node.body = self.block(node.body)
            case ast.Assert():
                pass  # no correct run makes it false
            case _:
                self._expressions.fields(node)

    def _conditional(self, node: ast.If | ast.While) -> None:
        """Count an `if` or a `while`.

        A simple test is counted at the start of each block, and a compound one at each of its
        operands. A block that can never run gets no counters.
        """
        fixed_outcome = syntax.truth(node.test)
        if fixed_outcome is None and not is_compound(node.test):
            node.test, true, false = self._expressions.operand(node.test, node.test)
            node.body = self._branch(true, node.body, node)
            node.orelse = self._branch(false, node.orelse, node)
            return
        node.test = self._expressions.test(node.test, node.test)
        for outcome, block in ((True, node.body), (False, node.orelse)):
            self._waive_if_excluded(self._expressions.settling(node.test, outcome), block, node)
        node.body = node.body if fixed_outcome is False else self.block(node.body)
        node.orelse = node.orelse if fixed_outcome is True else self.block(node.orelse)

    def _loop(self, node: ast.For | ast.AsyncFor) -> None:
        """Count a `for` loop, whose `else` block counts the times that it runs out."""
        if syntax.is_endless(node.iter):
            node.body = self.block(node.body)
            return
        starts, ends = self._expressions.loop(node.target, node.iter)
        node.iter = self._expressions.value(node.iter)
        node.body = self._branch(starts, node.body, node)
        node.orelse = self._branch(ends, node.orelse, node)

    def _match(self, node: ast.Match) -> None:
        """Count a `match`, adding a last `case _` to count the times that nothing matches."""
        last = node.cases[-1]
        exhaustive = syntax.is_irrefutable(last.pattern) and last.guard is None
        patterns = ast.MatchOr([case.pattern for case in node.cases])
        text = syntax.quoted(node.subject)
        node.subject = self._expressions.value(node.subject)
        branches = [self._case(case, text) for case in node.cases]
        if not exhaustive:
            branches.append(self._table.counter(node, f"{text} matches no case"))
            fallback = ast.copy_location(ast.MatchAs(), node)
            node.cases.append(ast.match_case(fallback, None, [_hit(branches[-1], node)]))
        if len(branches) > 1:
            self._table.decision(branches, patterns, node.subject)

    def _case(self, case: ast.match_case, subject: str) -> int:
        """Count one case of a `match`, and return the counter for its pattern matching."""
        label = f"{subject} matches {syntax.quoted(case.pattern)}"
        matches = self._table.counter(case.pattern, label)
        self._table.line(case.pattern, matches)
        if case.guard is None:
            case.body = self._branch(matches, case.body, case.pattern)
        else:
            tests = [
                always(True, call(counters.hit, matches)),
                self._expressions.condition(case.guard),
            ]
            case.guard = ast.copy_location(ast.BoolOp(ast.And(), tests), case.guard)
            case.body = self.block(case.body)
        return matches

    def _try(self, node: ast.Try | ast.TryStar) -> None:
        node.body = self.block(node.body)
        for handler in node.handlers:
            caught = self._table.counter(handler, "")
            self._table.line(handler, caught)
            handler.body = self._branch(caught, handler.body, handler)
        node.orelse = self.block(node.orelse)
        node.finalbody = self.block(node.finalbody)

    def _class(self, node: ast.ClassDef) -> None:
        """Count the body of a class, except a backend's methods that no case runs."""
        self._expressions.fields(node)
        body = []
        for member in node.body:
            if syntax.runs_outside_cases(member, node):
                body.append(member)
            else:
                body += self.block([member])
        node.body = body

    def _function(self, node: Function) -> None:
        """Count a function's body, in the way that suits Triton, numba or plain Python."""
        if syntax.is_triton(node):
            plain = self._expressions
            self._expressions = Masks(self._table, node)
            with self._table.inside(node), self._table.scope(node):
                node.body = self.block(node.body)
            self._expressions = plain
            return
        if syntax.is_uncountable(node) or (node.name in self._overloaded and syntax.is_stub(node)):
            return
        outer_variables = self._expressions.variables
        may_be_jitted = self._mentions_numba or node.decorator_list
        self._expressions.variables = local_names(node) if may_be_jitted else None
        with self._table.inside(node), self._table.scope(node):
            if syntax.overloaded(node) is None:
                node.body = self.block(node.body)
            else:
                self._implementations(node)
        self._expressions.variables = outer_variables

    def _implementations(self, node: ast.AST) -> None:
        """Count the functions and lambdas inside a numba `@overload`.

        The overload itself runs while numba compiles, and only what it returns runs in cases.
        """
        for child in ast.iter_child_nodes(node):
            if isinstance(child, Function):
                self._function(child)
            elif isinstance(child, ast.Lambda):
                child.body = self._expressions.value(child.body)
            else:
                self._implementations(child)
