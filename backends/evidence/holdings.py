"""Reads from a backend's source which kinds of kernel (Triton, numba, ...) each op holds.

An op holds a kernel if some path through its code leads to one, whether or not a case takes that
path. The judge then requires a launch from each call of that op. A `Reach` is all the code that
some starting code leads to by name. A "maker" is a name by which Python code makes a kernel, such
as `triton.jit`.
"""

import ast
import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from types import ModuleType

from ..reading.files import Function, PythonFile, dotted, file_of_module, is_installed
from ..reading.reach import Code, Reach, everything_in, members, named, reach
from .kinds import EXTENSION, KINDS, SHADER, Kind, extension_names

# These methods of a backend run around the ops, and answer no case.
_NON_OP_METHODS = {"__init__", "close", "environment", "supports"}


def kinds_in(reached: Reach) -> tuple[Kind, ...]:
    """Return the kinds of kernel that the code makes, each with the names of its kernels."""
    # With a dot at the end, a maker matches itself and its attributes, but no longer name.
    library_names = [f"{name}." for name in reached.outside]
    makers = {kind: kind.makers for kind in KINDS}
    makers[EXTENSION] += tuple(extension_names)
    return tuple(
        replace(kind, names=frozenset(_kernel_names(kind, reached)))
        for kind in KINDS
        if any(name.startswith(f"{maker}.") for name in library_names for maker in makers[kind])
    )


def _kernel_names(kind: Kind, reached: Reach) -> Iterator[str]:
    """Yield the names of the functions that a maker decorates, or of the shaders' files."""
    for code in reached.code:
        if isinstance(code.node, Function):
            for decorator in code.node.decorator_list:
                maker = decorator.func if isinstance(decorator, ast.Call) else decorator
                head, dot, rest = dotted(maker).partition(".")
                origins = code.file.imports.get(head, ())
                if any(origin + dot + rest in kind.makers for origin in origins):
                    yield code.node.name
    if kind == SHADER:
        for node in reached.nodes():
            match node:
                case ast.Call(func=maker, args=[ast.Constant(value=str(path)), *_]):
                    if dotted(maker).endswith("Shader"):
                        yield os.path.basename(path)


def kinds_in_file(file: PythonFile, apart_from: Iterable[Code] = ()) -> tuple[Kind, ...]:
    """Return the kinds of kernel that importing a file makes.

    Return none if the code `apart_from` uses any kernel, since the file's kernels are then taken to
    be meant for that code.
    """
    if kinds_in(reach(apart_from)):
        return ()
    statements = (node for name in file.definitions for node in file.definitions[name])
    # Classes and undecorated functions are left out, since defining them makes no kernel.
    on_import = (
        node
        for node in statements
        if not isinstance(node, ast.ClassDef) and getattr(node, "decorator_list", True)
    )
    return kinds_in(reach(Code(file, _without_body(node)) for node in on_import))


@lru_cache(maxsize=64)
def kinds_in_module(module: ModuleType, name: str = "") -> tuple[Kind, ...]:
    """Return the kinds of kernel that a user's module holds, or that its member `name` does."""
    file = file_of_module(module.__name__)
    if file is None or is_installed(file.path):
        return ()
    return kinds_in(reach(named(file, name)) if name else everything_in(file))


def _without_body(node: ast.stmt) -> ast.stmt:
    """Return only the decorators of a function, since importing does not run its body.

    Any other statement is returned as it is.
    """
    decorators = getattr(node, "decorator_list", None)
    return ast.Expr(ast.Tuple(decorators, ast.Load())) if decorators else node


@lru_cache(maxsize=1024)
def kinds_of_op(classes: tuple[type, ...], op: str) -> tuple[Kind, ...]:
    """Return the kinds of kernel that an adapter's method `op` holds.

    `classes` has the adapter's class first, and then its bases.
    """
    is_gradient = op.endswith(("_backward", "_unpool"))
    kinds = kinds_in(reach(members(classes, op), classes, gradients=is_gradient))
    return kinds or _kinds_that_no_op_uses(classes)


@lru_cache(maxsize=64)
def _kinds_that_no_op_uses(classes: tuple[type, ...]) -> tuple[Kind, ...]:
    """Return the kinds that an adapter makes, if none of its ops is seen to use any kernel.

    Either the ops call those kernels in a way that cannot be read from the source, or they never
    call them. So each op has to show a launch.
    """

    def kinds_reached_from(names: Iterable[str]) -> tuple[Kind, ...]:
        roots = (code for name in names for code in members(classes, name))
        return kinds_in(reach(roots, classes))

    backend = classes[0]
    names = {name for cls in classes for name in vars(cls)}
    methods = {name for name in names if callable(getattr(backend, name))}
    if kinds_reached_from(name for name in methods - _NON_OP_METHODS if not name.startswith("_")):
        return ()
    file = file_of_module(backend.__module__)
    if file is None or backend.__name__ not in file.definitions:
        return kinds_reached_from(names)
    # A kernel that another class or a test in the file uses is not required of this adapter.
    other_users = [
        code
        for name in file.definitions
        for code in named(file, name)
        if name != backend.__name__
        if isinstance(code.node, ast.ClassDef) or name.startswith("test")
    ]
    return kinds_reached_from(names) or kinds_in_file(file, apart_from=other_users)
