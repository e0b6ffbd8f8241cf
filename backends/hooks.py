"""What the suite swaps in while it tests a backend, so that this package never imports it."""

import ast
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..reference.arrays import Array


class Arena(Protocol):
    """The memory of a call under test."""

    usage: int  # picks among the ways to call a function or a module

    def empty(self, shape: int | Sequence[int], dtype: np.dtype[Any]) -> Array: ...

    def align(self) -> None: ...

    def before_shader(self, *dispatch: Any) -> None: ...


class TritonCounter(Protocol):
    """Triton's interpreter reads a kernel's source again, and so would lose its counters."""

    def definition(self, function: Any) -> ast.FunctionDef | None: ...

    def stored(self, lanes: Array) -> None: ...


class Kernel(NamedTuple):
    """The files behind a Shader or a Library."""

    maker: str  # the Python file that made it
    language: str
    files: tuple[str, ...]  # they may include others
    include_dirs: tuple[str, ...] = ()
    linked: tuple[str, ...] = ()  # what it uses without having its source
    inputs: tuple[str, ...] = ()  # the user's other files that went into it, such as archives


arenas: list[tuple[int, Arena]] = []  # for each call under test, with its thread
kernels: set[Kernel] = set()  # all that this process has made
emulated: set[str] = set()  # a sentence for each kind of kernel that has run in emulation
emulated_calls = 0
triton_counter: TritonCounter | None = None


def arena() -> Arena | None:
    """A thread that a kernel started has none of its own, and gets that of the only call."""
    active = dict(arenas.copy())
    return next(iter(active.values())) if len(active) == 1 else active.get(threading.get_ident())
