"""Adds up the counts of all workers in the parent process, and lays them over the source files.

A tally is what one worker counted, a site is a line or branch that is counted, and an outline lists
the sites of a file. A witness is a case that took a branch.
"""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from ...backends.languages import PYTHON
from ...reports.record import Branch, Line, SourceFile
from . import markers
from .callees import mark_callable
from .functions import function_table, required_but_unused
from .model import Gap, Outline, Site, Tally
from .python.statements import UNINSTRUMENTABLE, instrument, why_not
from .sources import UNUSED, Source, Sources
from .uncompiled import uncompiled


class Coverage:
    """The total counts of a run, as files for the report and as gaps for the branch search."""

    def __init__(self, sources: Sources) -> None:
        self._sources = {source.path: source for source in sources.files}
        self._notes: dict[str, str] = {}
        self._counts: Counter[Site] = Counter()
        self._setup: Counter[Site] = Counter()
        self._imports: dict[str, Counter[Site]] = {}
        self._witnesses: dict[Site, str] = {}
        self._batches: Counter[Site] = Counter()  # in how many tallies each branch was taken
        self._outlines: dict[str, Outline] = {}
        self._uncompiled: dict[tuple[str, int, int], Outline] = {}
        self._unmeasured = {
            source.path: source.unmeasured for source in sources.files if source.unmeasured
        }
        for source in sources.python:
            try:
                self._outlines[source.path] = instrument(source).outline
            except UNINSTRUMENTABLE as error:
                self._unmeasured[source.path] = why_not(error)

    def add(self, tally: Tally) -> None:
        """Add what some cases did. A branch keeps its first witness."""
        self._counts.update(tally.counts)
        self._batches.update(tally.witnesses.keys())
        for site in tally.witnesses.keys() - self._witnesses.keys():
            self._witnesses[site] = tally.witnesses[site].id
        self._merge_repeated(tally)

    def add_setup(self, tally: Tally) -> None:
        """Add what loading the backend did. Every worker does that, and it counts once."""
        self._setup |= Counter(tally.counts)
        self._merge_repeated(tally)

    def files(self) -> list[SourceFile]:
        """Return every source file with its counts, for the report.

        Raises ValueError if `sources` names a function that its file does not have.
        """
        counts = self._total_counts()
        files = [self._source_file(self._sources[path], counts) for path in sorted(self._sources)]
        mark_callable(files)
        return files

    def gaps(self) -> list[Gap]:
        """Return the branches that no case took, in the decisions that some case reached."""
        counts = self._total_counts()
        measured = [path for path in sorted(self._outlines) if path not in self._unmeasured]
        return [gap for path in measured for gap in self._gaps_in(self._outlines[path], counts)]

    def witnesses_near_rare(self, least: int) -> set[str]:
        """Return the ids of cases that reached a decision with a rare branch.

        A branch is rare if it was taken fewer than `least` times.
        """
        return {
            self._witnesses[site]
            for outline in self._outlines.values()
            for decision in outline.decisions
            if any(self._counts[site] < least for site in decision.branches)
            for site in decision.branches
            if site in self._witnesses
        }

    def witnesses_in_few_batches(self, most: int) -> list[str]:
        """Return a case's id for each branch that at most `most` batches of cases took."""
        sites = sorted((count, site) for site, count in self._batches.items() if count <= most)
        return [self._witnesses[site] for _, site in sites]

    def is_whole(self, least: int) -> bool:
        """Return whether every line has run, and every branch was taken at least `least` times.

        Counting can then stop, since more cases could only raise the counts.
        """
        if self.gaps():
            return False
        files = self.files()
        if not files or any(file.unmeasured for file in files):
            return False
        lines = [line for file in files for line in file.lines if not line.excluded]
        # A branch that no case took runs only as the code loads, so more cases cannot add to it.
        taken = (
            branch.count >= (least if branch.case_id else 1)
            for line in lines
            for branch in line.branches
        )
        return all(taken) and all(line.count for line in lines)

    def _merge_repeated(self, tally: Tally) -> None:
        """Merge the parts of a tally that several workers may report, without adding them up."""
        for path, counts in tally.imports.items():
            self._imports[path] = self._imports.get(path, Counter()) | Counter(counts)
        for source in tally.sources:
            self._sources[source.path] = source
            if self._unmeasured.get(source.path) == UNUSED:
                del self._unmeasured[source.path]
        for path, outline in tally.outlines.items():
            self._outlines.setdefault(path, Outline()).merge(outline)
            markers.apply(self._sources[path], self._outlines[path])
        self._unmeasured = tally.unmeasured | self._unmeasured
        self._notes = tally.notes | self._notes

    def _whole_outline(self, source: Source) -> Outline:
        """Return a file's outline, including the code that no build or variant compiled."""
        compiled = self._outlines.get(source.path, Outline())
        if source.language == PYTHON.name:
            return compiled
        whole = Outline()
        whole.merge(compiled)
        whole.merge(self._uncompiled_part(source, compiled))
        whole.merge(required_but_unused(source, whole))
        markers.apply(source, whole)
        return whole

    def _uncompiled_part(self, source: Source, compiled: Outline) -> Outline:
        """Return the outline of a file's other `#if` arms, which is slow to read and so is kept."""
        key = source.path, len(compiled.lines), len(compiled.decisions)  # an outline only grows
        if key not in self._uncompiled:
            missing = uncompiled(source, compiled)
            if functions := [*compiled.functions.values(), *missing.functions.values()]:
                # A line in none of them is in a function that was neither compiled nor recognised.
                missing = missing.only({n for f in functions for n in (f.line, *f.body)})
            self._uncompiled[key] = missing
        return self._uncompiled[key]

    def _total_counts(self) -> Counter[Site]:
        return sum(self._imports.values(), self._counts + self._setup)

    def _source_file(self, source: Source, counts: Counter[Site]) -> SourceFile:
        reason = self._unmeasured.get(source.path)
        outline = Outline() if reason else self._whole_outline(source)
        return SourceFile(
            path=source.path,
            lines=self._lines(outline, counts),
            functions=[] if reason else function_table(source, outline, counts),
            language=source.language,
            text=source.text,
            sha256=source.sha256,
            location=_location(source.file),
            unmeasured=reason,
            note=self._notes.get(source.path),
        )

    def _lines(self, outline: Outline, counts: Counter[Site]) -> list[Line]:
        """Return the report's record of each line, with the branches that are on it."""
        lines = {number: Line(number, counts[site]) for number, site in outline.lines.items()}
        # The variants of a switch may share some of their branches.
        owners = {site: decision for decision in outline.decisions for site in decision.branches}
        for site, decision in owners.items():
            _, number, _, label = site
            # A decision in the middle of a statement may have a line to itself.
            reached = sum(counts[branch] for branch in decision.branches)
            line = lines.setdefault(number, Line(number, reached))
            if site in outline.waived:
                line.waived += 1
            else:
                label = outline.labels.get(site, label)
                line.branches.append(Branch(counts[site], label, self._witnesses.get(site)))
        for line in lines.values():
            line.excluded = line.line in outline.excluded
        return [lines[number] for number in sorted(lines)]

    def _gaps_in(self, outline: Outline, counts: Counter[Site]) -> Iterator[Gap]:
        """Yield the untaken branches of one file that are neither excluded nor waived."""
        for decision in outline.decisions:
            if not any(counts[site] for site in decision.branches):
                continue
            witness = next(filter(None, map(self._witnesses.get, decision.branches)), None)
            for site in decision.branches:
                path, line, _, _ = site
                if not (counts[site] or line in outline.excluded or site in outline.waived):
                    yield Gap(
                        site,
                        path,
                        decision.lines,
                        decision.constants,
                        witness,
                        decision.comparisons,
                    )


def _location(file: Path | None) -> str:
    """Return a file's path, relative to the working directory if it lies inside that."""
    if file is None:
        return ""
    here = Path.cwd().resolve()
    return (file.relative_to(here) if file.is_relative_to(here) else file).as_posix()
