"""Lets a user's module or an installed package add ops to the table, and finds an op by name.

Such a module calls `register` as it is imported.
"""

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

# These are the names of poolcert's own ops, taken before any other op is registered.
BUILT_IN = frozenset(OPS)

# `op_named` calls this before it gives up on a name. `unknown_ops_from` sets it.
_fallback_loader: ContextVar[Callable[[], object]] = ContextVar(
    "fallback_loader", default=lambda: None
)


def register(ops: Op | Iterable[Op]) -> None:
    """Add ops to the table, replacing any that were registered under the same names before."""
    named = {op.name: op for op in ([ops] if isinstance(ops, Op) else ops)}
    for name in named:
        if name in BUILT_IN or not (name.isidentifier() and name.isascii()):
            raise invalid(
                "op", name, "must be an ASCII identifier that no built-in op has as its name"
            )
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
    """Return the op that a user named, or raise InvalidParameter.

    If the table lacks the name, the modules that may register it are imported first.
    """
    for load in (import_installed, _fallback_loader.get()):
        if not (isinstance(name, str) and name in OPS):
            load()
    return OPS[one_of("op", name, OPS)]


@contextmanager
def unknown_ops_from(load: Callable[[], object]) -> Iterator[None]:
    """Make `op_named` call `load` before it rejects a name, for as long as the context lasts.

    `load` imports a backend's module, which may register the op.
    """
    token = _fallback_loader.set(load)
    try:
        yield
    finally:
        _fallback_loader.reset(token)
