"""What the `torch` backend tests besides torch itself: a compiler, or kernels that a module adds.

The ledger is told when such code runs, since torch's own kernels would give right answers too.
"""

import inspect
import sys
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, lru_cache, partial
from importlib import import_module
from types import FrameType, ModuleType
from typing import Any

import torch
from torch import Tensor

from ...reference.errors import one_of
from ..discovery import import_location
from ..errors import Unsupported, says_unsupported
from ..evidence import ledger
from ..evidence.watchers import wrap

_FUNCTIONS_KEPT = 64


@cache
def import_watched(location: str) -> tuple[ModuleType, int]:
    """Import a file or a module, and return it with the number of Python kernels that it registers.

    Each call of such a kernel is then a launch.
    """
    kernels = []

    def register(
        original: Any, library: Any, op: Any, kernel: Any, *args: Any, **named: Any
    ) -> Any:
        if (
            library.ns != "aten"
            or kernel is torch.library.fallthrough_kernel
            or _is_torch_registering()
        ):
            return original(library, op, kernel, *args, **named)
        kernels.append(kernel)

        def launching(*inputs: Any, **settings: Any) -> Any:
            return ledger.launch(str(op), partial(kernel, *inputs, **settings))

        return original(library, op, launching, *args, **named)

    unwatched = torch.library.Library.impl
    wrap(torch.library.Library, "impl", register)
    try:
        return import_location(location), len(kernels)
    finally:
        torch.library.Library.impl = unwatched


def _is_torch_registering() -> bool:
    """Return whether the innermost module that is being imported is one of torch's own."""
    frames = (
        frame for frame, _ in traceback.walk_stack(None) if frame.f_code.co_name == "<module>"
    )
    return bool(next(frames).f_globals["__name__"].startswith("torch."))


class Compiler:
    """Runs functions through one backend of torch.compile."""

    def __init__(self, name: str, module: ModuleType | None) -> None:
        """`name` is that of a registered backend, or of a function in the imported module."""
        self._dynamo = import_module("torch._dynamo")
        registered = self._dynamo.list_backends(exclude_tags=())
        self.is_registered = name in registered or not callable(getattr(module, name, None))
        if self.is_registered:
            self._backend = self._dynamo.lookup_backend(one_of("compile", name, registered))
        else:
            self._backend = getattr(module, name)
        self._compiled = lru_cache(_FUNCTIONS_KEPT)(self._compile)

    def run(self, source: str, tensors: Sequence[Tensor], is_open: bool) -> Tensor:
        """Run the function `f` that `source` defines, compiled for any sizes if `is_open`."""
        # Calls with the same key share a compiled function. Others get a new one, since torch stops
        # compiling a function that it has had to compile too often.
        key = [
            (
                tensor.dtype,
                tensor.requires_grad,
                tuple(min(size, 2) for size in tensor.shape)
                if is_open
                else (tensor.shape, tensor.stride()),
            )
            for tensor in tensors
        ]
        limits = {"recompile_limit": sys.maxsize, "accumulated_recompile_limit": sys.maxsize}
        try:
            with self._dynamo.config.patch(limits):
                y: Tensor = self._compiled(source, is_open, tuple(key))(*tensors)
        except self._dynamo.exc.BackendCompilerFailed as failure:
            error = failure.inner_exception
            if says_unsupported(error):
                raise Unsupported(str(error)) from error
            raise error from None
        except self._dynamo.exc.Unsupported as error:
            raise Unsupported("torch.compile cannot trace the call") from error
        return y

    def _compile(self, source: str, is_open: bool, key: object) -> Any:
        namespace: dict[str, Any] = {"torch": torch, "__name__": "traced"}
        exec(source, namespace)
        return torch.compile(
            namespace["f"], backend=self._compile_graph, dynamic=is_open, fullgraph=True
        )

    def _compile_graph(self, graph: Any, inputs: Sequence[Any]) -> Callable[..., Any]:
        code = graph.code
        with ledger.compiling():
            compiled = self._backend(graph, inputs)
        is_unchanged = compiled in (graph, graph.forward, None) and graph.code == code
        caught = _error_caught_in(self._backend, graph, inputs) if is_unchanged else ""

        def run(*arguments: Any) -> Any:
            if caught:
                ledger.fall_back(f"the compiler caught a {caught}, and left the graph to torch")
            return ledger.launch("the compiled graph", partial(compiled or graph, *arguments))

        return run


def _error_caught_in(function: Callable[..., Any], *arguments: Any) -> str:
    """Call a function, and return the name of an error that it caught itself, or ""."""
    code = getattr(inspect.unwrap(function), "__code__", None)
    names = []

    def trace(frame: FrameType, event: str, detail: Any) -> Any:
        if event == "exception" and not issubclass(detail[0], StopIteration | GeneratorExit):
            names.append(detail[0].__name__)
        return trace if frame.f_code is code else None

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        with suppress(Exception):
            function(*arguments)
    finally:
        sys.settrace(before)
    return names[0] if names else ""
