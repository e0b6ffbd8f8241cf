"""The exceptions of backends, and descriptions of any other exception that a user's code raises."""

import dis
import inspect
import re
import traceback
from pathlib import Path

from .reading.files import is_installed

_BACKENDS = Path(__file__).parent
# The prefixes of the files that only pass a call from the suite on to the user's code. An error is
# never blamed on them. "<" starts the names of generated code, such as "<frozen importlib...>".
_PLUMBING = (
    "<",
    str(_BACKENDS.with_name("conformance")),
    *(str(_BACKENDS / name) for name in ("callables", "emulation", "evidence", "reading")),
    *(str(_BACKENDS / name) for name in ("base.py", "discovery.py", "runtimes/methods.py")),
    str(Path(inspect.__file__).with_name("importlib")),
)
_UNSUPPORTED = re.compile(
    r"unsupported|unimplemented|(not|n't)[ _]?(yet |currently )?(support|implement)"
    r"|no (registered )?(implementation|kernel|support|converter)|only supports?|supports only",
    re.IGNORECASE,
)


class Unavailable(Exception):
    """The backend cannot run here. The reason names the missing device or package."""


class Unsupported(Exception):
    """The backend refuses this case. A refusal is never a pass."""


class OverLimit(Exception):
    """poolcert, the driver or the machine cannot carry this call, which is no bug."""


class LoadError(Exception):
    """What the user named is not a usable backend."""


class LoadTimeout(LoadError):
    """A backend hangs as it loads."""


class NoKernel(LoadError):
    """A file loads, and holds nothing that could be tested."""


def describe_error(error: BaseException) -> str:
    """Return an exception's type and message, with the line of the user's code behind it."""
    names_its_line = isinstance(error, SyntaxError) and error.filename
    place = "" if names_its_line else place_of(error)
    text = ": ".join(filter(None, [type(error).__name__, str(error).strip()]))
    return f"{text} ({place})" if place else text


def place_of(error: BaseException) -> str:
    """Return the innermost line of the user's code in a traceback, as "mine.py, line 7".

    Return "" if the traceback has no such line.
    """
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)[1:]
        if not frame.filename.startswith(_PLUMBING)
    ]
    if not frames:
        return ""
    user_frames = [frame for frame in frames if is_in_a_project(frame.filename)]
    if not user_frames:
        # All the code is installed, so the user's is taken to be the package entered first.
        first_folder = Path(frames[0].filename).parent
        user_frames = [frame for frame in frames if Path(frame.filename).parent == first_folder]
    innermost = user_frames[-1]
    return f"{Path(innermost.filename).name}, line {innermost.lineno}"


def is_raised_on_purpose(error: BaseException) -> bool:
    """Return whether an error comes from a `raise` or `assert` in the user's own code."""
    innermost = error.__traceback__
    while innermost and innermost.tb_next:
        innermost = innermost.tb_next
    if innermost is None:
        return False
    code = innermost.tb_frame.f_code
    is_raise = dis.opname[code.co_code[innermost.tb_lasti]] == "RAISE_VARARGS"
    return is_raise and is_in_a_project(code.co_filename)


def says_unsupported(error: BaseException) -> bool:
    """Return whether an error says that a call is not supported, and not that it went wrong."""
    if isinstance(error, NotImplementedError):
        return True
    # Python's own errors use the word for bugs, as in "unsupported operand type".
    is_pythons = isinstance(error, TypeError | AttributeError) and not is_raised_on_purpose(error)
    return not is_pythons and bool(_UNSUPPORTED.search(f"{type(error).__name__} {error}"))


def is_in_a_project(filename: str) -> bool:
    """Return whether a file is the user's own: neither installed nor a part of poolcert."""
    path = Path(filename)
    is_poolcert = any(map(path.is_relative_to, (_BACKENDS, _BACKENDS.with_name("reference"))))
    return path.is_absolute() and not (is_poolcert or is_installed(path))
