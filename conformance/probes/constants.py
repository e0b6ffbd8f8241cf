"""Finds the integers in a piece of Python source, with named constants resolved.

The branch search tries them as sizes: to take `if channels > TILE`, the value of TILE is a good
guess. `integers.py` does the same for shaders and libraries.
"""

import ast
import operator
from collections.abc import Callable, Iterator

_OPERATORS: dict[type[ast.operator], Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.LShift: operator.lshift,
    ast.Pow: operator.pow,
}


class Constants:
    """Finds the integers in parts of one module, given its module and class constants."""

    def __init__(self, module: ast.Module) -> None:
        self._named: dict[str, tuple[int, ...]] = {}
        self._define(module.body)

    def within(self, node: ast.AST) -> tuple[int, ...]:
        """Return the distinct integers that `node` mentions, directly or by name, in order."""
        return tuple(dict.fromkeys(self._mentioned(node)))

    def _define(self, statements: list[ast.stmt]) -> None:
        """Record the integers behind each name that these statements, or their classes, assign."""
        for statement in statements:
            match statement:
                case ast.ClassDef(body=body):
                    self._define(body)
                case ast.Assign(
                    targets=[ast.Tuple(elts=targets)], value=ast.Tuple(elts=values)
                ) if len(targets) == len(values):
                    for target, value in zip(targets, values, strict=True):
                        self._named[ast.unparse(target)] = self.within(value)
                case ast.Assign(targets=[ast.Name(id=name)], value=value):
                    self._named[name] = self.within(value)
                case ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as value):
                    self._named[name] = self.within(value)

    def _mentioned(self, node: ast.AST) -> Iterator[int]:
        """Yield the value of `node` if it is a constant, or else the integers in its parts."""
        if (value := self._value(node)) is not None:
            yield value
        elif isinstance(node, ast.Name | ast.Attribute):
            yield from self._named.get(node.id if isinstance(node, ast.Name) else node.attr, ())
        elif isinstance(node, ast.Subscript):
            yield from self._mentioned(node.value)  # the 3 of `shape[3]` is no size
        else:
            for child in ast.iter_child_nodes(node):
                yield from self._mentioned(child)

    def _value(self, node: ast.AST) -> int | None:
        """Return the value of a constant integer expression, or None if `node` is not one."""
        match node:
            case ast.Constant(value=int(value)) if not isinstance(value, bool):
                return value
            case ast.Name(id=name) if len(self._named.get(name, ())) == 1:
                return self._named[name][0]
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                inner = self._value(operand)
                return None if inner is None else -inner
            case ast.BinOp(op=op) if type(op) in _OPERATORS:
                left, right = self._value(node.left), self._value(node.right)
                # The limit keeps a huge power or shift from being computed.
                limit = 64 if isinstance(op, ast.Pow | ast.LShift) else 2**64
                if left is not None and right is not None and 0 < right <= limit:
                    if abs(left) > 2**64:  # too large for a size, and slow to raise to a power
                        return None
                    return _OPERATORS[type(op)](left, right)
        return None
