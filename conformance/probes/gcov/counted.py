"""Collects the counts of one library or program, and finds a witness for each of its branches.

A site is a line or a branch, and a witness is a case that took a branch. Running gcov after every
case would be slow, so it runs only when `novelty.py` says that a branch may be new.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..model import Named, Position, Site, Tally
from ..sources import Source
from .binary import Binary
from .novelty import Span
from .piped import PipedCounters
from .reading import Reader


class CountedLibrary:
    """A library or program with counters, and what it has counted since the last drain.

    `sources` are those of `files` that are measured. Raises LibraryError if it cannot be counted.
    """

    def __init__(
        self,
        binary: Binary | PipedCounters,
        files: Sequence[str],
        sources: Mapping[str, Source],
        flags: Sequence[str] = (),
    ) -> None:
        self.binary = binary
        defines = [f"#define {flag[2:].replace('=', ' ', 1)}" for flag in flags if flag[:2] == "-D"]
        texts = [Path(file).read_text("utf-8-sig", "replace") for file in files]
        report = self.binary.report()
        self._reader = Reader(sources, [*texts, *defines], report)
        self._outlines = self._reader.outlines(report, self.binary.comparisons())
        self._counts: Counter[Site] = self._reader.counts(report)
        self._span = Span(len(self.binary.counters()))
        self._witnesses: dict[Site, Named] = {}

    def end_case(self, case: Named) -> None:
        """Make `case`, which has just run, the witness of each branch that it was first to take."""
        # The cases since the last report lie in the span, so this one took whatever is new.
        if self._span.grows_by(self.binary.counters()):
            counts = self._collect()
            for site in counts.keys() - self._witnesses.keys():
                if site[3]:  # only a branch has a label
                    self._witnesses[site] = case

    def take_operands(self) -> list[tuple[Position, tuple[int, int]]]:
        """Return the closest operands of each comparison since the last call."""
        positions = self._reader.positions
        rows = self.binary.take_operands()
        return [
            (positions[address], (left, right))
            for address, left, right in rows
            if address in positions
        ]

    def drain_into(self, tally: Tally) -> None:
        """Move the counts since the last drain into `tally`, with their witnesses."""
        if self.binary.counters().any():
            self._collect()
        tally.add_counts(self._counts)
        tally.add_outlines(self._outlines)
        for site in self._counts.keys() & self._witnesses.keys():
            tally.witnesses.setdefault(site, self._witnesses[site])
        self._counts = Counter()

    def _collect(self) -> Counter[Site]:
        """Run gcov, add its counts to those since the last drain, and return them."""
        counts = self._reader.counts(self.binary.report(only_entered=True))
        self._counts += counts
        return counts
