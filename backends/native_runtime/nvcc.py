"""Has nvcc, NVIDIA's own compiler, check CUDA sources, which it can do without a GPU.

The emulation compiles CUDA with g++, which accepts code that no GPU would run.
"""

import hashlib
import re
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from .. import device
from ..paths import stamps
from .cache import cached
from .errors import LibraryError

# These are the most permissive of the usual options, since the user's real build may have any.
FLAGS = ("-std=c++20", "--expt-relaxed-constexpr", "--extended-lambda")
# nvcc only warns when a kernel calls a host function through a template, and drops the call. This
# flag makes that an error.
_STRICTER = "--diag-error=20011"
_MOST_SECONDS = 120  # for one file; after that the check is given up
_ERROR = re.compile(r"^(\S.*)?\b(error|fatal)( #[\w-]+)? *:.*", re.MULTILINE)
_PLACED_ERROR = re.compile(r"(.+)\((\d+)\): (error.*)")
# Matches the errors that cutting a source down to its kernels cannot have caused.
_DEVICE_CODE_ERROR = re.compile(
    r"in device code|not allowed|cannot be called|constant value|no operator|more than one"
    r"|no suitable|no instance of overloaded function .(atomic|__)"
)
_VERSION = re.compile(r"release ([\d.]+)")
_LOG = "log.txt"


class Source(NamedTuple):
    """What nvcc is to check, which may differ from what the emulation compiles."""

    units: tuple[str, ...]  # the paths of the files to compile
    flags: tuple[str, ...]
    is_whole: bool = True  # False if the code was cut down to its kernels


class Opinion(NamedTuple):
    """The result of a check in which nvcc refused nothing of the user's."""

    accepts_all: bool  # False if nvcc could not tell, or saw only a part
    sentence: str  # tells the user what was checked, or why nothing was


def program() -> str | None:
    """Return the path of nvcc, or None if it is not installed."""
    return shutil.which("nvcc")


def check(source: Source, files: Sequence[str]) -> Opinion:
    """Compile a source with nvcc, or read the cached log, and return what that showed.

    Raises LibraryError if nvcc refuses the user's code, which lies in `files`. An error anywhere
    else only means that the code went unchecked.
    """
    if (nvcc := program()) is None:
        return _unchecked("nvcc is not installed")
    command = [nvcc, "-cubin", f"-arch={device.ARCHITECTURE}", *FLAGS, _STRICTER, *source.flags]
    contents = [Path(file).read_bytes() for file in (*source.units, *files) if Path(file).is_file()]
    key = hashlib.sha256(repr((command, source, stamps([nvcc]), contents)).encode()).hexdigest()

    def compile_into(work: Path) -> list[str]:
        logs = [_log_of([*command, "-o", "checked.cubin", unit], work) for unit in source.units]
        version = subprocess.run([nvcc, "--version"], capture_output=True, text=True, check=False)
        (work / _LOG).write_text(version.stdout + "".join(logs), encoding="utf-8")
        return []

    log = (cached(key[:32], compile_into).folder / _LOG).read_text(encoding="utf-8")
    name = " ".join(["nvcc", *_VERSION.findall(log)[:1]])
    if (error := _ERROR.search(log)) is None:
        what = "it" if source.is_whole else "its kernels, without the host code,"
        return Opinion(source.is_whole, f"{name} compiled {what} for {device.ARCHITECTURE}")
    # Only the first error counts, since one in a header that nvcc cannot read leads to others.
    placed = _PLACED_ERROR.match(error[0])
    is_users = placed and (placed[1] in files or not Path(placed[1]).is_absolute())
    if placed and is_users and (source.is_whole or _DEVICE_CODE_ERROR.search(placed[3])):
        raise LibraryError(f"{name} refuses it: {Path(placed[1]).name}:{placed[2]}: {placed[3]}")
    if error[0].startswith("ptxas error") and "Unresolved extern" not in error[0]:
        raise LibraryError(f"{name} refuses it: {' '.join(error[0].split())}")
    cause = re.sub(r"\S*/", "", error[0]).replace(";", ",").strip()[:200]
    return _unchecked(f"{name} stopped short ({cause})")


def _unchecked(reason: str) -> Opinion:
    return Opinion(accepts_all=False, sentence=f"no CUDA compiler checked it, as {reason}")


def _log_of(command: list[str], folder: Path) -> str:
    """Run a command, and return its output with a line of error if it fails, or "" if not."""
    try:
        done = subprocess.run(
            command,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=_MOST_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        return f"fatal: it took more than {_MOST_SECONDS} s\n"
    return f"{done.stderr}{done.stdout}error: status {done.returncode}\n" if done.returncode else ""
