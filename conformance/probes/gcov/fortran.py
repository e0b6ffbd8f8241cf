"""Reads Fortran source, to tell the author's branches from those that gfortran adds.

gfortran turns array expressions, descriptors and allocation into loops and tests, many of which can
go only one way, and gcov would show those as gaps. This module also finds the procedures in code
that was never compiled.
"""

import re
from collections.abc import Iterator

from ....reports.record import Function

_BRANCHING = re.compile(
    r"\b((else\s*)?(if|where)|(end\s*)?do|forall|select\w*|case|merge|go\s*to|continue)\b"
    r"|\.(and|or)\."
)
# gfortran puts the branches of these on the next statement, or on the previous one.
_BRANCHES_ON_NEXT = re.compile(r"\bconcurrent\b|\bforall\b|\bwhere\b")
_BRANCHES_ON_PREVIOUS = re.compile(r"\bend\s*select\b")
_PROCEDURE_START = re.compile(r"(?!\s*end).*?\b(?:subroutine|function)\s+(\w+)")
_PROCEDURE_END = re.compile(r"\s*end\s*((subroutine|function)\b[\w\s]*)?$")


def procedures(text: str) -> Iterator[Function]:
    """Yield the subroutines and functions of `text`. gcov says nothing of uncompiled ones."""
    opened: list[tuple[str, int]] = []
    for numbers, code in _statements(text):
        if _PROCEDURE_END.match(code) and opened:
            name, line = opened.pop()
            yield Function(name, line, line, numbers[-1])
        elif head := _PROCEDURE_START.match(code):
            opened.append((head[1], numbers[0]))


def straight_lines(text: str) -> set[int]:
    """Return the lines of the statements in which the author wrote no branch."""
    statements = list(_statements(text))
    codes = ["", *(code for _, code in statements), ""]
    return {
        number
        for (numbers, code), before, after in zip(statements, codes, codes[2:], strict=False)
        if not (
            _BRANCHING.search(code)
            or _BRANCHES_ON_NEXT.search(before)
            or _BRANCHES_ON_PREVIOUS.search(after)
        )
        for number in numbers
    }


def _statements(text: str) -> Iterator[tuple[list[int], str]]:
    """Yield each statement's line numbers and lower-case code, without strings or comments."""
    numbers: list[int] = []
    code = ""
    for number, raw_line in enumerate(text.lower().split("\n"), 1):
        line = re.sub(r"""'[^']*'|"[^"]*"|!.*""", "", raw_line).rstrip()
        if not line:
            continue
        # Free form marks the line before a continuation; fixed form marks its sixth column.
        if numbers and not (code.endswith("&") or re.match(r" {5}[^ 0]", line)):
            yield numbers, code
            numbers = []
            code = ""
        numbers.append(number)
        code = f"{code} {line}"
    if numbers:
        yield numbers, code
