"""Finds the lines that `# pragma: no cover` and `# pragma: no branch` exclude from coverage.

The rules are those of coverage.py. A clause is a header, such as `if x:` or `else:`, with its body.
"""

import ast
import re
from collections.abc import Iterator

from ..syntax import span

_NO_COVER = re.compile(r"#\s*(pragma|PRAGMA)[:\s]?\s*(no|NO)\s*(cover|COVER)")
_NO_BRANCH = re.compile(r"#\s*(pragma|PRAGMA)[:\s]?\s*(no|NO)\s*(branch|BRANCH)")


def not_covered(tree: ast.Module, text: str) -> set[int]:
    """Return the lines of marked statements, and of whole clauses whose header is marked."""
    return {line for header, body in _marked(tree, text, _NO_COVER) for line in (*header, *body)}


def not_branching(tree: ast.Module, text: str) -> set[int]:
    """Return the lines of the headers and statements whose branches need not be taken."""
    return {line for header, _ in _marked(tree, text, _NO_BRANCH) for line in header}


def _marked(tree: ast.Module, text: str, pragma: re.Pattern[str]) -> list[tuple[range, range]]:
    """Return the header lines and body lines of each clause that has `pragma` in its header."""
    marks = {
        number
        for number, line in enumerate(text.split("\n"), start=1)
        if pragma.search(line) and not line.lstrip().startswith("#")
    }
    if not marks:
        return []
    clauses = (clause for node in ast.walk(tree) for clause in _clauses(node))
    return [(header, body) for header, body in clauses if not marks.isdisjoint(header)]


def _clauses(node: ast.AST) -> Iterator[tuple[range, range]]:
    """Yield the header lines and body lines of each clause. A simple statement is all header."""
    if isinstance(node, ast.match_case):
        yield _clause(node.pattern.lineno, node.body)
    elif isinstance(node, ast.Match):
        yield range(node.lineno, node.cases[0].pattern.lineno), span(node)
    elif isinstance(node, ast.stmt | ast.ExceptHandler):
        body = getattr(node, "body", None)
        yield _clause(span(node).start, body) if body else (span(node), range(0))
        before = [*(body or ()), *getattr(node, "handlers", ())]
        for block in filter(None, (getattr(node, name, None) for name in ("orelse", "finalbody"))):
            # The tree has no node for `else:` or `finally:`: they lie in the gap between blocks.
            yield range(span(before[-1]).stop, span(block[0]).start), _lines(block)
            before = block


def _clause(first: int, body: list[ast.stmt]) -> tuple[range, range]:
    """Return the header lines and body lines of the clause that starts on line `first`."""
    return range(first, max(first + 1, span(body[0]).start)), _lines(body)


def _lines(block: list[ast.stmt]) -> range:
    return range(span(block[0]).start, span(block[-1]).stop)
