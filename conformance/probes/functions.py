"""Builds the table of functions that the coverage report shows for a file.

A function that no case entered is left out of the coverage figures, unless the entered ones can
call it, or it is required: named in the backend's `sources`, as in "kernel.c:avg_pool".
"""

import re
from collections.abc import Mapping
from dataclasses import replace

from ...backends.languages import LANGUAGES
from ...reports.record import Function
from ...reports.totals import merged_functions
from .model import Outline, Site
from .sources import Source, no_such_function
from .uncompiled import uncompiled


def function_table(source: Source, outline: Outline, counts: Mapping[Site, int]) -> list[Function]:
    """Return the file's functions, each with its number of calls.

    Raises ValueError if `sources` names a function that the file does not have.
    """
    functions = merged_functions(
        replace(function, calls=counts.get(site, 0)) for site, function in outline.functions.items()
    )
    for name in source.required:
        named = [function for function in functions if _is_named(source, function, name)]
        if not named:
            # A LoadError would be blamed on the counters, and the run would go on.
            raise ValueError(no_such_function(source.path, name))
        for function in named:
            function.required = True
    # Stubs and the compiler's own functions have no lines, and a comment may exclude them all.
    lines = outline.lines.keys() - outline.excluded
    return [
        function
        for function in functions
        if function.required or not lines.isdisjoint(function.body)
    ]


def required_but_unused(source: Source, compiled: Outline) -> Outline:
    """Return the outline of the required functions that `compiled` lacks.

    A compiler drops an unused template or inline function, but a required function must count even
    so.
    """
    missing = [
        name
        for name in source.required
        if not any(_is_named(source, function, name) for function in compiled.functions.values())
    ]
    if not missing:
        return Outline()
    written = uncompiled(source, Outline())
    return written.only(
        {
            number
            for function in written.functions.values()
            if any(_is_named(source, function, name) for name in missing)
            for number in function.body
        }
    )


def _is_named(source: Source, function: Function, name: str) -> bool:
    """Return whether `name` means `function`. It may omit the class, namespace or module."""
    flags = re.IGNORECASE if LANGUAGES[source.language].ignores_case else 0
    return bool(re.fullmatch(rf"(.*(\.|::))?{re.escape(name)}", function.name, flags))
