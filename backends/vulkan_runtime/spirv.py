"""Compiles GLSL to SPIR-V with glslang, and reads the module's interface with spirv-cross."""

import json
import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from ..errors import Unavailable
from ..gl_runtime.errors import CompileError
from ..gl_runtime.source import Source

INSTALL = (
    "on Debian or Ubuntu, run: apt install glslang-tools spirv-cross libvulkan1 mesa-vulkan-drivers"
)

_ERROR = re.compile(r"^ERROR: stdin:(\d+): (?!'' : compilation terminated)(.*)", re.MULTILINE)
_UNKNOWN_EXTENSION = re.compile(r"^ERROR: stdin:(\d+): .*extension not supported: (\w+)", re.M)
_HEADER_WORDS = 5
_OP_CAPABILITY = 17


class Module(NamedTuple):
    code: bytes
    reflection: dict[str, Any]  # what `spirv-cross --reflect` prints

    def capabilities(self) -> Iterator[int]:
        """Yield the numbers of the capabilities that the module needs, which open its code."""
        words = np.frombuffer(self.code, np.uint32)[_HEADER_WORDS:].tolist()
        for instruction, capability in zip(words[::2], words[1::2], strict=False):
            if instruction & 0xFFFF != _OP_CAPABILITY:
                return
            yield capability


def compile_module(source: Source) -> Module:
    """Compile a preprocessed shader.

    Raise CompileError if it is wrong, and Unavailable if a tool or an extension is missing.
    """
    with TemporaryDirectory() as folder:
        file = Path(folder, "shader.spv")
        options = ("--stdin", "-S", "comp", "--target-env", "vulkan1.2", "-o", str(file))
        compiled = _run("glslangValidator", *options, text=source.text)
        if unknown := _UNKNOWN_EXTENSION.search(compiled.stdout):
            place = source.origin_of(int(unknown[1]))
            raise Unavailable(f"{place}: this version of glslang has no extension {unknown[2]}")
        if compiled.returncode:
            errors = [
                f"{source.origin_of(int(line))}: error: {message.strip()}"
                for line, message in _ERROR.findall(compiled.stdout)
            ]
            raise CompileError(source.files[0], "\n".join(errors) or compiled.stdout.strip())
        reflected = _run("spirv-cross", str(file), "--reflect")
        if reflected.returncode:
            raise Unavailable(
                f"spirv-cross cannot read {source.files[0]}: {reflected.stderr[:200]}"
            )
        return Module(file.read_bytes(), json.loads(reflected.stdout))


def _run(program: str, *arguments: str, text: str = "") -> "subprocess.CompletedProcess[str]":
    if not shutil.which(program):
        raise Unavailable(f"a Vulkan shader needs {program}; {INSTALL}")
    return subprocess.run(
        [program, *arguments], input=text, capture_output=True, encoding="utf-8", errors="replace"
    )
