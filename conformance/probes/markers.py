"""Finds the lines that comments exclude from the coverage of a shader or a library.

The comments are `pragma: no cover`, `pragma: no branch`, and the markers of lcov and gcovr, such as
`LCOV_EXCL_LINE`. `python/pragmas.py` does the same for Python.
"""

import re
from collections.abc import Iterator
from functools import lru_cache

from ...backends.languages import LANGUAGES
from .model import Outline
from .sources import Source

_IF = re.compile(r"\s*#\s*if")
_ENDIF = re.compile(r"\s*#\s*endif")
_ELIF_OR_ELSE = re.compile(r"\s*#\s*el")


def apply(source: Source, outline: Outline) -> None:
    """Set the lines that `outline` excludes, and the branches that it waives, from comments."""
    text = source.text
    comment_starts = LANGUAGES[source.language].markers
    outline.excluded = _not_covered(text, comment_starts)
    outline.waived = {site for site, line in outline.leads_to.items() if line in outline.excluded}
    outline.waive_lines(_not_branching(text, comment_starts))


@lru_cache(maxsize=256)
def _not_covered(text: str, comment_starts: tuple[str, ...]) -> set[int]:
    """Return the numbers of the lines that are excluded altogether."""
    lines = text.split("\n")
    blocks = (
        _excluded_block(lines, index, comment_starts)
        for index in _pragma_indices(lines, comment_starts, "cover")
    )
    return {index + 1 for block in blocks for index in block} | set(_lcov_marked(lines, ""))


@lru_cache(maxsize=256)
def _not_branching(text: str, comment_starts: tuple[str, ...]) -> set[int]:
    """Return the numbers of the lines whose branches need not be taken."""
    lines = text.split("\n")
    by_pragma = {index + 1 for index in _pragma_indices(lines, comment_starts, "branch")}
    return by_pragma | set(_lcov_marked(lines, "BR_"))


def _pragma_indices(lines: list[str], comment_starts: tuple[str, ...], word: str) -> list[int]:
    """Return the index, from 0, of each line with the comment `pragma: no <word>`."""
    comment = "|".join(map(re.escape, comment_starts))
    pragma = re.compile(rf"(?i)({comment})\s*pragma[:\s]?\s*no\s*{word}")
    return [index for index, line in enumerate(lines) if pragma.search(line)]


def _lcov_marked(lines: list[str], kind: str) -> Iterator[int]:
    """Yield the numbers of the lines that lcov's or gcovr's markers exclude.

    `kind` is "BR_" for the markers of branches, and "" for those of whole lines.
    """
    marker = re.compile(rf"\b(?:LCOV|GCOVR?)_EXCL_{kind}(LINE|START|STOP)\b")
    inside = False
    for number, line in enumerate(lines, 1):
        words = marker.findall(line)
        if inside or "LINE" in words or "START" in words:
            yield number
        inside = (inside or "START" in words) and "STOP" not in words


def _excluded_block(lines: list[str], first: int, comment_starts: tuple[str, ...]) -> range:
    """Return the indices of the lines that the pragma in `lines[first]` excludes.

    As in Python, those are its line and what is indented under it. On an `#if` or `#else` it
    excludes that arm, and on a line of its own nothing.
    """
    if lines[first].lstrip().startswith(comment_starts):
        return range(0)
    if _IF.match(lines[first]) or _ELIF_OR_ELSE.match(lines[first]):
        return range(first, _end_of_arm(lines, first))
    depth = _indentation(lines[first])
    for index, line in enumerate(lines[first + 1 :], first + 1):
        if _indentation(line) <= depth and line.strip()[:1] not in ("", "{", "#"):
            return range(first, index)
    return range(first, len(lines))


def _end_of_arm(lines: list[str], first: int) -> int:
    """Return the index of the directive that ends the `#if` arm which starts at `first`."""
    depth = 0
    for index, line in enumerate(lines[first + 1 :], first + 1):
        if not depth and (_ENDIF.match(line) or _ELIF_OR_ELSE.match(line)):
            return index
        depth += bool(_IF.match(line)) - bool(_ENDIF.match(line))
    return len(lines)


def _indentation(line: str) -> int:
    spaced = line.expandtabs()
    return len(spaced) - len(spaced.lstrip())
