"""Finds the compilers, runs them and other tools, and turns a failure into a one-line error."""

import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from ..errors import Unavailable
from ..evidence.ledger import compiling
from ..languages import Language
from .errors import LibraryError

_ERROR = re.compile(r"\berror\b ?:|undefined reference|multiple definition|cannot find", re.I)
_FORTRAN_PLACE = re.compile(r"^(\S.*:\d+:[\d-]+:)\n(?:(?: .*)?\n)*", re.MULTILINE)


def compiler(language: Language, needs_gcc: bool = False) -> list[str]:
    """Return the command that compiles a language. Raises Unavailable if there is none.

    A variable such as CC chooses the compiler, unless `needs_gcc` is set.
    """
    assert language.compiler
    name = language.title
    variable, usual_programs, *_ = language.compiler
    chosen = [] if needs_gcc else shlex.split(os.environ.get(variable, ""))
    for program in chosen[:1] or usual_programs:
        if path := shutil.which(program):
            return [os.path.abspath(path), *chosen[1:]]
    if chosen:
        raise Unavailable(f"no {name} compiler: {variable} is {chosen[0]!r}, which was not found")
    raise Unavailable(f"no {name} compiler; install {usual_programs[0]}, or name one in {variable}")


def program(name: str) -> str:
    """Return the path of the compiler that a project names. Raises Unavailable if it is missing."""
    if path := shutil.which(name):
        return os.path.abspath(path)
    raise Unavailable(f"the project's compiler, {name}, was not found")


def run(command: Sequence[str | Path], failure: str, folder: str | Path | None = None) -> str:
    """Run a tool in `folder`, and return what it prints.

    If it fails, raise LibraryError with the words of `failure` and the tool's first error.
    """
    done = attempt(command, failure, folder)
    if done.returncode:
        raise LibraryError(f"{failure}: {_first_error(done.stderr or done.stdout)}")
    return done.stdout


def attempt(
    command: Sequence[str | Path], failure: str, folder: str | Path | None
) -> "subprocess.CompletedProcess[str]":
    """Run a tool in `folder`. Raise LibraryError only if it cannot be started."""
    try:
        with compiling():
            return subprocess.run(
                command,
                cwd=folder,
                env={**os.environ, "LC_ALL": "C"},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
            )
    except OSError as error:
        raise LibraryError(f"{failure}: {command[0]}: {error.strerror}") from None


def _first_error(log: str) -> str:
    """Return the line of a tool's output that has its first error, or else its first line."""
    # gfortran prints the place, then the source, and only then the message.
    lines = _FORTRAN_PLACE.sub(r"\1 ", log).strip().splitlines() or ["no message"]
    return next(filter(_ERROR.search, lines), lines[0]).strip()[:400]
