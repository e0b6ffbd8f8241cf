"""The counts in other tools' formats: LCOV, Cobertura and coverage.py's data file."""

import ast
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from xml.etree.ElementTree import Element

from .record import Line, Result, SourceFile
from .text import one_line
from .totals import Totals, branch_totals, branches_taken, counted_lines, file_totals
from .xml_tree import add, document

# Without this, coverage.py looks files up by their absolute path, which a report must not show.
COVERAGE_SETTINGS = b"[run]\nrelative_files = true\n"
# Methods of an adapter that run outside any case, and so have no counts.
_OUTSIDE_CASES = ("supports", "environment", "close")


def lcov(result: Result) -> bytes:
    """Return the counts as an LCOV tracefile."""
    records = (record for source in _measured(result) for record in _lcov_records(source))
    return "".join(f"{record}\n" for record in records).encode()


def cobertura(result: Result) -> bytes:
    """Return the counts as Cobertura XML."""
    totals = branch_totals(replace(result, coverage=_measured(result)))
    summary = {
        "lines-covered": str(totals.lines_run),
        "lines-valid": str(totals.lines),
        "branches-covered": str(totals.taken),
        "branches-valid": str(totals.total),
        "version": "poolcert",
        "timestamp": str(int(time.time() * 1000)),
    }
    root = Element("coverage", _rates(totals) | summary)
    add(add(root, "sources"), "source", text=".")
    package = add(add(root, "packages"), "package", {"name": result.backend} | _rates(totals))
    classes = add(package, "classes")
    for source in _measured(result):
        _add_class(classes, source)
    return document(root)


def coverage_data(result: Result) -> bytes | None:
    """Return the Python lines that ran as coverage.py's data file, or None if there are none."""
    ran = {
        _location(source): _python_lines_run(source)
        for source in _measured(result)
        # Code from a notebook has no file, and `coverage report` would stop at it.
        if source.language == "python" and source.location
    }
    if not ran:
        return None
    from coverage import CoverageData  # slow to import, and of no use to a shader's report

    with TemporaryDirectory() as folder:
        path = Path(folder, "data")
        data = CoverageData(path)
        data.add_lines(ran)
        return path.read_bytes()


def _python_lines_run(source: SourceFile) -> set[int]:
    """Return the lines that ran, as coverage.py counts them.

    It takes a decorator for a statement, where the record counts it with its definition.
    """
    ran = {line.line for line in source.lines if line.count}
    try:
        nodes = list(ast.walk(ast.parse(source.text)))
    except (SyntaxError, ValueError):  # the result comes from a newer Python
        return ran
    kinds = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
    definitions = (node for node in nodes if isinstance(node, kinds) and node.lineno in ran)
    ran |= {decorator.lineno for node in definitions for decorator in node.decorator_list}
    classes = (node for node in nodes if isinstance(node, ast.ClassDef) and node.lineno in ran)
    return ran.union(*(_lines_outside_cases(node, source) for node in classes))


def _lines_outside_cases(owner: ast.ClassDef, source: SourceFile) -> Iterator[int]:
    """Yield the lines of the uncounted methods, which coverage.py would report as missed."""
    recorded = {line.line for line in source.lines}
    for method in owner.body:
        if isinstance(method, ast.FunctionDef) and method.lineno not in recorded:
            first = min([method.lineno, *(node.lineno for node in method.decorator_list)])
            if method.name in _OUTSIDE_CASES:
                yield from range(first, (method.end_lineno or first) + 1)


def _measured(result: Result) -> list[SourceFile]:
    """Return the measured files, with even the functions that were never entered counted."""
    whole = (
        replace(
            source, functions=[replace(function, required=True) for function in source.functions]
        )
        for source in result.coverage
    )
    return [source for source in whole if counted_lines(source)]


def _location(source: SourceFile) -> str:
    return one_line(source.location or source.path)


def _lcov_records(source: SourceFile) -> Iterator[str]:
    lines = counted_lines(source)
    totals = file_totals(source)
    yield from ("TN:", f"SF:{_location(source)}")
    yield from _lcov_functions(source)
    for line in lines:
        for number, branch in enumerate(line.branches):
            # A dash is LCOV's mark for a branch whose condition never ran.
            yield f"BRDA:{line.line},0,{number},{branch.count or (0 if line.count else '-')}"
    yield from (f"BRF:{totals.total}", f"BRH:{totals.taken}")
    yield from (f"DA:{line.line},{line.count}" for line in lines)
    yield from (f"LF:{totals.lines}", f"LH:{totals.lines_run}", "end_of_record")


def _lcov_functions(source: SourceFile) -> Iterator[str]:
    # LCOV tells functions apart by name alone.
    uses = Counter(function.name for function in source.functions)
    for function in source.functions:
        name = one_line(
            function.name if uses[function.name] == 1 else f"{function.name}@{function.line}"
        )
        yield from (f"FN:{function.line},{name}", f"FNDA:{function.calls},{name}")
    if source.functions:
        entered = sum(function.calls > 0 for function in source.functions)
        yield from (f"FNF:{len(source.functions)}", f"FNH:{entered}")


def _add_class(classes: Element, source: SourceFile) -> None:
    names = {"name": source.path, "filename": _location(source)}
    element = add(classes, "class", names | _rates(file_totals(source)))
    add(element, "methods")
    lines = add(element, "lines")
    for line in counted_lines(source):
        add(lines, "line", {"number": str(line.line), "hits": str(line.count)} | _conditions(line))


def _conditions(line: Line) -> dict[str, str]:
    """Return Cobertura's attributes for the branches of a line."""
    taken = branches_taken(line)
    total = len(line.branches)
    if not total:
        return {"branch": "false"}
    return {"branch": "true", "condition-coverage": f"{100 * taken // total}% ({taken}/{total})"}


def _rates(totals: Totals) -> dict[str, str]:
    return {
        "line-rate": _rate(totals.lines_run, totals.lines),
        "branch-rate": _rate(totals.taken, totals.total),
        "complexity": "0",
    }


def _rate(part: int, whole: int) -> str:
    """Return a share, rounded down so that only all of it is 1."""
    return f"{10_000 * part // whole / 10_000:g}" if whole else "1"
