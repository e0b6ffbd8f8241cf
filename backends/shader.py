"""`Shader`, which runs a GLSL compute shader on numpy arrays.

A variant is a shader's file together with its defines and include folders. Each run is noted in the
ledger, which is the suite's evidence that the user's kernel ran.
"""

import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from ..reference.errors import one_of
from . import hooks
from .evidence import ledger
from .gl_runtime.context import gl_device
from .gl_runtime.defines import Defines, spell_defines
from .gl_runtime.source import Source, Variant
from .languages import GLSL
from .paths import Location, locate, locate_all, stamps
from .shader_programs import Device, dispatch
from .vulkan_runtime.device import vulkan_device
from .vulkan_runtime.dialect import is_for_vulkan


class Dispatch(NamedTuple):
    """One run of a shader."""

    variant: Variant
    device: Device
    buffers: Mapping[Any, Any]
    groups: int | Sequence[int]
    uniforms: Mapping[Any, Any]

    def run(self, source: Source) -> None:
        """Run it with this text, which is the shader's own or a copy with counters or checks."""
        dispatch(source, self.device, self.buffers, self.groups, self.uniforms)


# The GLSL probe sets this in a worker that measures coverage. It dispatches a copy of the shader
# with counters and returns True, or returns False if there is no such copy.
probe: Callable[[Dispatch], bool] | None = None


class Shader:
    """A compute shader in GLSL for OpenGL or Vulkan, which may `#include` other files.

    A relative `path` or include folder is looked for beside the calling file, then in the working
    directory. `defines` is a dict, or a list of `NAME` and `NAME=VALUE`. `api` is "opengl" or
    "vulkan"; by default it is Vulkan for a shader that uses something which only Vulkan has.

    The first `run` opens the device and compiles. Programs are cached, so a Shader is cheap to
    make anywhere, on every call too.
    """

    def __init__(
        self,
        path: Location,
        defines: Defines | None = None,
        include_dirs: Location | Iterable[Location] | None = None,
        api: str | None = None,
    ) -> None:
        caller = sys._getframe(1).f_code.co_filename
        with ledger.building():
            file = locate(path, caller)
            folders = locate_all(include_dirs or (), caller)
        self.variant = Variant(file, spell_defines(defines or ()), folders)
        hooks.kernels.add(hooks.Kernel(caller, GLSL.name, (file,), folders))
        self._api = None if api is None else one_of("api", api, ("opengl", "vulkan"))
        self._source: Source | None = None

    def __repr__(self) -> str:
        return f"Shader({self.variant.path!r}, defines={dict(self.variant.defines)})"

    def run(
        self,
        buffers: Mapping[Any, Any],
        groups: int | Sequence[int],
        uniforms: Mapping[Any, Any] | None = None,
    ) -> None:
        """Dispatch `groups` work groups: a number, or one for each of up to three axes.

        `buffers` maps bindings to arrays. The shader sees each in C order, and what it writes
        lands in that array. A uniform block takes an array at its binding, or under its name in
        `uniforms`. A uniform that is left out has its initial value, whatever ran before.

        In Vulkan, a binding outside set 0 is a pair (set, binding). `uniforms` also sets the
        members of blocks, push constants included, and specialisation constants by name or id.
        """
        name = os.path.basename(self.variant.path)
        ledger.launch(name, lambda: self._dispatch(buffers, groups, uniforms or {}))

    def _dispatch(
        self, buffers: Mapping[Any, Any], groups: int | Sequence[int], uniforms: Mapping[Any, Any]
    ) -> None:
        """Run the shader, or its copy with counters if coverage is being measured."""
        if self._api is None:
            with ledger.compiling():
                self._api = "vulkan" if is_for_vulkan(self.variant) else "opengl"
        variant = self.variant._replace(is_for_vulkan=self._api == "vulkan")
        with vulkan_device() if variant.is_for_vulkan else gl_device() as device:
            call = Dispatch(variant, device, buffers, groups, uniforms)
            if probe and probe(call):
                return
            if self._source is None:
                with ledger.compiling():
                    self._source = source_for(variant, device.extensions)
            if arena := hooks.arena():
                arena.shaders.run(call, self._source)
            else:
                call.run(self._source)


def source_for(variant: Variant, extensions: frozenset[str]) -> Source:
    """Return a variant's preprocessed source, which is cached until one of its files changes."""
    cached = _cache_of(variant, extensions)
    for stamp, source in cached.items():
        if stamp == stamps(source.files):
            return source

    from .gl_runtime.preprocessor import preprocess  # pcpp is optional

    source = preprocess(variant, extensions).source
    cached.clear()
    cached[stamps(source.files)] = source
    return source


@lru_cache(maxsize=1024)
def _cache_of(variant: Variant, extensions: frozenset[str]) -> dict[object, Source]:
    """Return a variant's cache, which holds at most one source, keyed by its files' stamps."""
    return {}
