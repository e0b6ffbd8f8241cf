"""Adds counters inside the expressions of a Triton kernel, where a comparison gives a mask.

A kernel works on blocks, and each element of a block is a lane. A mask has one truth value for each
lane, and `lanes.py` counts its outcomes as branches.
"""

import ast

from ..syntax import quoted
from . import lanes
from .counter_table import CounterTable
from .expressions import Expressions, call


class Masks(Expressions):
    """Rewrites the expressions of one Triton kernel, so that its masks are counted too."""

    def __init__(self, table: CounterTable, function: ast.AST) -> None:
        super().__init__(table, traced=False)
        assignments = (node for node in ast.walk(function) if isinstance(node, ast.Assign))
        self._masks = {
            ast.unparse(node.targets[0]) for node in assignments if self._has_comparison(node.value)
        }
        self._in_test = False

    def operand(self, node: ast.expr, whole: ast.expr) -> tuple[ast.expr, int, int]:
        """Count the test of an `if` as an ordinary decision, since all lanes share its value."""
        outer = self._in_test
        self._in_test = True
        counted = super().operand(node, whole)
        self._in_test = outer
        return counted

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        """Make a comparison a decision, with a branch for true lanes and one for false lanes."""
        if self._in_test:
            return node
        true, false = (
            self._table.counter(node, f"{quoted(node)} is {way}") for way in ("true", "false")
        )
        self._table.decision([true, false], node, node)
        return ast.copy_location(call(lanes.compared, true, node), node)

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        """Count only inside the operands, which may be masks that do not short-circuit."""
        node.values = list(map(self.value, node.values))
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        """Make `a & b & ...` of masks a decision, with a branch for each being false alone."""
        terms = _terms(node)
        if self._in_test or len(terms) < 2 or not all(map(self._is_mask, terms)):
            return self.generic_visit(node)
        alone = [self._table.counter(term, f"only {quoted(term)} is false") for term in terms]
        self._table.decision(alone, node, node)
        return ast.copy_location(call(lanes.all_of, alone[0], *map(self.value, terms)), node)

    def _is_mask(self, term: ast.expr) -> bool:
        """Return whether `term` is a comparison or a variable set from one, perhaps indexed."""
        while isinstance(term, ast.Subscript):
            term = term.value
        return isinstance(term, ast.Compare) or ast.unparse(term) in self._masks

    @staticmethod
    def _has_comparison(value: ast.expr) -> bool:
        return any(isinstance(term, ast.Compare) for term in _terms(value))


def _terms(node: ast.expr) -> list[ast.expr]:
    """Return the operands of `a & b & ...`, or `node` alone if it is not of that form."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitAnd):
        return [*_terms(node.left), *_terms(node.right)]
    return [node]
