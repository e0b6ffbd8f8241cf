"""A GLSL compute shader that runs on numpy arrays."""

import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from .gl_runtime.context import current_device
from .gl_runtime.defines import Defines, spell_defines
from .gl_runtime.program import program_for
from .gl_runtime.source import Source, Variant, source_for

Location = str | os.PathLike[str]


class Shader:
    """A compute shader in GLSL 4.30 or 3.10 es, which may `#include` other files.

    A relative `path` or include folder is looked for beside the calling file, then in the working
    directory. `defines` is a dict, or a list of `NAME` and `NAME=VALUE`.

    The first `run` opens the device and compiles. Programs are cached, so a Shader is cheap to
    make anywhere, on every call too.
    """

    def __init__(
        self,
        path: Location,
        defines: Defines | None = None,
        include_dirs: Location | Iterable[Location] | None = None,
    ) -> None:
        caller = os.path.dirname(sys._getframe(1).f_code.co_filename)
        if isinstance(include_dirs, str | os.PathLike):
            include_dirs = [include_dirs]
        self.variant = Variant(
            _locate(path, caller),
            spell_defines(defines or ()),
            tuple(_locate(folder, caller) for folder in include_dirs or ()),
        )
        self._source: Source | None = None

    def __repr__(self) -> str:
        return f"Shader({self.variant.path!r}, defines={dict(self.variant.defines)})"

    def run(
        self,
        buffers: Mapping[int, Any],
        groups: int | Sequence[int],
        uniforms: Mapping[str, Any] | None = None,
    ) -> None:
        """Dispatch `groups` work groups: a number, or one for each of up to three axes.

        `buffers` maps bindings to arrays. The shader sees each in C order, and what it writes
        lands in that array. A uniform block takes an array at its binding, or under its name in
        `uniforms`. A uniform that is left out has its initial value, whatever ran before.
        """
        with current_device() as device:
            if self._source is None:
                self._source = source_for(self.variant, device.extensions)
            program_for(self._source, device).dispatch(buffers, groups, uniforms or {})


def _locate(path: Location, caller: str) -> str:
    candidates = [os.path.abspath(os.path.join(folder, path)) for folder in (caller, "")]
    for candidate in candidates:
        if os.path.exists(candidate):
            return candidate
    raise FileNotFoundError(f"no such file or folder: {' or '.join(dict.fromkeys(candidates))}")
