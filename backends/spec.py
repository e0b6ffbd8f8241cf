"""`Spec`, which names a backend on the command line, in result.json and in a finding's script."""

import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from .callables.targets import apis_named
from .errors import LoadError
from .program import split_command

# Matches `location`, `location:name` or `location:name@like`.
# Two colons are read as one, because pytest's users write file.py::Class.
_PARTS = re.compile(
    r"(?P<location>.+?)(?:::?(?P<name>[^\W\d][\w.]*(?<!\.py))?(?:@(?P<like>[\w.]+))?)?"
)


@dataclass(frozen=True)
class Spec:
    """A registered name, a file or module with what to take from it, or a command.

    Its text is `numpy`, `file.py`, `module:Name`, `file.py:pool@torch.nn.AvgPool2d` or
    `exec(./pool --fast)`. Users store that text, so `parse` must always read it.
    """

    location: str = ""  # a registered name, a file or a module
    name: str = ""  # of a class or a function in the file or module
    like: str = ""  # the API that the function imitates
    command: str | None = None  # starts a program, in place of all the above

    @classmethod
    def parse(cls, text: str) -> "Spec":
        """Return the spec that a text spells. Text of no known form becomes the location."""
        if text.startswith("exec(") and text.endswith(")"):
            return cls(command=text.removeprefix("exec(").removesuffix(")"))
        parts = _PARTS.fullmatch(text)
        return cls(**parts.groupdict("")) if parts else cls(text)

    @classmethod
    def of_words(cls, words: Iterable[str]) -> "Spec":
        """Return the spec of the command that has these words."""
        return cls(command=shlex.join(words))

    def __str__(self) -> str:
        if self.command is not None:
            return f"exec({self.command})"
        if self.like:
            return f"{self.location}:{self.name}@{self.like}"
        return f"{self.location}:{self.name}" if self.name else self.location

    @property
    def file(self) -> Path | None:
        """The Python file that the spec names, if any."""
        return Path(self.location) if self.location.endswith(".py") else None

    @property
    def is_bare_name(self) -> bool:
        """Whether the spec can only be a registered name.

        With a `name` or a `like`, a location such as `numpy` is a module instead.
        """
        return self.command is None and not (self.file or self.name or self.like)

    @property
    def words(self) -> list[str]:
        """The words of the command, if there is one. An unclosed quote raises LoadError."""
        return split_command(self.command or "")

    def imitating(self, like: str | None) -> "Spec":
        """Return this spec with the API that --like names. Raise LoadError for an unknown API."""
        if not like:
            return self
        apis_named(like)  # This only checks the name.
        if self.command is not None:
            raise LoadError("--like is for a function or a module, and --exec names a program")
        return replace(self, like=like)
