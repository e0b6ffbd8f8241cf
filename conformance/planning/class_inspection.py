"""Inspects a backend's class for what its attributes do not declare.

`declaration.py` uses this to learn which ops the class defines, which of its members look as if
they were meant to be tested, and which numbers its `supports` method mentions.
"""

import inspect
import re
from collections.abc import Iterator, Sequence
from typing import Any

from ...backends import Backend
from ...backends.callables.adapter import Imitation
from ...backends.discovery import LoadError
from ...reference.arrays import ALL_DTYPES, LAYOUTS
from ...reference.errors import nearest
from ..ops.registry import import_installed
from ..ops.table import OPS

# These parts of a name, as in max_pool2d_forward, are ignored in the search for a misspelt op.
_AFFIXES = re.compile(r"[123]d|forward|_")
# A method with such a name was probably meant as a gradient.
_GRADIENT = re.compile(r"(.*pool.*_)?(backward|bwd|grad|gradient)")


def defined_ops(backend: type[Backend]) -> tuple[str, ...]:
    """Return the ops for which the class has a method.

    Raise LoadError if there is none, or if a public method looks like a misspelt op, since that
    method would silently go untested.
    """
    members = {name: getattr(backend, name, None) for name in dir(backend)}
    methods = {name: member for name, member in members.items() if callable(member)}
    ops = tuple(op for op in OPS if op in methods)
    called = _names_used_by_methods(backend)
    for op in called.intersection(ops):
        if arguments := _arguments_of_a_helper(backend, op, ops):
            raise LoadError(
                f"{backend.name}: {op} is the name of an op, and this {op}({arguments}) looks like "
                f"a helper; rename it to _{op}. If it is the op, call its last argument p"
            )
    missing = {op.replace("_", ""): op for op in OPS if op not in methods}
    for name in sorted(set(methods) - {*OPS, *called, *dir(Backend)}):
        meant = nearest(_AFFIXES.sub("", name), missing, cutoff=0.9 if ops else 0.5)
        if meant and not name.startswith("_"):
            raise LoadError(
                f"{backend.name}: no op is named {name!r}; did you mean {missing[meant]!r}? "
                "(Start a helper's name with an underscore.)"
            )
    if not ops:
        causes = "".join(f"; {failure}" for failure in import_installed())
        raise LoadError(
            f"{backend.name} defines no op, such as avg_pool; see `poolcert list`{causes}"
        )
    return ops


def _arguments_of_a_helper(backend: type[Backend], op: str, ops: Sequence[str]) -> str:
    """Return the arguments of a method that another one calls, if they are not those of an op.

    An op's arguments end with its parameters, under the usual name or that of the other methods.
    """

    def positional(name: str) -> list[str]:
        code = getattr(inspect.unwrap(getattr(backend, name)), "__code__", None)
        is_plain = code and not code.co_flags & inspect.CO_VARARGS
        return list(code.co_varnames[: code.co_argcount]) if code and is_plain else []

    names = [name for name in positional(op) if name not in ("self", "cls")]
    last_of_others = (last for other in ops if other != op for last in positional(other)[-1:])
    return "" if {"p", "params", "_", *last_of_others}.intersection(names) else ", ".join(names)


def _names_used_by_methods(backend: type[Backend]) -> set[str]:
    """Return the names that the class's methods use. A method among them is a helper, not an op."""
    methods = (getattr(backend, name, None) for name in dir(backend))
    return {name for method in methods for name in _names_in(getattr(method, "__code__", None))}


def _is_built_in(backend: type) -> bool:
    return backend.__module__.startswith("poolcert.backends.")


def _names_in(code: Any) -> list[str]:
    """Return the global and attribute names in a code object and in its nested functions."""
    if not inspect.iscode(code):
        return []
    return [*code.co_names, *(name for inner in code.co_consts for name in _names_in(inner))]


def untested_warnings(backend: type[Backend]) -> Iterator[str]:
    """Yield a message for each member that looks as if it was meant to be tested, but is not."""
    if issubclass(backend, Imitation):
        for name in backend.passed_over:
            yield (
                f"{name} looks like a pool, and was not tested: certify each one by its name, "
                f"as in FILE:{name}"
            )
        return
    for plural, names in (("dtypes", ALL_DTYPES), ("layouts", LAYOUTS)):
        singular = plural[:-1]
        misnamed = getattr(backend, singular, None)
        is_unset = getattr(backend, plural) is getattr(Backend, plural)
        if (
            is_unset
            and isinstance(misnamed, tuple | list)
            and any(str(entry) in names for entry in misnamed)
        ):
            yield f"its {singular} list was not tested: the attribute is called {plural}"
    methods = (name for name in dir(backend) if callable(getattr(backend, name, None)))
    inherited = (name for base in backend.__mro__ if _is_built_in(base) for name in dir(base))
    called = _names_used_by_methods(backend)
    unknown = sorted(
        {name for name in methods if name[0] != "_"}.difference(OPS, inherited, called)
    )
    for name in filter(_GRADIENT.fullmatch, unknown):
        yield f"the method {name} was not tested: a gradient is named as in avg_pool_backward"
    if unknown:
        for failure in import_installed():
            yield f"{', '.join(unknown)} may be an op that was not tested, since {failure}"


def integers_in_supports(backend: type[Backend]) -> tuple[int, ...]:
    """Return the integers from 2 to 4096 in `supports`, and in the constants and functions it uses.

    They are likely to be the sizes that it asks for, so the search for supported cases tries them.
    """

    def integers_in(value: Any, namespace: dict[str, Any], depth: int) -> Iterator[int]:
        value = getattr(value, "__func__", value)  # This unwraps a method.
        if inspect.isfunction(value) and depth:
            enclosed = inspect.getclosurevars(value).nonlocals
            yield from integers_in(value.__code__, {**value.__globals__, **enclosed}, depth - 1)
        elif inspect.iscode(value):
            for name in (*value.co_names, *value.co_freevars):
                yield from integers_in(members.get(name, namespace.get(name)), namespace, depth)
            yield from integers_in(value.co_consts, namespace, depth)
        elif isinstance(value, tuple | list | set | frozenset):
            for item in value:
                yield from integers_in(item, namespace, depth)
        elif type(value) is int and 1 < value <= 4096:
            yield value

    members = dict(inspect.getmembers(backend))
    return tuple(sorted(set(integers_in(backend.supports, {}, depth=3))))
