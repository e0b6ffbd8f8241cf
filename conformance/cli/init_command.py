"""`poolcert init`: a small kernel with its adapter, to start from."""

from pathlib import Path

_TEMPLATES = Path(__file__).with_name("starters")
# The kernel's file, its template, and that of the adapter if it needs one.
STARTERS = {
    "c": ("kernel.c", "kernel.c", "library.py"),
    "cpp": ("kernel.cpp", "kernel.cpp", "library.py"),
    "fortran": ("kernel.f90", "kernel.f90", "library.py"),
    "glsl": ("kernel.comp", "kernel.comp", "shader.py"),
    "python": ("kernel.py", "kernel.py", "python.py"),
    "triton": ("kernel.py", "triton.py", None),
    "cuda": ("kernel.cu", "kernel.cu", "library.py"),
}


def write_starter(kind: str) -> str:
    """Returns what to tell the user. Raises ValueError, and writes nothing, if a file exists."""
    kernel, template, adapter = STARTERS[kind]
    files = {kernel: template} | ({"adapter.py": adapter} if adapter else {})
    if taken := [name for name in files if Path(name).exists() or Path(name).is_symlink()]:
        raise ValueError(f"{' and '.join(taken)} would be overwritten; run this in another folder")
    for name, own in files.items():
        text = (_TEMPLATES / f"{own}.in").read_text(encoding="utf-8").replace("KERNEL", kernel)
        try:
            with open(name, "x", encoding="utf-8") as file:
                file.write(text)
        except OSError as error:
            raise ValueError(f"{name}: {error.strerror}") from None
    command = "adapter.py --level quick" if adapter else f"{kernel} --level quick --time 60"
    return f"Wrote {' and '.join(files)}. Now run: poolcert certify {command}"
