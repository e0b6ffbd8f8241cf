"""The parent's side: the sum of all workers' tallies, laid over the source files."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from ...backends.languages import GLSL, PYTHON
from ...reports.record import Branch, Line, SourceFile
from . import markers
from .functions import function_table, required_but_unused
from .model import Gap, Outline, Site, Tally
from .python.statements import UNINSTRUMENTABLE, instrument, why_not
from .sources import UNUSED, Source, Sources
from .uncompiled import uncompiled


class Coverage:
    def __init__(self, sources: Sources) -> None:
        self._sources = {source.path: source for source in sources.files}
        self._notes: dict[str, str] = {}
        self._counts: Counter[Site] = Counter()
        self._setup: Counter[Site] = Counter()
        self._imports: dict[str, Counter[Site]] = {}
        self._witnesses: dict[Site, str] = {}
        self._outlines: dict[str, Outline] = {}
        self._unmeasured = {one.path: one.unmeasured for one in sources.files if one.unmeasured}
        for source in sources.python:
            try:
                self._outlines[source.path] = instrument(source).outline
            except UNINSTRUMENTABLE as error:
                self._unmeasured[source.path] = why_not(error)

    def add(self, tally: Tally) -> None:
        """Add what some cases did. A branch keeps its first witness."""
        self._counts.update(tally.counts)
        for site in tally.witnesses.keys() - self._witnesses.keys():
            self._witnesses[site] = tally.witnesses[site].id
        self._add_once(tally)

    def add_setup(self, tally: Tally) -> None:
        """Add what loading the backend did. Every worker does that, and it counts once."""
        self._setup |= Counter(tally.counts)
        self._add_once(tally)

    def files(self) -> list[SourceFile]:
        """Raises ValueError if `sources` names a function that its file does not have."""
        counts = self._total()
        return [self._file(self._sources[path], counts) for path in sorted(self._sources)]

    def gaps(self) -> list[Gap]:
        counts = self._total()
        measured = [path for path in sorted(self._outlines) if path not in self._unmeasured]
        return [gap for path in measured for gap in self._gaps(self._outlines[path], counts)]

    def is_whole(self, least: int) -> bool:
        """Whether more cases could only raise the counts. A shader's copy also checks indices."""
        files = [] if self.gaps() else self.files()
        if not files or any(file.unmeasured or file.language == GLSL.name for file in files):
            return False
        lines = [line for file in files for line in file.lines if not line.excluded]
        taken = (branch.count >= least for line in lines for branch in line.branches)
        return all(taken) and all(line.count for line in lines)

    def _add_once(self, tally: Tally) -> None:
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
        compiled = self._outlines.get(source.path, Outline())
        if source.language == PYTHON.name:
            return compiled
        whole = Outline()
        whole.merge(compiled)
        whole.merge(uncompiled(source, compiled))
        whole.merge(required_but_unused(source, whole))
        markers.apply(source, whole)
        return whole

    def _total(self) -> Counter[Site]:
        return sum(self._imports.values(), self._counts + self._setup)

    def _file(self, source: Source, counts: Counter[Site]) -> SourceFile:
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
        lines = {number: Line(number, counts[site]) for number, site in outline.lines.items()}
        # The variants of a switch may share some of their branches.
        owners = {site: decision for decision in outline.decisions for site in decision.branches}
        for site, decision in owners.items():
            _, number, _, label = site
            # A decision in the middle of a statement may have a line to itself.
            reached = sum(counts[other] for other in decision.branches)
            line = lines.setdefault(number, Line(number, reached))
            if site in outline.waived:
                line.waived += 1
            else:
                label = outline.labels.get(site, label)
                line.branches.append(Branch(counts[site], label, self._witnesses.get(site)))
        for line in lines.values():
            line.excluded = line.line in outline.excluded
        return [lines[number] for number in sorted(lines)]

    def _gaps(self, outline: Outline, counts: Counter[Site]) -> Iterator[Gap]:
        for decision in outline.decisions:
            if not any(counts[site] for site in decision.branches):
                continue
            witness = next(filter(None, map(self._witnesses.get, decision.branches)), None)
            for site in decision.branches:
                path, line, _, _ = site
                if not (counts[site] or line in outline.excluded or site in outline.waived):
                    lines, constants = decision.lines, decision.constants
                    yield Gap(site, path, lines, constants, witness, decision.comparisons)


def _location(file: Path | None) -> str:
    if file is None:
        return ""
    here = Path.cwd().resolve()
    return (file.relative_to(here) if file.is_relative_to(here) else file).as_posix()
