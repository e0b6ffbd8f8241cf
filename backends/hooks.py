"""What the suite swaps in while it tests a backend, so that this package never imports it."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from ..reference.arrays import Array

if TYPE_CHECKING:
    from .gl_runtime.context import Device
    from .gl_runtime.source import Variant
    from .native_runtime.recipe import Recipe

Allocator = Callable[[int | Sequence[int], np.dtype[Any]], Array]


class Kernel(NamedTuple):
    """The files behind a Shader or a Library."""

    maker: str  # the Python file that made it
    language: str
    files: tuple[str, ...]  # they may include others
    include_dirs: tuple[str, ...] = ()
    linked: tuple[str, ...] = ()  # what it uses without having its source


class ShaderProbe(Protocol):
    def dispatch(
        self,
        variant: "Variant",
        device: "Device",
        buffers: Mapping[int, Any],
        groups: int | Sequence[int],
        uniforms: Mapping[str, Any],
    ) -> bool:
        """Run a counting copy of the shader. False: there is none, so run it as shipped."""
        ...


class LibraryProbe(Protocol):
    def substitute(self, recipe: "Recipe", kernel: Kernel) -> Path | None:
        """A counting build to load. None: there is none, so load it as shipped."""
        ...


allocate: Allocator = np.empty
shader_probe: ShaderProbe | None = None
library_probe: LibraryProbe | None = None
kernels: set[Kernel] = set()  # all that this process has made
