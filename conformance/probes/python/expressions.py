"""Adds counters inside Python expressions: short circuits, ternaries and comprehensions.

Each operand whose truth is tested is a decision, with a counter for true and one for false. A
traced comparison also records its operands, for the branch search.

Tests are never passed through a function. CPython compiles `hit(n) or True` to a call and a plain
jump, so each operand is still truth-tested once, and numba can still drop the branch of an `x is
None` that would not compile.
"""

import ast
from collections.abc import Callable
from itertools import pairwise

from ....backends.reading.files import dotted
from ..model import Decision
from ..syntax import is_endless, quoted, truth
from . import counters
from .counter_table import CounterTable

Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
_COMPARISONS = (ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE)
# The fields of a statement that hold only types, and so get no counters.
_TYPE_FIELDS = ("annotation", "returns", "type_params")


def call(function: Callable[..., object], number: int, *arguments: ast.expr) -> ast.expr:
    """Return the expression `function(number, *arguments)`, for a function that counts."""
    name = ast.Name(counters.global_name(function), ast.Load())
    return ast.Call(name, [ast.Constant(number), *arguments], [])


def always(outcome: bool, effect: ast.expr) -> ast.expr:
    """Return a test that evaluates `effect`, which must be false, and then has `outcome`."""
    return ast.BoolOp(ast.Or() if outcome else ast.And(), [effect, ast.Constant(outcome)])


def _before(effect: ast.expr, value: ast.expr) -> ast.expr:
    """Return an expression that evaluates `effect` and then gives `value`."""
    return ast.IfExp(always(True, effect), value, ast.Constant(None))


def _after(value: ast.expr, effect: ast.expr) -> ast.expr:
    """Return an expression that gives `value`, and evaluates `effect` after it."""
    return ast.Subscript(ast.Tuple([value, effect], ast.Load()), ast.Constant(0), ast.Load())


def is_compound(test: ast.expr) -> bool:
    """Return whether a test is an `and`, an `or` or a ternary, perhaps under `not`."""
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        return is_compound(test.operand)
    return isinstance(test, ast.BoolOp | ast.IfExp)


class Expressions(ast.NodeTransformer):
    """Rewrites expressions so that they count their branches and keep their values."""

    def __init__(self, table: CounterTable, traced: bool) -> None:
        self._table = table
        self._traced = traced
        self._in_array_call = False
        self._counters_by_outcome: dict[ast.expr, dict[bool, int]] = {}
        # In code that numba may compile, the names that are not compile-time constants.
        self.variables: set[str] | None = None

    def value(self, node: ast.expr) -> ast.expr:
        """Return `node` with counters, for a place where its value is used."""
        counted: ast.expr = self.visit(node)
        return ast.copy_location(counted, node)

    def test(self, node: ast.expr, whole: ast.expr) -> ast.expr:
        """Return `node` with counters, for a place where only its truth is used.

        `whole` is the condition that it is a part of.
        """
        if truth(node) is not None:
            return node
        match node:
            case ast.BoolOp(values=values):
                live = _live_operands(node)
                values[:live] = [self.test(operand, whole) for operand in values[:live]]
            case ast.UnaryOp(op=ast.Not(), operand=operand) if is_compound(operand):
                node.operand = self.test(operand, whole)
            case ast.IfExp():
                self._ternary(node, lambda arm: self.test(arm, whole))
            case _:
                counted, true, false = self.operand(node, whole)
                arms = (
                    always(True, call(counters.hit, true)),
                    always(False, call(counters.hit, false)),
                )
                node = ast.copy_location(ast.IfExp(counted, *arms), node)
                self._counters_by_outcome[node] = {True: true, False: false}
        return node

    def settling(self, test: ast.expr, outcome: bool) -> list[int]:
        """Return the counters that settle `test` on `outcome`, whatever its other operands are.

        `test` must have come from `self.test`.
        """
        match test:
            case _ if test in self._counters_by_outcome:
                return [self._counters_by_outcome[test][outcome]]
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return self.settling(operand, not outcome)
            case ast.BoolOp(op=op, values=values):
                parts = values if outcome is isinstance(op, ast.Or) else values[-1:]
                return [counter for part in parts for counter in self.settling(part, outcome)]
        return []

    def condition(self, node: ast.expr) -> ast.expr:
        """Return a whole condition with counters, such as the `if` of a comprehension."""
        with self._table.inside(node):
            return self.test(node, node)

    def operand(self, node: ast.expr, whole: ast.expr) -> tuple[ast.expr, int, int]:
        """Make `node` a decision, and return it with its counters for true and for false.

        The caller must place the hits of those two counters.
        """
        text = quoted(node)
        true, false = (self._table.counter(node, f"{text} is {way}") for way in ("true", "false"))
        decision = self._table.decision([true, false], node, whole)
        compared = node
        while isinstance(compared, ast.UnaryOp) and isinstance(compared.op, ast.Not):
            compared = compared.operand
        traceable = isinstance(compared, ast.Compare) and self._is_traceable(compared)
        # Splitting a third level of `and` and `or` in a value would truth-test an operand twice.
        counted = node if isinstance(node, ast.BoolOp) else self.value(node)
        if isinstance(compared, ast.Compare) and traceable:
            self._trace(compared, decision)
        return counted, true, false

    def loop(self, target: ast.expr, iterable: ast.expr) -> tuple[int, int]:
        """Make a loop a decision, and return its counters for "a pass starts" and "it runs out"."""
        starts = self._table.counter(target, f"loop over {quoted(iterable)} runs its body")
        ends = self._table.counter(target, "loop ends")
        self._table.decision([starts, ends], iterable, iterable)
        return starts, ends

    def fields(self, node: ast.AST) -> None:
        """Add counters to the expressions of a statement, and leave its blocks alone."""
        for name, field in ast.iter_fields(node):
            if name in _TYPE_FIELDS:
                continue
            if isinstance(field, ast.AST):
                setattr(node, name, self.visit(field))
            elif isinstance(field, list):
                kinds = ast.expr | ast.keyword | ast.withitem
                field[:] = [
                    self.visit(child) if isinstance(child, kinds) else child for child in field
                ]

    def visit_arg(self, node: ast.arg) -> ast.arg:
        return node  # an annotation may be kept as text

    def visit_IfExp(self, node: ast.IfExp) -> ast.expr:
        self._ternary(node, self.value)
        return node

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        node.values = _flattened(node)
        with self._table.inside(node):
            return ast.copy_location(self._chain(node, node.values), node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        """Count a call's arguments, noting for `_clause` whether they are inside `np.array`."""
        outer = self._in_array_call
        self._in_array_call = outer or dotted(node.func) in ("np.array", "numpy.array")
        self.generic_visit(node)
        self._in_array_call = outer
        return node

    def _visit_comprehension(self, node: Comprehension) -> ast.expr:
        for clause in node.generators:
            self._clause(clause, lazy=isinstance(node, ast.GeneratorExp))
        if isinstance(node, ast.DictComp):
            node.key, node.value = self.value(node.key), self.value(node.value)
        else:
            node.elt = self.value(node.elt)
        return node

    visit_ListComp = visit_SetComp = visit_DictComp = visit_GeneratorExp = _visit_comprehension

    def _clause(self, clause: ast.comprehension, lazy: bool) -> None:
        """Count one `for` of a comprehension, with its `if`s. `lazy` is true in a generator."""
        if clause.is_async or is_endless(clause.iter):
            clause.ifs = [self.condition(test) for test in clause.ifs]
            return
        starts, ends = self.loop(clause.target, clause.iter)
        iterable = self.value(clause.iter)
        if self._in_array_call and self.variables is not None and not lazy:
            # numba sizes `np.array([...])` from a `range` that it must see. Such a loop runs out
            # unless it raises, so its end is counted in advance.
            clause.iter = _before(call(counters.hit, ends), iterable)
        else:
            clause.iter = call(counters.exhaust, ends, iterable)
        clause.ifs = [always(True, call(counters.hit, starts)), *map(self.condition, clause.ifs)]

    def _ternary(self, node: ast.IfExp, count: Callable[[ast.expr], ast.expr]) -> None:
        """Count the test of `a if test else b`, and apply `count` to each arm that can run."""
        fixed_outcome = truth(node.test)
        with self._table.inside(node.test):
            node.test = self.test(node.test, node.test)
            node.body = node.body if fixed_outcome is False else count(node.body)
            node.orelse = node.orelse if fixed_outcome is True else count(node.orelse)

    def _chain(self, whole: ast.BoolOp, operands: list[ast.expr]) -> ast.expr:
        """Return `a or b or ...`, or the same with `and`, with counters and with its value kept.

        The last operand is not tested, so it is no decision.
        """
        head, *tail = operands
        stops_on = isinstance(whole.op, ast.Or)
        if not tail:
            return self.value(head)
        if (fixed_outcome := truth(head)) is not None:
            rest = tail if fixed_outcome is stops_on else [self._chain(whole, tail)]
            return ast.BoolOp(whole.op, [head, *rest])
        counted, stops, goes_on = self._chain_operand(head, whole)
        # No code can run only when the chain stops at the head. So `stops` is hit for every
        # result, and that hit is cancelled where the tail was evaluated.
        counted_tail = _before(call(counters.hit, goes_on), self._chain(whole, tail))
        chain = ast.BoolOp(whole.op, [counted, _after(counted_tail, call(counters.unhit, stops))])
        return _after(chain, call(counters.hit, stops))

    def _chain_operand(self, head: ast.expr, whole: ast.BoolOp) -> tuple[ast.expr, int, int]:
        """Return an operand of a chain with counters, and those for stopping and going on."""
        stops_on = isinstance(whole.op, ast.Or)
        *guards, last = head.values if isinstance(head, ast.BoolOp) else [head]
        tests = [self.test(guard, whole) for guard in guards]
        counted, true, false = self.operand(last, whole)
        stops, goes_on = (true, false) if stops_on else (false, true)
        if isinstance(head, ast.BoolOp):
            # In `(a and b) or c`, `a` is never the result, and may go on to `c` without `b`.
            guard = ast.BoolOp(head.op, tests) if len(tests) > 1 else tests[0]
            skipped = _before(call(counters.unhit, goes_on), ast.Constant(not stops_on))
            if stops_on:
                counted = ast.IfExp(guard, counted, skipped)
            else:
                counted = ast.IfExp(guard, skipped, counted)
        return counted, stops, goes_on

    def _is_traceable(self, node: ast.Compare) -> bool:
        """Return whether a comparison may be of integers, and is safe to wrap in calls."""
        sides = [node.left, *node.comparators]
        if not all(isinstance(op, _COMPARISONS) for op in node.ops) or any(
            isinstance(side, ast.Constant) and type(side.value) is not int for side in sides
        ):
            return False
        if self.variables is None:
            return True
        # numba settles a comparison of constants or of `ndim` while it compiles, and a call
        # around the operands would prevent that.
        names = {dotted(part) for part in ast.walk(node)}
        return bool(names & self.variables) and not any(name.endswith(".ndim") for name in names)

    def _trace(self, node: ast.Compare, decision: Decision) -> None:
        """Give each link of a comparison a row for its operands, and record them if traced."""
        sides = [node.left, *node.comparators]
        rows = [self._table.comparison(side, decision) for side, _ in pairwise(sides)]
        if self._traced:
            for index, row in enumerate(rows):
                sides[index] = call(counters.left, row, sides[index])
                sides[index + 1] = call(counters.right, row, sides[index + 1])
            node.left, *node.comparators = sides


def _live_operands(node: ast.BoolOp) -> int:
    """Return how many operands come before the first that always short-circuits."""
    stops = [truth(operand) is isinstance(node.op, ast.Or) for operand in node.values]
    return [*stops, True].index(True)


def _flattened(node: ast.BoolOp) -> list[ast.expr]:
    """Return the operands of `node`, treating `a or (b or c)` as `a or b or c`."""
    operands = []
    for operand in node.values:
        if isinstance(operand, ast.BoolOp) and type(operand.op) is type(node.op):
            operands += _flattened(operand)
        else:
            operands.append(operand)
    return operands
