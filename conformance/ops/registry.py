"""Ops from outside: a module adds them to the table by calling `register` as it is imported."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from importlib.metadata import entry_points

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
def import_installed() -> None:
    """On first use and not on import, since such a package may import any part of poolcert."""
    for entry in entry_points(group="poolcert.ops"):
        try:
            import_module(entry.module)
        except Exception as error:  # one broken package must not stop every run
            message = f"the ops of {entry.module} are left out: {type(error).__name__}: {error}"
            warnings.warn(message, stacklevel=1)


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
