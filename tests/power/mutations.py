"""Mechanical changes to Python source, one at a time, inside function bodies."""

import ast
import copy

_OPERATORS = {
    ast.Add: ast.Sub,
    ast.Sub: ast.Add,
    ast.Mult: ast.Add,
    ast.Div: ast.Mult,
    ast.FloorDiv: ast.Mult,
    ast.Mod: ast.FloorDiv,
    ast.Pow: ast.Mult,
    ast.BitOr: ast.BitAnd,
    ast.BitAnd: ast.BitOr,
    ast.And: ast.Or,
    ast.Or: ast.And,
}
_COMPARISONS = {
    ast.Lt: (ast.LtE, ast.GtE),
    ast.LtE: (ast.Lt, ast.Gt),
    ast.Gt: (ast.GtE, ast.LtE),
    ast.GtE: (ast.Gt, ast.Lt),
    ast.Eq: (ast.NotEq,),
    ast.NotEq: (ast.Eq,),
    ast.In: (ast.NotIn,),
    ast.Is: (ast.IsNot,),
    ast.IsNot: (ast.Is,),
}
_NAMES = {"min": "max", "max": "min", "minimum": "maximum", "maximum": "minimum"}
_NAMES |= {"fmax": "maximum", "zeros": "ones", "ones": "zeros", "start": "stop", "stop": "start"}
_UNWRAPPED = ("widened", "reversed", "np.abs")


def functions(tree):
    """Each with the name of its class, or None."""
    for node in tree.body:
        owner = node.name if isinstance(node, ast.ClassDef) else None
        for member in node.body if owner else [node]:
            if isinstance(member, ast.FunctionDef) and not member.decorator_list:
                yield owner, member


def mutations(function):
    """Yields a line and what changed there. Until the next one, `function` has that change."""
    for parent, field, index, node in list(_places(function, ["body"])):
        for changed in _changes(node):
            _put(parent, field, index, ast.copy_location(changed, node))
            yield node.lineno, f"{ast.unparse(node)} -> {ast.unparse(changed)}"
        _put(parent, field, index, node)


def _places(parent, fields):
    for field in fields:
        value = getattr(parent, field)
        for index, node in enumerate(value) if isinstance(value, list) else [(None, value)]:
            if isinstance(node, ast.AST) and field != "annotation":
                yield parent, field, index, node
                yield from _places(node, node._fields)


def _put(parent, field, index, node):
    if index is None:
        setattr(parent, field, node)
    else:
        getattr(parent, field)[index] = node


def _with(node, **fields):
    changed = copy.copy(node)
    vars(changed).update(fields)
    return changed


def _changes(node):
    match node:
        case ast.BinOp() | ast.AugAssign() | ast.BoolOp() if type(node.op) in _OPERATORS:
            yield _with(node, op=_OPERATORS[type(node.op)]())
        case ast.Compare(ops=[op]):
            yield from (_with(node, ops=[other()]) for other in _COMPARISONS.get(type(op), ()))
        case ast.UnaryOp():
            yield node.operand
        case ast.Constant(value=bool()):
            yield ast.Constant(not node.value)
        case ast.Constant(value=int()):
            yield from (ast.Constant(node.value + step) for step in (1, -1))
        case ast.IfExp():
            yield from (node.body, node.orelse)
        case ast.Name(id=name, ctx=ast.Load()) if name in ("min", "max"):
            yield _with(node, id=_NAMES[name])
        case ast.Attribute(attr=name) if name in _NAMES:
            yield _with(node, attr=_NAMES[name])
        case ast.Call(args=[argument]) if ast.unparse(node.func) in _UNWRAPPED:
            yield argument
    match node:
        case ast.AugAssign() | ast.Assign(targets=[ast.Subscript()]) | ast.Expr(value=ast.Call()):
            yield ast.Pass()
        case ast.If(orelse=[]):
            yield ast.Pass()
