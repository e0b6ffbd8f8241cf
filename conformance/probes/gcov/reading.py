"""Translates gcov's JSON records into the coverage model that all languages share.

In that model a site is a line or a branch, a decision is a group of branches of which control takes
one, and an outline lists these for one file. gcov calls a branch an arc.
"""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ....backends.languages import LANGUAGES
from ....reports.record import Function
from ..integers import Integers
from ..model import Decision, Outline, Position, Site, entry_site
from ..sources import Source
from . import fortran
from .names import plain_name

Record = dict[str, Any]  # gcov's JSON object for a file, a function, a line or an arc
# The addresses of the traced comparisons, by function, file and line.
Addresses = Mapping[tuple[str, str, int], list[int]]

# No correct run makes an assertion fail, so its branches are not counted.
_ASSERT = re.compile(r"\s*assert\s*\(")
# How many lines away to look for a condition's comparisons, since gcov and the debug information
# may put the same condition on different lines.
_NEARBY = 2


class Reader:
    """Reads gcov's reports on one library or program.

    `sources` holds the measured files by absolute path. `texts` holds all of the library's code, in
    which macros and constants are looked up. `report` is any of gcov's reports on it.
    """

    def __init__(
        self, sources: Mapping[str, Source], texts: Sequence[str], report: Sequence[Record]
    ) -> None:
        self._sources = sources
        self._lines = {source.path: source.text.split("\n") for source in sources.values()}
        languages = {source.language for source in sources.values()}
        self._integers = {name: Integers(texts, LANGUAGES[name]) for name in languages}
        compiled: defaultdict[str, set[int]] = defaultdict(set)
        for file in report:
            compiled[os.path.normpath(file["file"])] |= {
                line["line_number"] for line in file["lines"]
            }
        self._straight_lines = {
            source.path: fortran.straight_lines(source.text, compiled[file])
            for file, source in sources.items()
            if LANGUAGES[source.language].hidden_branches
        }
        self.positions: dict[int, Position] = {}  # where each traced comparison is, by its address

    def counts(self, report: Sequence[Record]) -> Counter[Site]:
        """Return the count of each site that was reached.

        Units, templates and inline functions that share a line add up.
        """
        counts: Counter[Site] = Counter()
        for source, _, line in self._code_lines(report):
            counts[source.path, line["line_number"], 0, ""] += line["count"]
            for decision in self._decisions(source, line):
                counts.update(decision)
        for source, function in self._functions(report):
            counts[entry_site(source.path, function)] += function.calls
        return +counts  # without the zeros

    def outlines(self, report: Sequence[Record], addresses: Addresses) -> dict[str, Outline]:
        """Return each measured file's outline, by path, and fill in `positions`."""
        outlines: defaultdict[str, Outline] = defaultdict(Outline)
        for source, file, line in self._code_lines(report):
            number = line["line_number"]
            line_outline = Outline({number: (source.path, number, 0, "")})
            decisions = self._decisions(source, line)
            constants = self._constants(source, file, number) if decisions else ()
            for index, branches in enumerate(decisions):
                comparisons = self._comparisons_at(source, file, line, addresses)
                if len(comparisons) == len(decisions):
                    comparisons = comparisons[index : index + 1]
                line_outline.decisions.append(
                    Decision(list(branches), (number,), constants, comparisons)
                )
            outlines[source.path].merge(line_outline)
        for source, function in self._functions(report):
            outlines[source.path].functions[entry_site(source.path, function)] = function
        return dict(outlines)

    def _functions(self, report: Sequence[Record]) -> Iterator[tuple[Source, Function]]:
        """Yield each function of a measured file, with its number of calls."""
        for file in report:
            if source := self._sources.get(os.path.normpath(file["file"])):
                for record in file["functions"]:
                    name = plain_name(record["demangled_name"], source.language)
                    first = record["start_line"]
                    last = record["end_line"]
                    yield source, Function(name, first, first, last, record["execution_count"])

    def _code_lines(self, report: Sequence[Record]) -> Iterator[tuple[Source, Record, Record]]:
        """Yield the source, the file's record and the line's record for each measured line.

        Lines with no code of the author's, such as a lone `}`, are left out.
        """
        for file in report:
            if source := self._sources.get(os.path.normpath(file["file"])):
                for line in file["lines"]:
                    no_code = LANGUAGES[source.language].no_code
                    if not no_code.fullmatch(self._text(source, line["line_number"])):
                        yield source, file, line

    def _text(self, source: Source, number: int) -> str:
        """Return the text of a line, or "" if the file has no such line."""
        return "".join(self._lines[source.path][number - 1 : number])

    def _decisions(self, source: Source, line: Record) -> list[dict[Site, int]]:
        """Return the decisions on a line, each as the counts of its branches."""
        number = line["line_number"]
        if not line["branches"] or _ASSERT.match(self._text(source, number)):
            return []
        groups = _group_arcs(line["branches"])
        if number in self._straight_lines.get(source.path, ()):
            groups = [group for group in groups if not _is_condition(group)]
        return [
            {
                (source.path, number, index, _label(group, way, index, len(groups))): arc["count"]
                for way, arc in enumerate(group)
            }
            for index, group in enumerate(groups)
        ]

    def _constants(self, source: Source, file: Record, number: int) -> tuple[int, ...]:
        """Return the integers in the function around a line, nearest first, for the branch search.

        Lines below count as twice as far, because a guard stands above the code that it guards.
        """
        spans = [
            range(record["start_line"], record["end_line"] + 1) for record in file["functions"]
        ]
        span = min((lines for lines in spans if number in lines), key=len, default=[number])
        nearest = sorted(span, key=lambda other: abs(other - number) * (2 if other > number else 1))
        within = self._integers[source.language].within
        values = (value for other in nearest for value in within(self._text(source, other)))
        return tuple(dict.fromkeys(values))

    def _comparisons_at(
        self, source: Source, file: Record, line: Record, addresses: Addresses
    ) -> tuple[Position, ...]:
        """Return the traced comparisons on a line, or else near it, and add them to `positions`."""
        number = line["line_number"]
        owner = (line.get("function_name", ""), file["file"])
        if (*owner, number) in addresses:
            candidates = range(number, number + 1)
        else:
            candidates = range(number - _NEARBY, number + _NEARBY + 1)
        by_address = {
            address: (source.path, candidate, index)
            for candidate in candidates
            for index, address in enumerate(addresses.get((*owner, candidate), ()))
        }
        self.positions |= by_address
        return tuple(by_address.values())


def _group_arcs(arcs: list[Record]) -> list[list[Record]]:
    """Group a line's arcs, which gcov lists in a row, into conditions and switches.

    A condition has two arcs, of which one falls through. Any other run of arcs is a switch.
    """
    groups: list[list[Record]] = []
    at = 0
    in_switch = False
    while at < len(arcs):
        pair = arcs[at : at + 2]
        # Straight after an arc of a switch, only an arc that falls through can start a condition.
        candidates = pair[:1] if in_switch else pair
        is_condition = len(pair) == 2 and any(arc["fallthrough"] for arc in candidates)
        if is_condition:
            groups.append(pair)
        elif in_switch:
            groups[-1].append(arcs[at])
        else:
            groups.append([arcs[at]])
        at += 2 if is_condition else 1
        in_switch = not is_condition
    # A call that may throw looks like a condition, but is no branch of the author's.
    return [group for group in groups if len(group) > 1 and not any(arc["throw"] for arc in group)]


def _is_condition(group: list[Record]) -> bool:
    return len(group) == 2 and group[0]["fallthrough"] != group[1]["fallthrough"]


def _label(group: list[Record], way: int, index: int, decisions: int) -> str:
    """Return the report's label for arc `way` of `group`, which is decision `index` of its line."""
    which = f" {index + 1} of {decisions}" if decisions > 1 else ""
    if _is_condition(group):
        return f"condition{which} {'falls through' if group[way]['fallthrough'] else 'jumps'}"
    return f"switch{which} takes way {way + 1}"
