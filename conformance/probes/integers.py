"""Finds the integers in the code of a shader or a library, with macros and constants resolved.

The branch search tries them as sizes: to take `if (channels > TILE)`, the value of TILE is a good
guess. `constants.py` does the same for Python.
"""

import ast
import re
from collections.abc import Iterable
from contextlib import suppress

from ...backends.languages import Language
from .constants import Constants

_MACRO = re.compile(r"^[ \t]*#[ \t]*define[ \t]+(\w+)(?:\([^)]*\))?((?:\\\n|.)*)", re.MULTILINE)
_DECLARATION = re.compile(
    r"\bconst(?:expr)?\b[^;(){}=]{0,200}=[^;{}]*|\benum\b[^;{]{0,200}\{[^}]*|(?i:\bparameter\b)[^\n]*"
)
_ASSIGNMENT = re.compile(r"\b(\w+)\s*=(?!=)([^,]*)")
_NAME = re.compile(r"\b[A-Za-z_]\w*")
_INTEGER = re.compile(
    r"(?<![\w.])(0[xX][\da-fA-F]{1,32}|\d{1,40})(?:[uUlL]*|_\w+)(?!\w|\.(?![a-zA-Z]{2}))"
)
_ARITHMETIC = re.compile(r"\b\d+(?:\s*(?:<<|\*\*?|[-+/])\s*\d+\b)+(?!\.)")
_BRACKETED = re.compile(r"(?<!\w)\(\s*(\d+)\s*\)")
_SUBSCRIPT = re.compile(r"\[\s*\d+\s*\]")  # the 3 of `shape[3]` is no size
# Macros may be recursive or grow exponentially, so each name is expanded once, within limits.
_MAX_DEPTH = 8  # names within names
_MAX_LENGTH = 2_000  # in characters, of a piece of code and of a name's expansion


class Integers:
    """Finds the integers in pieces of code, given the `texts` that define its names."""

    def __init__(self, texts: Iterable[str], language: Language) -> None:
        self._language = language
        self._definitions: dict[str, str] = {}
        self._expansions: dict[str, str] = {}
        self._found: dict[str, tuple[int, ...]] = {}  # each decision asks for the lines around it
        for text in map(self._without_comments, texts):
            self._definitions |= dict(_MACRO.findall(text))
            for declaration in _DECLARATION.findall(text):
                self._definitions |= dict(_ASSIGNMENT.findall(declaration))

    def within(self, text: str) -> tuple[int, ...]:
        """Return the distinct integers that `text` mentions, directly or by name, in order."""
        if text not in self._found:
            resolved = self._resolved(self._without_comments(text), _MAX_DEPTH)
            self._found[text] = tuple(dict.fromkeys(map(_value, _INTEGER.findall(resolved))))
        return self._found[text]

    def _without_comments(self, text: str) -> str:
        """Return `text` without comments, and in lower case if the language ignores case."""
        return self._language.comment.sub(
            " ", text.lower() if self._language.ignores_case else text
        )

    def _expansion(self, name: str, depth: int) -> str:
        """Return what a name stands for, in brackets, or the name itself if that is not known."""
        if name not in self._expansions:
            if name not in self._definitions or not depth:
                return name
            self._expansions[name] = name  # inside its own definition, a name is another thing
            self._expansions[name] = f"({self._resolved(self._definitions[name], depth - 1)})"
        return self._expansions[name]

    def _resolved(self, text: str, depth: int) -> str:
        """Return `text` with names expanded `depth` levels deep, and arithmetic evaluated."""
        text = _SUBSCRIPT.sub("", text[:_MAX_LENGTH])
        text = _NAME.sub(lambda name: self._expansion(name[0], depth), text)[:_MAX_LENGTH]
        text = _INTEGER.sub(lambda number: str(_value(number[1])), text)
        for _ in range(_MAX_DEPTH // 2):
            text = _ARITHMETIC.sub(_evaluated, _BRACKETED.sub(r"\1", text))
        return text


def _value(digits: str) -> int:
    return int(digits, 16 if digits[:2].lower() == "0x" else 10)


def _evaluated(arithmetic: re.Match[str]) -> str:
    """Return the value of matched arithmetic such as `4 * 16`, or its text if that fails."""
    with suppress(SyntaxError, ValueError, RecursionError):
        tree = ast.parse(" ".join(arithmetic[0].replace("/", "//").split()))
        return ", ".join(map(str, Constants(tree).within(tree)))
    return arithmetic[0]
