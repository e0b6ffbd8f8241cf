"""Stand-ins for `load_inline` and `load` of torch.utils.cpp_extension, which build for the CPU."""

import ctypes
import difflib
import hashlib
import importlib.util
import json
import linecache
import os
import re
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from ..evidence import ledger
from ..evidence.watchers import watched_extension
from ..library import loadable
from ..native_runtime import cuda
from ..native_runtime.cache import cache_folder, store
from ..native_runtime.recipe import Recipe
from ..paths import locate_all

Texts = str | Iterable[str] | None

_TORCH = Path(torch.__file__).parent
_HEADER = Path(__file__).with_name("include") / "torch_on_host.h"
# Only these need the whole of torch's C++ API, which takes twice as long to compile.
_ALL_OF_TORCH = re.compile(r"torch::(nn|autograd|NoGradGuard)|torch/(all|torch|script)\.h")

_switches: list[Any] = []  # each extension's poolcert_guard_tensors


def load_inline(
    name: str,
    cpp_sources: Texts = None,
    cuda_sources: Texts = None,
    sycl_sources: Texts = None,
    functions: Texts = None,
    **options: Any,
) -> ModuleType:
    caller = sys._getframe(1).f_code.co_filename
    # As one unit, since compiling torch's headers takes most of the time.
    parts = [_on_its_own_lines(text, caller) for text in (*_all(cuda_sources), *_all(cpp_sources))]
    if functions is not None:
        bindings = "".join(f'm.def("{one}", {one}); ' for one in _all(functions))
        parts.append(
            f'#line 1 "bindings"\nPYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {{ {bindings}}}'
        )
    return _extension(name, ("\n".join(parts),), _flags(options), caller, (caller,))


def load(name: str, sources: Texts, **options: Any) -> ModuleType:
    caller = sys._getframe(1).f_code.co_filename
    units = tuple(f"#include {json.dumps(path)}" for path in locate_all(_all(sources), caller))
    return _extension(name, units, _flags(options), caller, locate_all(_all(sources), caller))


@contextmanager
def guarding_tensors() -> Iterator[None]:
    switch = _switches[0] if _switches else lambda on: None
    switch(1)
    try:
        yield
    finally:
        switch(0)


def _all(texts: Texts) -> list[str]:
    return [texts] if isinstance(texts, str) else list(map(str, texts or ()))


def _flags(options: dict[str, Any]) -> tuple[str, ...]:
    """The others are for nvcc, or only tune the code."""
    given = (*_all(options.get("extra_cflags")), *_all(options.get("extra_cuda_cflags")))
    folders = (f"-I{os.path.abspath(one)}" for one in _all(options.get("extra_include_paths")))
    return (*(flag for flag in given if flag.startswith(("-D", "-I"))), *folders)


def _on_its_own_lines(text: str, file: str) -> str:
    """With directives that give each line the number that it has in the Python file."""
    lines = text.split("\n")
    theirs = [line.strip() for line in linecache.getlines(file)]
    matcher = difflib.SequenceMatcher(
        None, [line.strip() for line in lines], theirs, autojunk=False
    )
    for start, number, count in reversed(matcher.get_matching_blocks()):
        is_continued = start and lines[start - 1].endswith("\\")
        if any(map(str.strip, lines[start : start + count])) and not is_continued:
            lines.insert(start, f"#line {number + 1} {json.dumps(file, ensure_ascii=False)}")
    return "\n".join(['#line 1 "inline source"', *lines])


@cache  # a module may load its extension each time that it is made
def _extension(
    name: str, units: Sequence[str], flags: Sequence[str], caller: str, files: tuple[str, ...]
) -> ModuleType:
    texts = "".join(
        Path(file).read_text(errors="replace") for file in files if os.path.isfile(file)
    )
    headers = (
        _TORCH / "include",
        _TORCH / "include/torch/csrc/api/include",
        sysconfig.get_path("include"),
    )
    own = (
        *(f"-isystem{folder}" for folder in (*headers, _HEADER.parent)),
        *(f"-include{_HEADER.name}", f"-DTORCH_EXTENSION_NAME={name}", "-O1", "-g1", "-w"),
        *(
            f"-DPOOLCERT_BUILT_FOR={_digest(torch.__version__ + _HEADER.read_text())}",
            "-fvisibility=hidden",
        ),
        *["-DPOOLCERT_ALL_OF_TORCH"] * bool(_ALL_OF_TORCH.search(texts)),
    )
    linking = (f"-L{_TORCH / 'lib'}", "-lc10", "-ltorch_cpu", "-ltorch_python")
    recipe = Recipe(tuple(map(_stored, units)), linking, (("cuda", (*own, *flags)),))
    with ledger.building():
        path = loadable(recipe, caller, files)
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None
    assert spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    library = ctypes.CDLL(path)
    _switches.append(library.poolcert_guard_tensors)
    watched_extension(module, reports_launches=cuda.watch_launches(library))
    return module


def _stored(text: str) -> str:
    file = cache_folder() / f"inline-{_digest(text)}" / "extension.cu"
    store(file, text.encode())
    return str(file)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]
