"""Answers the questions about Python syntax trees that measuring coverage raises.

Most of them decide what gets no counters, since code that no case can run must not show as a gap.
"""

import ast
import re

from ...backends.reading.files import Function, dotted

# Compilers that read a function's source, or build it for a device: its counters would stay at 0.
_FOREIGN = re.compile(
    r"(triton|ti|taichi|wp|warp|cupyx)\..*|(.*\.)?(cuda\.jit|jit\.script|jit\.rawkernel)"
)
# Functions with these decorators run while numba compiles, so their counts would depend on what
# is cached.
_CODE_GENERATORS = re.compile(r"(.*\.)?(intrinsic|lower_(builtin|cast|getattr)|type_callable)")
_OVERLOADS = re.compile(r"(.*\.)?overload(_method|_attribute|_classmethod)?")


def truth(test: ast.expr) -> bool | None:
    """Return the outcome of a test that is constant in an imported module, or None if it varies.

    Examples are `True`, `TYPE_CHECKING` and `__name__ == "__main__"`.
    """
    match test:
        case ast.Constant(value=value):
            return bool(value)
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            inner = truth(operand)
            return None if inner is None else not inner
        case ast.BoolOp(op=op, values=values):
            for outcome in map(truth, values):
                if outcome is not isinstance(op, ast.And):
                    return outcome
            return isinstance(op, ast.And)
        case ast.Compare(left=left, ops=[ast.Eq() | ast.NotEq() as op], comparators=[right]):
            sides = {dotted(side) or getattr(side, "value", None) for side in (left, right)}
            return isinstance(op, ast.NotEq) if sides == {"__name__", "__main__"} else None
        case ast.Name(id="__debug__"):
            return __debug__
    return False if dotted(test).rpartition(".")[2] == "TYPE_CHECKING" else None


def is_inert(statement: ast.stmt) -> bool:
    """Return whether a statement runs nothing, as with docstrings, `...` and declarations.

    No counter may go before these, since some of them must stay first.
    """
    match statement:
        case ast.Expr(value=ast.Constant()) | ast.ImportFrom(module="__future__"):
            return True
    return isinstance(statement, ast.Global | ast.Nonlocal)


def is_endless(iterable: ast.expr) -> bool:
    endless = ("itertools.count", "itertools.cycle")
    return isinstance(iterable, ast.Call) and dotted(iterable.func) in endless


def is_irrefutable(pattern: ast.pattern) -> bool:
    """Return whether a `case` pattern matches every value."""
    if isinstance(pattern, ast.MatchOr):
        return any(map(is_irrefutable, pattern.patterns))
    return isinstance(pattern, ast.MatchAs) and (
        pattern.pattern is None or is_irrefutable(pattern.pattern)
    )


def runs_outside_cases(member: ast.AST, owner: ast.AST) -> bool:
    """Return whether `member`, in class `owner`, is a backend's method that no case runs."""
    if not (isinstance(member, Function) and isinstance(owner, ast.ClassDef)):
        return False
    # A class without a base is no backend, and a case may well close one of its objects.
    closes_backend = member.name == "close" and bool(owner.bases)
    return closes_backend or member.name in ("supports", "environment")


def _decorators(function: Function) -> list[str]:
    """Return the dotted name of each decorator, without its arguments."""
    return [
        dotted(decorator.func if isinstance(decorator, ast.Call) else decorator)
        for decorator in function.decorator_list
    ]


def is_triton(function: Function) -> bool:
    return "triton.jit" in _decorators(function)


def is_uncountable(function: Function) -> bool:
    """Return whether a decorator of `function` would make its counts meaningless."""
    names = _decorators(function)
    return any(_FOREIGN.fullmatch(name) or _CODE_GENERATORS.fullmatch(name) for name in names)


def overloaded(function: Function) -> str | None:
    """Return the name of the target if `function` is a numba `@overload`, else None."""
    for decorator in function.decorator_list:
        match decorator:
            case ast.Call(func=name, args=[target, *_]) if _OVERLOADS.fullmatch(dotted(name)):
                return dotted(target)
    return None


def is_stub(function: Function) -> bool:
    """Return whether the body has nothing but inert statements, `pass` and `raise`."""
    return all(
        is_inert(statement) or isinstance(statement, ast.Pass | ast.Raise)
        for statement in function.body
    )


def span(node: ast.stmt | ast.expr | ast.pattern | ast.excepthandler) -> range:
    """Return the line numbers of a node, including those of its decorators."""
    first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
    return range(first, (node.end_lineno or node.lineno) + 1)


def quoted(node: ast.AST, limit: int = 72) -> str:
    """Return a node's code in backticks for a branch's label, cut to `limit` characters."""
    text = ast.unparse(node)
    return f"`{text if len(text) <= limit else text[: limit - 1] + '…'}`"
