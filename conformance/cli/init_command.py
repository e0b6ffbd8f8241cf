"""`poolcert init`: a small kernel with its adapter, to start from."""

from pathlib import Path

from ...backends.pipe import INCLUDE

_TEMPLATES = Path(__file__).with_name("starters")
HEADER = INCLUDE / "poolcert.h"
_WITH_ADAPTER = "poolcert certify adapter.py --level quick"


def _library(kernel: str, adapter: str = "library.py") -> tuple[str, dict[str, str]]:
    """Return the entry of STARTERS for a kernel file that an adapter calls."""
    return _WITH_ADAPTER, {kernel: kernel, "adapter.py": adapter}


# What to run next, and each file's template. The kernel comes first.
STARTERS = {
    "c": _library("kernel.c"),
    "cpp": _library("kernel.cpp"),
    "fortran": _library("kernel.f90"),
    "glsl": _library("kernel.comp", "shader.py"),
    "python": _library("kernel.py", "python.py"),
    "triton": ("poolcert certify kernel.py --level quick --time 60", {"kernel.py": "triton.py"}),
    "cuda": _library("kernel.cu"),
    "program": (
        "make && poolcert certify --exec ./kernel --level quick",
        {"kernel.c": "program.c", HEADER.name: "", "Makefile": "Makefile"},
    ),
}


def write_starter(kind: str) -> str:
    """Write the files, and return what to tell the user. If one exists, write none and raise."""
    command, files = STARTERS[kind]
    if taken := [name for name in files if Path(name).exists() or Path(name).is_symlink()]:
        raise ValueError(f"{' and '.join(taken)} would be overwritten; run this in another folder")
    for name, template in files.items():
        text = (_TEMPLATES / f"{template}.in" if template else HEADER).read_text(encoding="utf-8")
        try:
            with open(name, "x", encoding="utf-8") as file:
                file.write(text.replace("KERNEL", next(iter(files))))
        except OSError as error:
            raise ValueError(f"{name}: {error.strerror}") from None
    return f"Wrote {', '.join(files)}. Now run: {command}"
