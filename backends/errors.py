"""What a backend raises on purpose, and the words for any other exception of its code."""

import inspect
import traceback
from pathlib import Path

from .reading.files import is_installed

_BACKENDS = Path(__file__).parent
# poolcert's code between the suite and the user's, which is never the place of the user's error.
_PLUMBING = (
    "<",
    str(_BACKENDS.with_name("conformance")),
    *(str(_BACKENDS / name) for name in ("callables", "emulation", "evidence", "reading")),
    *(str(_BACKENDS / name) for name in ("base.py", "discovery.py", "runtimes/methods.py")),
    str(Path(inspect.__file__).with_name("importlib")),
)


class Unavailable(Exception):
    """The backend cannot run here. The reason names the missing device or package."""


class Unsupported(Exception):
    """The backend refuses this case. A refusal is never a pass."""


class LoadError(Exception):
    """The spec names no usable backend."""


def describe_error(error: BaseException) -> str:
    """Return an exception as text, with its place."""
    is_placed = isinstance(error, SyntaxError) and error.filename  # its own text has the line
    place = "" if is_placed else place_of(error)
    return f"{type(error).__name__}: {str(error).strip()}" + (f" ({place})" if place else "")


def place_of(error: BaseException) -> str:
    """Return the last line of the user's code that an exception passed, as "mine.py, line 7"."""
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)[1:]
        if not frame.filename.startswith(_PLUMBING)
    ]
    # If all of it is installed, the user's code is the package that was entered first.
    own = [frame for frame in frames if is_in_a_project(frame.filename)] or [
        frame for frame in frames if Path(frame.filename).parent == Path(frames[0].filename).parent
    ]
    return f"{Path(own[-1].filename).name}, line {own[-1].lineno}" if own else ""


def is_in_a_project(filename: str) -> bool:
    """Whether a file is neither installed nor a part of poolcert."""
    path = Path(filename)
    is_ours = any(map(path.is_relative_to, (_BACKENDS, _BACKENDS.with_name("reference"))))
    return path.is_absolute() and not (is_ours or is_installed(path))
