"""The state that the suite and the backends share while a backend is tested.

This package must not import the suite. So the suite stores its objects here for backends to use,
and backends record here what the suite needs to know about their kernels.
"""

import ast
import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..reference.arrays import Array


class Arena(Protocol):
    """The allocator for one call under test, which puts guards around each array."""

    # The case's choice among the ways to call a plain function or module, such as under no_grad.
    usage: int

    def empty(self, shape: int | Sequence[int], dtype: np.dtype[Any]) -> Array:
        """Return an output array that is filled with poison and lies between guards."""

    def allow_writing(self, array: Array) -> None:
        """Let the call write to one of its inputs."""

    def align(self) -> None:
        """Start every later array at an aligned address, as a GPU kernel may expect."""

    @property
    def shaders(self) -> "ShaderChecks": ...


class ShaderChecks(Protocol):
    """Looks for what the answer of a shader does not show."""

    def run(self, dispatch: Any, source: Any) -> None:
        """Run a shader's dispatch with this text, and check it."""


class TritonCounter(Protocol):
    """Measures the coverage of Triton kernels that run in Triton's interpreter.

    The interpreter reads a kernel's source again, so it would lose the counters without this hook.
    """

    def definition(self, function: Any) -> ast.FunctionDef | None:
        """Return a kernel's syntax tree with counters, or None if the kernel is not measured."""

    def stored(self, lanes: Array) -> None:
        """Record the mask of the lanes that a store has written."""


class Kernel(NamedTuple):
    """The files behind a Shader or a Library, from which the suite learns what to measure."""

    maker: str  # the Python file that created the Shader or Library
    language: str
    files: tuple[str, ...]  # the source files, which may include further files
    include_dirs: tuple[str, ...] = ()
    linked: tuple[str, ...] = ()  # the libraries that it links to, whose source is unknown
    inputs: tuple[str, ...] = ()  # the user's other files in the build, such as archives
    searched: tuple[str, ...] = ()  # the folders in which the build looked for files, or would


arenas: list[tuple[int, Arena]] = []  # the thread id and the arena of each call under test
kernels: set[Kernel] = set()  # every Shader and Library that this process has created
emulated: set[str] = set()  # sentences for the report on what was emulated, and how
emulated_calls = 0  # how many calls have run in emulation
triton_counter: TritonCounter | None = None
# Returns a context whose time does not count towards the limit on loading the backend.
stopped_clock: Callable[[], AbstractContextManager[Any]] = nullcontext


def arena() -> Arena | None:
    """Return the arena of the call that this thread is working on, or None outside a test.

    A thread that a kernel started has no arena of its own. So if only one call is in progress,
    every thread gets that call's arena.
    """
    by_thread = dict(arenas.copy())
    if len(by_thread) == 1:
        return next(iter(by_thread.values()))
    return by_thread.get(threading.get_ident())
