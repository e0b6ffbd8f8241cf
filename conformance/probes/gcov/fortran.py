"""Reads Fortran source, to tell the author's branches from those that gfortran adds.

gfortran turns array expressions, descriptors and allocation into loops and tests, many of which can
go only one way, and gcov would show those as gaps. This module also finds the procedures in code
that was never compiled.
"""

import re
from collections.abc import Iterator, Sequence, Set

from ....reports.record import Function

_BRANCHING = re.compile(
    r"\b((else\s*)?(if|where)|(end\s*)?do|forall|select\w*|case|merge|go\s*to|continue)\b"
    r"|\.(and|or)\."
)
# gfortran puts the branches of these on the next statement, or on the previous one.
_BRANCHES_ON_NEXT = re.compile(r"\bforall\b|\bwhere\b")
_BRANCHES_ON_PREVIOUS = re.compile(r"\bend\s*(select|forall|where)\b")
# The start of a construct that `end do`, `end block` or `end associate` closes, and such an end.
_OPENS = re.compile(
    r"\s*(\w+\s*:\s*)?(do\b(?!\s*[\d=(])(?!.*\bend\s*do\b)|block\s*$|associate\s*\()"
)
_CLOSES = re.compile(r"\s*end\s*(do|block|associate)\b")
_CONCURRENT = re.compile(r"\bdo[\s,]*concurrent\b")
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


def straight_lines(text: str, compiled: Set[int]) -> set[int]:
    """Return the lines of the statements in which the author wrote no branch.

    `compiled` are the lines that gcov knows. Any other statement is a declaration, an end, or in an
    arm of an `#if` that was left out.
    """
    statements = [
        (numbers, code)
        for numbers, code in _statements(text)
        if not compiled.isdisjoint(numbers) or code.lstrip().startswith("end")
    ]
    codes = ["", *(code for _, code in statements), ""]
    loop_tests = set(_ends_of_concurrent_bodies(codes[1:-1]))
    return {
        number
        for index, (numbers, code) in enumerate(statements)
        if not (
            _BRANCHING.search(code)
            or _BRANCHES_ON_NEXT.search(codes[index])
            or _BRANCHES_ON_PREVIOUS.search(codes[index + 2])
            or index in loop_tests
        )
        for number in numbers
    }


def _ends_of_concurrent_bodies(codes: Sequence[str]) -> Iterator[int]:
    """Yield the index of the last statement in each `do concurrent`, which has the loop's branches.

    If the body ends in a construct, such as a `block`, that is the construct's first statement.
    """
    opened: list[int] = []
    last = 0  # the last statement at the present depth
    for index, code in enumerate(codes):
        if _CLOSES.match(code) and opened:
            start = opened.pop()
            if _CONCURRENT.search(codes[start]):
                yield last
            last = start
        else:
            last = index
            if _OPENS.match(code):
                opened.append(index)


def _statements(text: str) -> Iterator[tuple[list[int], str]]:
    """Yield each statement's line numbers and lower-case code, without strings or comments.

    Lines for the preprocessor are no statements.
    """
    numbers: list[int] = []
    code = ""
    for number, raw_line in enumerate(text.lower().split("\n"), 1):
        line = re.sub(r"""'[^']*'|"[^"]*"|!.*""", "", raw_line).rstrip()
        if not line or line.lstrip().startswith("#"):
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
