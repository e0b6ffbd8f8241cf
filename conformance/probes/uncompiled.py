"""Outlines the `#if` arms and files that were never compiled, so that they show as not reached.

An outline lists the lines, branches and functions that can run. It normally comes from compiled
code, in one variant for each set of defines; here it is read from the source text.
"""

import re
from collections.abc import Iterable, Iterator, Set
from contextlib import suppress
from dataclasses import dataclass, field

from ...backends.languages import LANGUAGES
from .gcov.fortran import procedures
from .glsl.places import PlainPlaces
from .glsl.statements import walk
from .model import Outline, entry_site
from .sources import Source

STRING = r'"(?:\\.|[^"\\\n])*"'
_DIRECTIVE = re.compile(r"\s*#\s*(\w*)(.*)")


@dataclass(eq=False)
class _Arm:
    """A whole file, or the lines after one `#if`, `#elif` or `#else`."""

    disabled: bool = False  # `#if 0` is a comment, not a variant
    lines: set[int] = field(default_factory=set)  # without those of the arms inside it
    # For each `#if` directly inside this arm, the arms up to its `#endif`.
    choices: list[list["_Arm"]] = field(default_factory=list)

    def arms(self) -> Iterator["_Arm"]:
        """Yield this arm and all the arms inside it, except the disabled ones."""
        if not self.disabled:
            yield self
            for choice in self.choices:
                for arm in choice:
                    yield from arm.arms()

    def variant_with(self, wanted: Set["_Arm"]) -> Iterator["_Arm"]:
        """Yield the arms of one variant, which takes a `wanted` arm of each `#if` that has one."""
        yield self
        for choice in self.choices:
            enabled = [arm for arm in choice if not arm.disabled]
            chosen = [arm for arm in enabled if not wanted.isdisjoint(arm.arms())] or enabled
            if chosen:
                yield from chosen[0].variant_with(wanted)


def uncompiled(source: Source, compiled: Outline) -> Outline:
    """Return the outline of the arms of `source` of which `compiled` has no line.

    Macros are not expanded.
    """
    language = LANGUAGES[source.language]
    comment_or_string = f"{language.comment.pattern}|{STRING}"
    text = re.sub(comment_or_string, _blank_comment, source.text, flags=re.DOTALL)
    lines = text.split("\n")
    root = _parse_arms(lines)
    missing = Outline()
    branch_lines = (site[1] for decision in compiled.decisions for site in decision.branches)
    compiled_lines = {*compiled.lines, *branch_lines}
    to_parse = set()
    for arm in root.arms():
        if any(not compiled_lines.isdisjoint(inner.lines) for inner in arm.arms()):
            continue
        if language.statement:  # Fortran has no braces to follow, so a pattern finds statements
            for number in arm.lines:
                if language.statement.match(lines[number - 1]):
                    missing.lines[number] = (source.path, number, 0, "")
            for function in procedures(text):
                if function.line in arm.lines:
                    missing.functions[entry_site(source.path, function)] = function
        elif any(re.search(r"[;(]", lines[number - 1]) for number in arm.lines):
            to_parse.add(arm)
    # Each parse reads the whole file, so it serves as many arms as one variant can have.
    while to_parse:
        variant = set(root.variant_with(to_parse))
        with suppress(RecursionError):
            missing.merge(
                _outline(source, lines, _lines_of(variant), _lines_of(variant & to_parse))
            )
        to_parse -= variant
    return missing


def _lines_of(arms: Iterable[_Arm]) -> set[int]:
    return {number for arm in arms for number in arm.lines}


def _blank_comment(match: re.Match[str]) -> str:
    """Replace a comment by spaces. A string is matched only so that it stays as it is."""
    return match[0] if match[0][0] == '"' else re.sub(r"[^\n]", " ", match[0])


def _parse_arms(lines: list[str]) -> _Arm:
    """Return the arm for the whole file, with the tree of its `#if` arms inside."""
    stack = [_Arm()]
    continued = False  # the line before is part of a directive, and ends in a backslash
    for number, line in enumerate(lines, 1):
        directive = None if continued else _DIRECTIVE.match(line)
        word, rest = directive.groups() if directive else ("", "")
        if word.startswith("if"):
            stack[-1].choices.append([])
        elif word.startswith(("el", "endif")) and len(stack) > 1:
            stack.pop()
        if word.startswith(("if", "el")) and stack[-1].choices:
            arm = _Arm(disabled=rest.strip() == "0")
            stack[-1].choices[-1].append(arm)
            stack.append(arm)
        if not (directive or continued):
            stack[-1].lines.add(number)
        continued = bool(directive or continued) and line.rstrip().endswith("\\")
    return stack[0]


def _outline(source: Source, lines: list[str], variant: set[int], wanted: set[int]) -> Outline:
    """Parse the lines of `variant` alone, and return the outline of the `wanted` lines."""
    text = "\n".join(line if number in variant else "" for number, line in enumerate(lines, 1))
    outline = walk(PlainPlaces(text, source.path), LANGUAGES[source.language]).outlines[source.path]
    return outline.only(wanted)
