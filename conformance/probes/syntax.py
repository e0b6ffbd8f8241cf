"""Questions about a piece of Python's syntax tree."""

import ast
import re

from ...backends.reading.files import Function, dotted

# Compilers that read a function's source, or build it for a device: its counters would stay at 0.
_FOREIGN = re.compile(
    r"(triton|ti|taichi|wp|warp|cupyx)\..*|(.*\.)?(cuda\.jit|jit\.script|jit\.rawkernel)"
)
# These run while numba compiles, so their counts would depend on what is cached.
_CODE_GENERATORS = re.compile(r"(.*\.)?(intrinsic|lower_(builtin|cast|getattr)|type_callable)")
_OVERLOADS = re.compile(r"(.*\.)?overload(_method|_attribute|_classmethod)?")


def truth(test: ast.expr) -> bool | None:
    """The outcome of a test that has only one in an imported module."""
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
    """Docstrings, `...` and declarations: nothing runs, and some must stay first."""
    match statement:
        case ast.Expr(value=ast.Constant()) | ast.ImportFrom(module="__future__"):
            return True
    return isinstance(statement, ast.Global | ast.Nonlocal)


def is_endless(iterable: ast.expr) -> bool:
    endless = ("itertools.count", "itertools.cycle")
    return isinstance(iterable, ast.Call) and dotted(iterable.func) in endless


def is_irrefutable(pattern: ast.pattern) -> bool:
    if isinstance(pattern, ast.MatchOr):
        return any(map(is_irrefutable, pattern.patterns))
    return isinstance(pattern, ast.MatchAs) and (
        pattern.pattern is None or is_irrefutable(pattern.pattern)
    )


def runs_outside_cases(member: ast.AST, owner: ast.AST) -> bool:
    """Whether a member of a class is one of the methods of a backend that no case runs."""
    if not (isinstance(member, Function) and isinstance(owner, ast.ClassDef)):
        return False
    # A class without a base is no backend, and a case may well close one of its objects.
    closes_backend = member.name == "close" and bool(owner.bases)
    return closes_backend or member.name in ("supports", "environment")


def _decorators(function: Function) -> list[str]:
    return [
        dotted(one.func if isinstance(one, ast.Call) else one) for one in function.decorator_list
    ]


def is_triton(function: Function) -> bool:
    return "triton.jit" in _decorators(function)


def is_uncountable(function: Function) -> bool:
    names = _decorators(function)
    return any(_FOREIGN.fullmatch(name) or _CODE_GENERATORS.fullmatch(name) for name in names)


def overloaded(function: Function) -> str | None:
    """What `function` picks numba implementations for, if it does."""
    for decorator in function.decorator_list:
        match decorator:
            case ast.Call(func=name, args=[target, *_]) if _OVERLOADS.fullmatch(dotted(name)):
                return dotted(target)
    return None


def is_stub(function: Function) -> bool:
    return all(is_inert(one) or isinstance(one, ast.Pass | ast.Raise) for one in function.body)


def span(node: ast.stmt | ast.expr | ast.pattern | ast.excepthandler) -> range:
    """The lines of a node, with its decorators."""
    first = min(one.lineno for one in (node, *getattr(node, "decorator_list", ())))
    return range(first, (node.end_lineno or node.lineno) + 1)


def quoted(node: ast.AST, limit: int = 72) -> str:
    text = ast.unparse(node)
    return f"`{text if len(text) <= limit else text[: limit - 1] + '…'}`"
