"""Ops from outside: a module adds them to the table by calling `register` as it is imported."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from importlib.metadata import entry_points

from ...backends.errors import describe_error
from ...reference.errors import invalid, one_of
from .table import OPS, Op

BUILT_IN = frozenset(OPS)

_last_resort: ContextVar[Callable[[], object]] = ContextVar("last_resort", default=lambda: None)


def register(ops: Op | Iterable[Op]) -> None:
    """Add ops to the table. One that was registered under the same name before is replaced."""
    named = {op.name: op for op in ([ops] if isinstance(ops, Op) else ops)}
    for name in named:
        if name in BUILT_IN or not (name.isidentifier() and name.isascii()):
            raise invalid("op", name, "must be a method's name, and none of poolcert's own ops")
    OPS.update(named)


@cache
def import_installed() -> tuple[str, ...]:
    """Import the packages that add ops, and return a sentence for each one that fails.

    It runs on first use and not on import, since such a package may import any part of poolcert.
    """
    failures = []
    for entry in entry_points(group="poolcert.ops"):
        try:
            import_module(entry.module)
        except Exception as error:  # a backend with no use for its ops is still certified
            failures.append(f"the ops of {entry.module} are left out: {describe_error(error)}")
            warnings.warn(failures[-1], stacklevel=1)
    return tuple(failures)


def op_named(name: str) -> Op:
    """For a name that a user gave."""
    for load in (import_installed, _last_resort.get()):
        if not (isinstance(name, str) and name in OPS):
            load()
    return OPS[one_of("op", name, OPS)]


@contextmanager
def unknown_ops_from(load: Callable[[], object]) -> Iterator[None]:
    """Inside, `load` is called before a name is found to be no op's."""
    token = _last_resort.set(load)
    try:
        yield
    finally:
        _last_resort.reset(token)
