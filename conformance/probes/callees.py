"""Finds the functions that no case entered, though the code that ran has a call to them.

They are gaps in the kernel's coverage, unlike the other functions of a large file, which have
nothing to do with it. Calls are read from the text, since that also shows the arms of an `#if` that
were not compiled. Python is left out, where a name says little about what is called.
"""

import re
from collections import defaultdict
from collections.abc import Sequence

from ...backends.languages import LANGUAGES, PYTHON
from ...reports.record import Function, SourceFile
from .uncompiled import STRING

# A name before a bracket, perhaps with template arguments, or after Fortran's `call`.
_CALL = re.compile(r"\b(\w+)\s*(?:<[^;()]{0,200}>\s*)?\(|\bcall\s+(\w+)")


def mark_callable(files: Sequence[SourceFile]) -> None:
    """Set `is_callable` on each function that the entered ones can call, directly or not."""
    compiled = [file for file in files if file.language != PYTHON.name and not file.unmeasured]
    by_name: defaultdict[str, list[tuple[SourceFile, Function]]] = defaultdict(list)
    for file in compiled:
        for function in file.functions:
            by_name[_name_in_calls(file, function)].append((file, function))

    reached = [
        (file, function) for file in compiled for function in file.functions if function.calls
    ]
    code = {file.path: _code_lines(file) for file in compiled if file.functions}
    # Of several functions with one name, a call is taken to mean those that it was seen to enter.
    settled = {_name_in_calls(file, function) for file, function in reached}
    for file, caller in reached:  # The list grows during the loop.
        body = "\n".join(code[file.path][caller.first - 1 : caller.last])
        for name in {bracketed or called for bracketed, called in _CALL.findall(body)} - settled:
            settled.add(name)
            for _, callee in by_name.get(name, ()):
                callee.is_callable = True
            reached += by_name.get(name, ())


def _name_in_calls(file: SourceFile, function: Function) -> str:
    """Return the name by which `_code_lines` shows a call to the function."""
    name = function.short_name
    return name.lower() if LANGUAGES[file.language].ignores_case else name


def _code_lines(file: SourceFile) -> list[str]:
    """Return a file's lines without comments and strings. An excluded line is empty."""
    language = LANGUAGES[file.language]
    text = file.text.lower() if language.ignores_case else file.text
    not_code = re.compile(f"{language.comment.pattern}|{STRING}", re.DOTALL)
    lines = not_code.sub(lambda match: "\n" * match[0].count("\n"), text).split("\n")
    excluded = {line.line for line in file.lines if line.excluded}
    return ["" if number in excluded else line for number, line in enumerate(lines, 1)]
