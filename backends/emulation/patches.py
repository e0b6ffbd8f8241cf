"""Tools with which the emulation changes torch and Triton for the length of a call.

They replace attributes and put them back, stand in for objects, and wait for an import.
"""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType, SimpleNamespace
from typing import Any

from ..errors import Unavailable

Patches = list[tuple[Any, Mapping[str, Any]]]  # each owner, with its new attributes

_MISSING = object()


class NotEmulated(Unavailable, AttributeError):
    """Code asked for an attribute that a stand-in lacks.

    It is an AttributeError too, so that `hasattr` still works.
    """


class StandIn(SimpleNamespace):
    """An object with the commonly used attributes of a real one, such as a GPU's properties.

    Asking for any other makes the run incomplete, since that is not the kernel's fault.
    """

    def __getattr__(self, name: str) -> Any:
        raise NotEmulated(f"{name} is not emulated")


@contextmanager
def applied(patches: Patches) -> Iterator[None]:
    """Set the patched attributes inside the block, and restore the originals afterwards."""
    originals = [
        (owner, name, vars(owner).get(name, _MISSING))
        for owner, attributes in patches
        for name in attributes
    ]
    try:
        for owner, attributes in patches:
            for name, value in attributes.items():
                setattr(owner, name, value)
        yield
    finally:
        for owner, name, original in originals:
            if original is _MISSING:
                delattr(owner, name)
            else:
                setattr(owner, name, original)


@contextmanager
def once_imported(module: str, then: Callable[[], None]) -> Iterator[None]:
    """Call `then` at once if `module` is loaded, or else as soon as the block imports it."""
    if module in sys.modules:
        then()
        yield
        return
    finder = _ImportWatcher(module, then)
    sys.meta_path.insert(0, finder)
    try:
        yield
    finally:
        sys.meta_path.remove(finder)


class _ImportWatcher(MetaPathFinder):
    """An import hook that calls a function right after one module has been executed."""

    def __init__(self, module: str, then: Callable[[], None]) -> None:
        self._module = module
        self._then = then

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec: Any = PathFinder.find_spec(name) if name == self._module else None
        if spec is None or spec.loader is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_notify(module: ModuleType) -> None:
            execute(module)
            self._then()

        spec.loader.exec_module = execute_and_notify
        return spec  # type: ignore[no-any-return]
