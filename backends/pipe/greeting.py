"""What a program says first. This is a stored format."""

from dataclasses import dataclass, field, replace
from typing import Any

from ...reference import Profile
from ...reference.arrays import Shape
from ...reference.errors import invalid, one_of
from ...reference.profiles import CHOICES, as_profile
from .request import FIELDS, Call, parameter

VERSION = 1
_KEYS = ("name", "processor", "ops", "dtypes", "layouts", "profile", "limit", "cases", "exclusive")


@dataclass
class Greeting:
    words: dict[str, list[str]] = field(default_factory=dict)  # by the first of each line
    limits: list[tuple[str, float, float]] = field(default_factory=list)

    @classmethod
    def of(cls, text: str) -> "Greeting":
        """Raises ValueError."""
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
        # Parameters first: they turn down most cases, and cost least to look at.
        greeting.limits.sort(key=lambda limit: FIELDS.index(limit[0]))
        return greeting

    def allows(self, op: str, p: Any, shapes: tuple[Shape, ...], dtype: str) -> bool:
        call = None
        for name, low, high in self.limits:
            if (values := parameter(p, name)) is None:
                call = call or Call(op, p, shapes, dtype)
                values = call.field(name)
            if values and isinstance(values, tuple) and (min(values) < low or max(values) > high):
                return False
        return True

    def text(self, key: str, default: str) -> str:
        return " ".join(self.words.get(key, ())) or default

    @property
    def profile(self) -> Profile:
        name, *changes = self.words.get("profile") or ["canonical"]
        pairs = (change.partition("=") for change in changes)
        choices = {one_of("convention", key, CHOICES): choice for key, _, choice in pairs}
        return replace(as_profile(name), name="custom", **choices) if choices else as_profile(name)
