"""Records the counters of a shader's variant, what they stand for, and the text that adds them.

A variant is the shader with one set of defines. A site is a line or a branch that is counted, a
decision is a place where control takes one of several branches, and an outline lists these for one
file.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from ....backends.languages import Language
from ....reports.record import Function
from ..integers import Integers
from ..model import Decision, Outline, Position, Site, entry_site
from .places import PlainPlaces
from .tokens import Item, Items
from .wrapping import with_inserted

# How often control passes a point, as a sum of (counter, sign) terms. Most points need no counter
# of their own: an `else` is reached as often as its `if`, less the times that the test was true.
# Joining two flows with `+` adds them.
Flow = tuple[tuple[int, int], ...]


def negated(flow: Flow) -> Flow:
    return tuple((counter, -sign) for counter, sign in flow)


class _Insertion(NamedTuple):
    """Text to insert into the shader."""

    offset: int
    text: str
    only_traced: bool = False


class CounterTable:
    """Collects counters, sites and insertions while `statements.py` walks a shader."""

    def __init__(self, places: PlainPlaces, language: Language) -> None:
        self.places = places
        self.language = language
        self.outlines: defaultdict[str, Outline] = defaultdict(Outline)
        self.flows: defaultdict[Site, Flow] = defaultdict(tuple)
        self.counters = 0  # how many have been handed out
        self.comparisons: list[Position] = []
        self._insertions: list[_Insertion] = []
        self._counted_rows: set[int] = set()
        self._repeats: Counter[object] = Counter()
        self._integers = Integers([places.text], language)
        self._enclosing_constants: list[tuple[int, ...]] = []

    def counter(self) -> int:
        """Return the number of a new counter."""
        self.counters += 1
        return self.counters - 1

    def insert(self, offset: int, text: str, only_traced: bool = False) -> None:
        """Plan to insert `text` at `offset`. Insertions at the same offset keep their order.

        With `only_traced`, it goes only into the form that records the operands of comparisons.
        """
        self._insertions.append(_Insertion(offset, text, only_traced))

    def rewritten(self, traced: bool) -> str:
        """Return the shader's text with counters, and with tracing if `traced`."""
        wanted = [each for each in self._insertions if traced or not each.only_traced]
        return with_inserted(self.places.text, ((each.offset, each.text) for each in wanted))

    def statement(self, first: Item, flow: Flow) -> None:
        """Record that the statement which starts at `first` runs `flow` times.

        A line counts only its first statement, but does so for each time that its file is included.
        """
        row = self.places.row(first.start)
        path, line = self.places.line(first.start)
        if path is not None and row not in self._counted_rows:
            self._counted_rows.add(row)
            site = self.outlines[path].lines[line] = (path, line, 0, "")
            self.flows[site] += flow

    def function(self, name: str, head: Item, body: Item, flow: Flow) -> None:
        """Record a function that is called `flow` times, if its file is measured."""
        path, first = self.places.line(head.start)
        last_path, last = self.places.line(body.end - 1)
        if path is not None:
            function = Function(name, first, first, last if last_path == path else first)
            site = entry_site(path, function)
            self.outlines[path].functions[site] = function
            self.flows[site] += flow

    def branch(self, subject: Items, label: str, flow: Flow) -> Site | None:
        """Record a branch that is taken `flow` times.

        Return its site, or None if it is not measured. `label` describes the branch, with {} for
        the text of `subject`.
        """
        place = self.places.place(subject[0].start, subject[-1].end)
        if place.path is None:
            return None
        key = self.places.row(subject[0].start), place.column, place.name, label
        # Primes tell apart the branches that would share a site, as those of one macro can.
        self._repeats[key] += 1
        name = place.name + "'" * (self._repeats[key] - 1)
        site = (place.path, place.line, place.column, label.replace("{}", name))
        self.flows[site] += flow
        if name != place.quote:
            self.outlines[place.path].labels[site] = label.replace("{}", place.quote)
        return site

    def decision(self, sites: Sequence[Site | None], subject: Items, whole: Items) -> Decision:
        """Record that `subject`, a part of the condition `whole`, picks one of `sites`."""
        groups = [self._constants(subject), *reversed(self._enclosing_constants)]
        constants = tuple(dict.fromkeys(value for group in groups for value in group))
        first, last = (
            self.places.line(offset)[1] for offset in (whole[0].start, whole[-1].end - 1)
        )
        branches = [site for site in sites if site]
        decision = Decision(branches, tuple(range(first, max(first, last) + 1)), constants)
        if len(branches) > 1:
            self.outlines[branches[0][0]].decisions.append(decision)
        return decision

    def comparison(self, decision: Decision) -> int:
        """Give `decision` a comparison whose operands can be traced, and return its number."""
        path, line, column, label = decision.branches[0]
        # The conditions inside one use of a macro share a column, so they get negative numbers in
        # its place. Their labels, unlike the others, do not start with quoted code.
        on_this_line = sum(other[:2] == (path, line) for other in self.comparisons)
        position = (path, line, column if label.startswith("`") else -1 - on_this_line)
        decision.comparisons = (position,)
        self.comparisons.append(position)
        return len(self.comparisons) - 1

    def leads_to(self, sites: Sequence[Site], first: Item) -> None:
        """Record that the branches `sites` enter the line of `first`.

        If a comment excludes that line, they need not be taken.
        """
        path, line = self.places.line(first.start)
        for site in sites:
            if site[0] == path:
                self.outlines[path].leads_to[site] = line

    @contextmanager
    def inside(self, items: Items) -> Iterator[None]:
        """Lend the constants of a condition or function to the decisions that it encloses.

        The branch search tries those constants as sizes.
        """
        self._enclosing_constants.append(self._constants(items))
        yield
        self._enclosing_constants.pop()

    def _constants(self, items: Items) -> tuple[int, ...]:
        text = " ".join(self.places.text[item.start : item.end] for item in items)
        return self._integers.within(text)
