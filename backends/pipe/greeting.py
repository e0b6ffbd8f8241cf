"""Parses the greeting, the lines in which a program declares its ops, dtypes and limits.

Users' programs print this format (docs/protocol.md), so it must always stay readable.
"""

from dataclasses import dataclass, field, replace
from typing import Any

from ...reference import Profile
from ...reference.arrays import Shape
from ...reference.errors import invalid, one_of
from ...reference.profiles import CHOICES, as_profile
from .request import FIELDS, Call, parameter

VERSION = 1  # of the protocol
# The words that a line of the greeting may start with.
_KEYS = ("name", "processor", "ops", "dtypes", "layouts", "profile", "limit", "cases", "exclusive")


@dataclass
class Greeting:
    """What a program has declared about itself."""

    # The words of each line other than a limit, keyed by the line's first word.
    words: dict[str, list[str]] = field(default_factory=dict)
    # For each limit: the name of a request's field, and its lowest and highest allowed value.
    limits: list[tuple[str, float, float]] = field(default_factory=list)

    @classmethod
    def of(cls, text: str) -> "Greeting":
        """Parse the text of a greeting. Raise ValueError if it is malformed."""
        first, *lines = [line.split() for line in text.splitlines() if line.strip()] or [[]]
        if first != ["poolcert", str(VERSION)]:
            raise ValueError(
                f"its output must begin with 'poolcert {VERSION}', and not {text[:60]!r}"
            )
        greeting = cls()
        for key, *words in lines:
            if one_of("line", key.lower(), _KEYS) != "limit":
                greeting.words.setdefault(key.lower(), []).extend(words)
            elif len(words) == 3:
                greeting.limits.append(
                    (one_of("limit", words[0], FIELDS), float(words[1]), float(words[2]))
                )
            else:
                raise invalid("limit", " ".join(words), "must be FIELD LOW HIGH")
        # Limits on parameters come first, since they reject most cases and are cheapest to check.
        greeting.limits.sort(key=lambda limit: FIELDS.index(limit[0]))
        return greeting

    def allows(self, op: str, p: Any, shapes: tuple[Shape, ...], dtype: str) -> bool:
        """Return whether the request for this case would be within all the limits."""
        call = None  # It is built only if a limit is on a derived field.
        for name, low, high in self.limits:
            if (values := parameter(p, name)) is None:
                call = call or Call(op, p, shapes, dtype)
                values = call.field(name)
            if values and isinstance(values, tuple) and (min(values) < low or max(values) > high):
                return False
        return True

    def text(self, key: str, default: str) -> str:
        """Return the rest of the line that starts with `key`, or `default` if there is none."""
        return " ".join(self.words.get(key, ())) or default

    @property
    def profile(self) -> Profile:
        """The program's conventions, from a line such as `profile canonical nan=ignore`."""
        name, *changes = self.words.get("profile") or ["canonical"]
        pairs = (change.partition("=") for change in changes)
        choices = {one_of("convention", key, CHOICES): choice for key, _, choice in pairs}
        return replace(as_profile(name), name="custom", **choices) if choices else as_profile(name)
