"""Prepares a `Library`'s build for AddressSanitizer and UndefinedBehaviorSanitizer.

A sanitizer's report must end the process, so that the case fails. AddressSanitizer's runtime must
be loaded as a process starts, so a worker that needs it is replaced by one that preloads it.
"""

import ctypes
import os
import warnings
from collections.abc import Callable, Sequence
from typing import NoReturn

from ..errors import Unavailable
from . import toolchain
from .recipe import Recipe

_FLAG = "-fsanitize="
# A preloaded libasan cannot pass on an exception unless libstdc++ is there from the start too.
_RUNTIMES = ("libasan.so", "libstdc++.so")

_start_again: Callable[[Sequence[str]], NoReturn] | None = None
_added_flags: tuple[str, ...] = ()


def set_up(start_again: Callable[[Sequence[str]], NoReturn], everywhere: bool) -> None:
    """Prepare a worker process for sanitized libraries.

    `start_again` ends the worker in favour of one that preloads the libraries it is given. With
    `everywhere`, every library is built with both sanitizers.
    """
    global _start_again, _added_flags
    _start_again = start_again
    _added_flags = (f"{_FLAG}address,undefined",) if everywhere else ()
    if address_is_watched():
        # A compiler that the backend starts must not inherit the preloaded runtimes.
        names = os.environ.get("LD_PRELOAD", "").split(":")
        os.environ["LD_PRELOAD"] = ":".join(name for name in names if not name.endswith(_RUNTIMES))


def address_is_watched() -> bool:
    """Return whether AddressSanitizer's runtime is loaded in this process."""
    return hasattr(ctypes.CDLL(None), "__asan_init")


def loadable(recipe: Recipe) -> Recipe:
    """Return the recipe with flags that this process can load, and that make a report fatal.

    If it needs AddressSanitizer and that is not loaded, a worker starts again and this does not
    return. Any other process warns, and builds without it.
    """
    flags = (*recipe.flags, *_added_flags)
    asked = {
        name for flag in flags if flag.startswith(_FLAG) for name in flag[len(_FLAG) :].split(",")
    }
    if "address" in asked and not address_is_watched():
        if _start_again:
            _start_again(_runtime_paths(recipe))
        warnings.warn("AddressSanitizer needs a worker process, and is off here", stacklevel=4)
        flags += ("-fno-sanitize=address",)
    return recipe._replace(flags=(*flags, "-fno-sanitize-recover=all") if asked else flags)


def without(recipe: Recipe) -> Recipe:
    """Return the recipe without sanitizers, whose checks would count as branches in coverage."""
    return recipe._replace(flags=tuple(flag for flag in recipe.flags if not flag.startswith(_FLAG)))


def _runtime_paths(recipe: Recipe) -> list[str]:
    """Ask the compiler where the libraries to preload are. Raises Unavailable without libasan."""
    compiler = toolchain.compiler(recipe.units[0][1])
    commands = ([*compiler, f"-print-file-name={name}"] for name in _RUNTIMES)
    paths = [toolchain.run(command, "no sanitizer").strip() for command in commands]
    if not os.path.isabs(paths[0]):
        raise Unavailable(f"AddressSanitizer needs gcc's {_RUNTIMES[0]}, which was not found")
    return list(filter(os.path.isabs, paths))
