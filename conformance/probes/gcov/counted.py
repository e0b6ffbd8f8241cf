"""One library or program with counters, and what it has counted."""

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
    """Raises LibraryError if it cannot be counted. `sources` are those of `files` to measure."""

    def __init__(
        self,
        binary: Binary | PipedCounters,
        files: Sequence[str],
        sources: Mapping[str, Source],
        flags: Sequence[str] = (),
    ) -> None:
        self.binary = binary
        defines = [f"#define {f[2:].replace('=', ' ', 1)}" for f in flags if f[:2] == "-D"]
        texts = [Path(file).read_text("utf-8-sig", "replace") for file in files]
        self._reader = Reader(sources, [*texts, *defines])
        report = self.binary.report()
        self._outlines = self._reader.outlines(report, self.binary.comparisons())
        self._counts: Counter[Site] = self._reader.counts(report)
        self._span = Span(len(self.binary.counters()))
        self._witnesses: dict[Site, Named] = {}

    def end_case(self, case: Named) -> None:
        # The cases since the last report lie in the span, so this one took whatever is new.
        if self._span.grows_by(self.binary.counters()):
            counts = self._collect()
            for site in counts.keys() - self._witnesses.keys():
                if site[3]:
                    self._witnesses[site] = case

    def take_operands(self) -> list[tuple[Position, tuple[int, int]]]:
        positions = self._reader.positions
        rows = self.binary.take_operands()
        return [(positions[at], (left, right)) for at, left, right in rows if at in positions]

    def drain_into(self, tally: Tally) -> None:
        if self.binary.counters().any():
            self._collect()
        tally.count(self._counts)
        tally.outline(self._outlines)
        for site in self._counts.keys() & self._witnesses.keys():
            tally.witnesses.setdefault(site, self._witnesses[site])
        self._counts = Counter()

    def _collect(self) -> Counter[Site]:
        counts = self._reader.counts(self.binary.report())
        self._counts += counts
        return counts
