"""The kinds of kernel that poolcert knows: how code makes each, and what watches its launches.

`holdings` looks for each kind's makers in a backend's source. The judge then requires a launch from
every call of an op that holds such a kernel.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

from . import watchers

_POOLCERT = __name__.partition(".")[0]

# The dotted names by which Python code reaches a torch extension without calling a maker: modules
# that a setup.py declares, and ops in `torch.ops`. The emulation adds each as it builds them.
extension_names: set[str] = set()


@dataclass(frozen=True)
class Kind:
    """One kind of kernel, such as a Triton kernel or a shader."""

    title: str  # as in "the Triton kernel did not run"
    makers: tuple[str, ...]  # the names by which Python code makes such a kernel
    # Installs the patch that reports launches. It returns False if such code runs as plain Python
    # in this process, as with numba's compiler turned off.
    watch: Callable[[], bool] | None = None
    # Whether a launch may have a grid of several blocks.
    has_grid: bool = False
    # The names of an op's kernels of this kind, as far as its source shows them.
    names: frozenset[str] = field(default=frozenset(), compare=False)

    def is_required(self) -> bool:
        """Start watching this kind, and return whether a call has to show a launch.

        It need not if the code is not compiled, or if each named kernel is a mere helper that
        computes sizes or indices.
        """
        is_compiled = self.watch is None or self.watch()
        if not is_compiled:
            return False
        are_helpers = bool(self.names) and all(map(watchers.is_helper.get, self.names))
        return not are_helpers


def _import_paths(module: str, name: str) -> tuple[str, ...]:
    """Return both dotted names under which a class of poolcert.backends can be imported."""
    return f"{_POOLCERT}.backends.{name}", f"{_POOLCERT}.backends.{module}.{name}"


TRITON = Kind(
    "Triton kernel", ("triton.jit", "triton.runtime.jit"), watchers.watch_triton, has_grid=True
)
EXTENSION = Kind(
    "extension's kernel",
    ("torch.utils.cpp_extension.load_inline", "torch.utils.cpp_extension.load"),
    watchers.watch_extensions,
    has_grid=True,
)
COMPILED = Kind("compiled function", ("torch.compile",), watchers.watch_torch_compile)
NUMBA_CUDA = Kind("numba.cuda kernel", ("numba.cuda.jit",), watchers.watch_numba_cuda)
SESSION = Kind("onnxruntime session", ("onnxruntime.InferenceSession",), watchers.watch_providers)
# Shader and Library report their launches themselves. Only a call through a ctypes pointer into a
# Library needs a watcher.
SHADER = Kind("shader", _import_paths("shader", "Shader"), has_grid=True)
LIBRARY = Kind(
    "library's kernel", _import_paths("library", "Library"), watchers.watch_pointers, has_grid=True
)
KINDS = (
    TRITON,
    EXTENSION,
    COMPILED,
    Kind("numba kernel", ("numba.njit", "numba.jit"), watchers.watch_numba),
    NUMBA_CUDA,
    SESSION,
    SHADER,
    LIBRARY,
)
